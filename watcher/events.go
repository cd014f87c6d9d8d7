package watcher

import (
	"slices"

	"github.com/restartd/restartd/internal/model"
)

// publishResult sends the last step's new events to the sink, and its Peer to the other workers.
func (w *worker) publishResult() {
	stopWatchdog := w.watcher.startWatchdog(publishWatchdogTimeout)
	defer stopWatchdog()
	supervised := w.supervised
	var problems []string
	for _, event := range supervised.stepResult.Events {
		if event.Kind == model.EventProblem {
			problems = append(problems, event.Detail)
		}
		isDuplicate := supervised.isDuplicateEvent(event)
		supervised.recordEvent(event)
		if !isDuplicate {
			w.watcher.config.Sink(event)
		}
	}
	// A problem that has ended is published again if it recurs. During a delay, only some steps repeat each problem.
	if !supervised.stepResult.KeepBackoffTimer {
		supervised.publishedProblems = problems
	}
	supervised.stepResult.Events = nil
	w.watcher.peers.setPeer(w.key, supervised.stepResult.Peer)
}

func (c *supervisedContainer) isDuplicateEvent(event model.Event) bool {
	switch event.Kind {
	case model.EventProblem:
		return slices.Contains(c.publishedProblems, event.Detail)
	case model.EventObserved:
		last := c.lastObserved
		hasSameStatus := last.State == event.State && last.Health == event.Health && last.Condition == event.Condition
		return hasSameStatus && last.RestartCount == event.RestartCount && last.Name == event.Name && last.Policy == event.Policy
	default:
		return false
	}
}

func (c *supervisedContainer) recordEvent(event model.Event) {
	if event.Kind == model.EventObserved {
		c.lastObserved = event
	}
	if event.Kind == model.EventProblem && !slices.Contains(c.publishedProblems, event.Detail) {
		c.publishedProblems = append(c.publishedProblems, event.Detail)
	}
}
