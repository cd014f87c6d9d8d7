package observe

import (
	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/internal/text"
)

// CollectEvidence reads the host's files for Assessment.ListProblems. activity is the daemon's for the container.
// findHungHooks is called only for a stuck start. The caller sets the errors of its own reads.
func (o *Observer) CollectEvidence(
	assessment *lifecycle.Assessment, activity control.Activity, findHungHooks func() []nerdctl.HungHook,
) lifecycle.Evidence {
	container := &assessment.Container
	if !container.IsSupervised() {
		return lifecycle.Evidence{}
	}
	evidence := lifecycle.Evidence{SaveError: activity.SaveError, StartDuration: activity.Starting}
	if activity.Starting >= model.StuckStartTimeout {
		evidence.HungHooks = o.DescribeHungHooks(findHungHooks())
	}
	if start := assessment.State.GetScheduledStart(); start != nil && start.FailureCount > 0 {
		evidence.Remediations = nerdctl.SuggestRemediations(container.ContainerRecord, start.Error)
	}
	if !assessment.Task.IsAlive() {
		return evidence
	}
	evidence.Allocations = o.Runner.Network.GetStatus(container.ContainerRecord).Allocations
	if container.StateDir != "" && nerdctl.IsLoggerURI(container.LogURI) {
		evidence.IsLoggerDead = nerdctl.IsLoggerDead(container.StateDir)
	}
	return evidence
}

// DescribeHungHooks returns one message for each of hooks, with the name of its container.
func (o *Observer) DescribeHungHooks(hooks []nerdctl.HungHook) (messages []string) {
	for _, hook := range hooks {
		name, exists := o.Graph.FindName(hook.ContainerID)
		if !exists {
			name = text.ShortenID(hook.ContainerID)
		}
		messages = append(messages, hook.Describe(name))
	}
	return messages
}
