package daemon

import (
	"math/bits"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/restartd/restartd/internal/model"
)

// eventLog writes one line for each event of the watcher.
type eventLog struct {
	log *logrus.Logger

	mu            sync.Mutex
	startFailures map[model.ContainerKey]startFailure
}

type startFailure struct {
	message     string
	repeatCount uint
}

func newEventLog(log *logrus.Logger) *eventLog {
	return &eventLog{log: log, startFailures: map[model.ContainerKey]startFailure{}}
}

func (l *eventLog) record(event model.Event) {
	if event.Kind == model.EventObserved {
		return
	}
	repeatCount := l.countStartFailure(event)
	entry := l.log.WithFields(buildCommonFields(event))
	switch event.Kind {
	case model.EventScheduled:
		entry.WithField("delay", formatLogDuration(event.Delay)).Info("restart scheduled")
	case model.EventStarted:
		if event.Downtime > 0 {
			entry = entry.WithField("downtime", formatLogDuration(event.Downtime))
		}
		entry.Info("started")
	case model.EventStartFailed:
		level := logrus.DebugLevel
		if bits.OnesCount(repeatCount) == 1 { // The same error is logged the 1st, 2nd, 4th, 8th time and so on.
			level = logrus.ErrorLevel
		}
		fields := logrus.Fields{"delay": formatLogDuration(event.Delay), "error": event.Detail, "times": repeatCount}
		entry.WithFields(fields).Log(level, "start failed")
	case model.EventLeftDown:
		level := logrus.InfoLevel
		if event.State == model.StateGaveUp {
			level = logrus.WarnLevel
		}
		entry.WithFields(logrus.Fields{"state": string(event.State), "reason": event.Detail}).Log(level, "not restarting")
	case model.EventUserStart:
		entry.Info("started by a user; the restart count is reset")
	case model.EventUnhealthy:
		entry.WithField("reason", event.Detail).Warn("unhealthy")
	case model.EventHealthy:
		entry.Info("healthy again")
	case model.EventWaiting:
		entry.WithField("for", event.Detail).Info("waiting for other containers")
	case model.EventProblem:
		entry.WithField("problem", event.Detail).Warn("needs attention")
	case model.EventForgotten, model.EventObserved:
		if event.Detail != "" && (event.State == model.StateBackoff || event.State == model.StateWaiting) {
			entry.Warn("removed while it was due to restart")
			return
		}
		entry.Debug("no longer supervised")
	}
}

func buildCommonFields(event model.Event) logrus.Fields {
	fields := logrus.Fields{
		"namespace": event.Namespace, "name": event.Name, "id": event.ID, "policy": event.Policy, "count": event.RestartCount,
	}
	isDecision := event.Kind == model.EventScheduled || event.Kind == model.EventLeftDown
	if isDecision && event.ExitCode != nil && event.Cause != model.CauseBoot {
		fields["exit_code"] = *event.ExitCode
	}
	if event.Cause != "" {
		fields["cause"] = string(event.Cause)
	}
	return fields
}

func formatLogDuration(duration time.Duration) string {
	return duration.Round(time.Millisecond).String()
}

// countStartFailure returns the number of consecutive starts that have failed with the error of event.
func (l *eventLog) countStartFailure(event model.Event) uint {
	l.mu.Lock()
	defer l.mu.Unlock()
	if event.Kind != model.EventStartFailed {
		delete(l.startFailures, event.GetKey())
		return 0
	}
	failure := l.startFailures[event.GetKey()]
	if failure.message != event.Detail {
		failure = startFailure{message: event.Detail}
	}
	failure.repeatCount++
	l.startFailures[event.GetKey()] = failure
	return failure.repeatCount
}
