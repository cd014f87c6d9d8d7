package workload

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// RunMain is one run, inside the container. It prints "run N" and returns the exit code.
func (w Workload) RunMain() (int, error) {
	start := time.Now()
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	// Open the pipe and read the plan before recording the start, so that a test that sees the record can send commands, and
	// can change the plan without affecting this run's duration.
	commands, err := w.readExitCommands()
	if err != nil {
		return 0, err
	}
	plan, err := w.readPlan()
	if err != nil {
		return 0, err
	}
	previousRuns, err := w.ReadRuns()
	if err != nil {
		return 0, err
	}
	var links []Link
	if answer := os.Getenv(AnswerVariable); answer != "" {
		links, err = startServer(answer)
		if err != nil {
			return 0, err
		}
	}
	fmt.Printf("run %d\n", len(previousRuns)+1)
	if err := w.appendEntry(entry{Kind: entryStart, Time: start, Namespaces: readNamespaces(), Links: links}); err != nil {
		return 0, err
	}

	allocation := bytes.Repeat([]byte{1}, plan.AllocateMiB<<20)
	defer runtime.KeepAlive(allocation)
	code, err := w.waitForExit(plan, commands, signals)
	if err != nil {
		return 0, err
	}
	return code, w.appendEntry(entry{Kind: entryEnd, Time: time.Now(), Code: code})
}

func (w Workload) waitForExit(plan Plan, commands <-chan int, signals <-chan os.Signal) (int, error) {
	var exitTimer, stopTimer <-chan time.Time
	if plan.Exits {
		exitTimer = time.After(plan.After)
	}
	var stopPlan Plan
	for {
		select {
		case code := <-commands:
			return code, nil
		case <-exitTimer:
			return plan.Code, nil
		case <-stopTimer:
			return stopPlan.StopCode, nil
		case caught := <-signals:
			number, _ := caught.(syscall.Signal)
			var err error
			// Read the plan before recording the signal, so that a test that sees the record can change it for the next run.
			if number != syscall.SIGHUP && stopTimer == nil {
				stopPlan, err = w.readPlan()
				stopTimer = time.After(stopPlan.StopDelay)
			}
			if err := errors.Join(err, w.appendEntry(entry{Kind: entrySignal, Time: time.Now(), Signal: number})); err != nil {
				return 0, err
			}
		}
	}
}

func (w Workload) readExitCommands() (<-chan int, error) {
	// O_RDWR makes the open non-blocking, and prevents EOF when a writer closes the pipe.
	pipe, err := os.OpenFile(w.getPath(commandPipe), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	commands := make(chan int, 1)
	go func() {
		var code [1]byte
		if _, err := pipe.Read(code[:]); err == nil {
			commands <- int(code[0])
		}
	}()
	return commands, nil
}

func readNamespaces() Namespaces {
	name := func(kind string) string {
		link, _ := os.Readlink("/proc/self/ns/" + kind)
		return link
	}
	return Namespaces{Net: name("net"), PID: name("pid"), IPC: name("ipc")}
}

// Probe is one health check, inside the container. It returns the exit code.
func (w Workload) Probe() (int, error) {
	run, err := w.waitForCurrentRun()
	if err != nil {
		return 0, err
	}
	plan, err := w.readPlan()
	if err != nil {
		return 0, err
	}
	code := 0
	if plan.Unhealthy || plan.ProbeHangs || time.Since(run.Start) < plan.HealthyAfter {
		code = 1
	}
	if err := w.appendEntry(entry{Kind: entryProbe, Time: time.Now(), Code: code}); err != nil {
		return 0, err
	}
	if plan.ProbeHangs {
		time.Sleep(24 * time.Hour)
	}
	return code, nil
}

// waitForCurrentRun waits until the run has recorded its start, since a probe can start earlier.
func (w Workload) waitForCurrentRun() (Run, error) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		running := w.IsRunning()
		runs, err := w.ReadRuns()
		if err != nil {
			return Run{}, err
		}
		if last := len(runs) - 1; running && last >= 0 && runs[last].End.IsZero() {
			return runs[last], nil
		}
	}
}
