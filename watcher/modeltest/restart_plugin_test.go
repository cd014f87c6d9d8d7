package modeltest

import (
	"fmt"
	"sync"
	"time"

	"github.com/restartd/restartd/internal/containerd/fake"
)

// restartPlugin simulates containerd's restart plugin, which runs concurrently with restartd.
type restartPlugin struct {
	goroutines sync.WaitGroup
	quit       chan struct{}
	// pendingRestarts counts the unfinished restarts of the current poll. Polls are skipped until it is 0.
	pendingRestarts int
}

func (w *simulation) startPlugin() {
	w.plugin.quit = make(chan struct{})
	interval := 10*time.Second + w.randomizeDuration(ms)
	w.plugin.goroutines.Go(func() {
		for {
			select {
			case <-w.plugin.quit:
				return
			case <-time.After(interval):
			}
			w.Lock()
			w.markChangesObserved()
			w.pollPlugin()
			w.Unlock()
		}
	})
}

func (m *restartPlugin) stop() {
	close(m.quit)
	m.goroutines.Wait()
}

// exitDuringPluginPoll exits the task of s, and schedules a poll of the plugin during the restart.
func (w *simulation) exitDuringPluginPoll(s *containerModel, parameters pluginPollParameters) {
	w.exitTask(s, parameters.ExitCode)
	w.runAfter(&w.plugin.goroutines, w.randomizeDuration(parameters.PollDelay), w.pollPlugin)
}

func (w *simulation) pollPlugin() {
	if w.plugin.pendingRestarts > 0 {
		return
	}
	for _, restart := range w.Poll() {
		w.plugin.pendingRestarts++
		s := w.getContainer(restart.ContainerKey)
		takenOver := s.takenOver
		// The plugin scans a whole namespace before it applies any restart.
		w.runAfter(&w.plugin.goroutines, w.randomizeDuration([]time.Duration{5 * ms, 100 * ms}[w.random.IntN(2)]), func() {
			w.applyPluginRestart(s, restart, takenOver)
			w.plugin.pendingRestarts--
		})
	}
}

var pluginLatencies = map[fake.RestartStep]time.Duration{fake.DeleteTask: 8 * ms, fake.FinishTask: 40 * ms, fake.StartTask: 5 * ms}

func (w *simulation) applyPluginRestart(s *containerModel, restart fake.PluginRestart, takenOver bool) {
	var read, overwritten labelSnapshot
	var createdAt time.Time
	restart.Apply(func(step fake.RestartStep) {
		w.sleep(w.randomizeDuration(max(pluginLatencies[step], ms)))
		overwritten = w.takeSnapshot(s)
		if step == fake.KillTask {
			w.recordExternalTermination(s)
		}
	}, func(step fake.RestartStep) {
		w.addTrace(fmt.Sprintf("  restart plugin: %s %s", step, s.name))
		s.pluginActedAt = time.Now()
		s.countKnown = false
		switch step {
		case fake.ReadLabels:
			read = w.takeSnapshot(s)
			if takenOver {
				w.reportViolation(s, "the restart plugin restarted the container after the takeover deadline")
			}
		case fake.WriteCount:
			w.recordRollback(s, overwritten, read)
		case fake.DeleteTask:
			s.recordTaskDeletion()
		case fake.BeginTask:
			createdAt = time.Now()
			s.externalCreateAt = createdAt
		case fake.StartTask:
			w.recordPluginStart(s)
		default:
		}
	})
	if s.externalCreateAt.Equal(createdAt) {
		s.externalCreateAt = time.Time{}
	}
}

// recordPluginStart records a manual start that preserves the restart count label and the stop flag.
func (w *simulation) recordPluginStart(s *containerModel) {
	wasStopped := s.expected == stateStopped
	s.recordUserStart()
	s.countKnown = false
	if wasStopped {
		s.markIndeterminate(reasonPluginStart)
	}
	w.recordLeftoverFlag(s)
}
