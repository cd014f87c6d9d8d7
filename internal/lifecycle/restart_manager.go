package lifecycle

import (
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// RestartManager decides whether and when a container is started. The daemon passes the container's
// restart.Manager, which also runs the delay. The same request must always get the same decision.
type RestartManager interface {
	Schedule(request restart.Request) restart.Decision
}

// DryRunManager is a RestartManager that starts no delay, for commands that only report a decision.
type DryRunManager struct{ Container *store.Container }

// Schedule applies the container's policy and rules to request.
func (d DryRunManager) Schedule(request restart.Request) restart.Decision {
	return request.Decide(d.Container.Policy, d.Container.Settings.Rules)
}

// requestDecision passes the saved inputs of start to the restart manager. Because they include the
// counters from before the exit, an exit is counted once however often the decision is repeated.
func (m *machine) requestDecision(start *store.ScheduledStart) restart.Decision {
	request := restart.Request{
		Counters:               restart.Counters{Count: start.Count, ConsecutiveRestarts: start.ConsecutiveRestarts},
		JitterSample:           start.JitterSample,
		Since:                  start.Since.Uptime,
		IncrementsRestartCount: start.IncrementsRestartCount,
		FailureCount:           start.FailureCount,
	}
	if start.IncrementsRestartCount {
		exit := m.Lifetime.LastExit
		request.Run = restart.Run{
			ExitCode: exit.Code, Duration: exit.Duration, Unhealthy: exit.Unhealthy, NeverHealthy: exit.NeverHealthy,
		}
	}
	return m.restartManager.Schedule(request)
}
