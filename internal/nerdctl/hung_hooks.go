package nerdctl

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/restartd/restartd/internal/clock"
)

// minHungAge is the age from which a hook's child process counts as hung.
const minHungAge = 10 * time.Second

// HungHook is a program, such as a CNI plugin, that blocks a container's hook. nerdctl's hooks
// share one lock per host, so it can block those of other containers too.
type HungHook struct {
	ContainerID, Program string
	Pid                  int
}

// Describe returns a message for the operator, with the remediation.
func (h HungHook) Describe(containerName string) string {
	return fmt.Sprintf("a hook of %s hangs in %s; end that with kill -9 %d", containerName, h.Program, h.Pid)
}

type process struct {
	procfs.ProcStat
	args []string
}

// FindHungHooks searches the visible processes. In a pod it finds none.
func FindHungHooks() (hungHooks []HungHook) {
	processes := listProcesses()
	hasChild := map[int]bool{}
	for _, child := range processes {
		hasChild[child.PPID] = true
	}
	for pid, leaf := range processes {
		age := clock.Now().Uptime - time.Duration(leaf.Starttime)*procClockTick
		if hasChild[pid] || leaf.isWaitingForOthers() || age < minHungAge {
			continue
		}
		if id := findContainerID(processes, leaf); id != "" {
			hungHooks = append(hungHooks, HungHook{ContainerID: id, Program: leaf.args[0], Pid: pid})
		}
	}
	slices.SortFunc(hungHooks, func(a, b HungHook) int { return a.Pid - b.Pid })
	return hungHooks
}

func listProcesses() map[int]process {
	processes := map[int]process{}
	procs, _ := procfs.AllProcs() // Without /proc, no hook is reported.
	for _, proc := range procs {
		stat, err := proc.Stat()
		if args, _ := proc.CmdLine(); err == nil && len(args) > 0 {
			processes[proc.PID] = process{ProcStat: stat, args: args}
		}
	}
	return processes
}

// isWaitingForOthers is true for a hook that waits for a lock, and for runc init.
func (p process) isWaitingForOthers() bool {
	return slices.Contains(p.args, "oci-hook") || filepath.Base(p.args[0]) == "flock" || slices.Equal(p.args[1:], []string{"init"})
}

// findContainerID returns the ID from an ancestor of leaf such as "runc --log-format json create ... ID", or "".
func findContainerID(processes map[int]process, leaf process) string {
	for ancestor, exists := processes[leaf.PPID]; exists; ancestor, exists = processes[ancestor.PPID] {
		args := ancestor.args
		if slices.Contains(args, "--log-format") && (slices.Contains(args, "create") || slices.Contains(args, "delete")) {
			return args[len(args)-1]
		}
	}
	return ""
}
