package modeltest

import (
	"sync"
	"time"
)

// exitDurabilityDelay is the documented limit: a power loss within this time of an exit may be treated as its cause.
const exitDurabilityDelay = 200 * ms

func (w *simulation) simulatePowerLoss() {
	// Outside a shutdown, an exit is durable after exitDurabilityDelay.
	for _, s := range w.containers {
		if w.isFaultFreeSince(s.downSince) && time.Since(s.changedAt) > exitDurabilityDelay+2*raceWindow {
			s.unobserved.exit = false
		}
	}
	if w.client != nil {
		w.client.Dead = true
	}
	w.CutPower()
	w.stopDaemon(false)
	w.sleep(time.Second)
	w.bootCount++
	w.bootedAt = time.Now()
	w.shuttingDown = false
	w.startContainerd()
	for _, s := range w.containers {
		s.recordReboot()
	}
	w.startDaemon()
}

// shutDownNode stops all processes and reboots the node one second later.
func (w *simulation) shutDownNode(parameters shutdownParameters) {
	if parameters.Ordered {
		w.stopDaemon(true)
		w.sleep(w.randomizeDuration(50 * ms))
		w.Kill()
	}
	w.recordFault()
	w.shuttingDown = true
	var goroutines sync.WaitGroup
	w.runAfter(&goroutines, w.randomizeDuration(parameters.DaemonSignalDelay), w.cancelDaemon)
	w.runAfter(&goroutines, w.randomizeDuration(50*ms), w.Kill)
	for _, s := range w.containers {
		task := w.Task(s.key)
		code := []uint32{0, 0, 143, 1}[w.random.IntN(4)]
		w.runAfter(&goroutines, w.randomizeDuration([]time.Duration{ms, 20 * ms, 400 * ms}[w.random.IntN(3)]), func() {
			if task.IsAlive() && w.Task(s.key).IsSame(task) {
				w.Exit(s.key, code)
			}
		})
	}
	w.sleep(time.Second)
	goroutines.Wait()
	w.simulatePowerLoss()
}

// runAfter calls callback after delay, in a goroutine of group and with the simulation locked.
func (w *simulation) runAfter(group *sync.WaitGroup, delay time.Duration, callback func()) {
	group.Go(func() {
		time.Sleep(delay)
		w.Lock()
		defer w.Unlock()
		callback()
	})
}
