package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/store"
)

// maxLoggerStartTime is how long after the start of a task its logger may not hold its lock yet.
const maxLoggerStartTime = 5 * time.Second

// Evidence holds the facts that a diagnosis needs in addition to the Observation.
type Evidence struct {
	// TaskError and ProviderError are the errors of reading the task and those of the namespace providers.
	TaskError, ProviderError error
	// SaveError is the error of the daemon's last label write, or "".
	SaveError string
	// StartDuration is how long the daemon's current call for a start has taken, and HungHooks describes what may block it.
	StartDuration time.Duration
	HungHooks     []string
	// Remediations are the fixes for the error of the last start.
	Remediations []string
	IsLoggerDead bool
	Allocations  model.AllocationStatus
	// Dependencies are those in the setting after.
	Dependencies Dependencies
}

// ListProblems describes each fault of the container's labels, shim, network, logger and dependencies.
func (a *Assessment) ListProblems(evidence Evidence) (problems []string) {
	if evidence.TaskError != nil {
		problems = append(problems, fmt.Sprintf("its shim does not answer (%v); if that lasts, kill the shim", evidence.TaskError))
	}
	if evidence.ProviderError != nil {
		problems = append(problems, evidence.ProviderError.Error())
	}
	if problem := a.describeNetworkProblem(evidence); problem != "" {
		problems = append(problems, problem)
	}
	if a.State.LoadError != nil {
		problems = append(problems, a.State.LoadError.Error())
	}
	if health := a.State.Run.Health; health.Status == model.HealthUnknown {
		problems = append(problems, health.Detail)
	}
	if a.Container.IsManageable() {
		for _, problem := range a.Container.Problems {
			problems = append(problems, problem.Error())
		}
	}
	if a.Container.IsSupervised() {
		problems = append(problems, a.listSupervisionProblems(evidence)...)
		problems = append(problems, a.listDependencyProblems(evidence.Dependencies)...)
	}
	return problems
}

// describeNetworkProblem returns why no client can reach a running container, or "".
func (a *Assessment) describeNetworkProblem(evidence Evidence) string {
	if !a.Container.IsSupervised() || !a.Task.IsAlive() {
		return ""
	}
	_, isShared := a.ProviderPIDs[model.NetworkNamespace]
	_, providerExists := a.ProviderNames[model.NetworkNamespace]
	if isShared && !providerExists {
		return "it has no network, since the container whose network it shares was removed; remove this one too, and run it again"
	}
	if evidence.Allocations == model.AllocationsLost {
		return "it has lost its address and ports, which nerdctl kill releases for any signal; nerdctl restart repairs that"
	}
	return ""
}

func (a *Assessment) listSupervisionProblems(evidence Evidence) (problems []string) {
	if evidence.SaveError != "" {
		problems = append(problems, fmt.Sprintf("its state cannot be saved (%s), so restartd continues from memory; "+
			"free space on containerd's disk, or see its log", evidence.SaveError))
	}
	if evidence.StartDuration >= model.StuckStartTimeout {
		problems = append(problems, DescribeStuckStart(evidence.StartDuration, evidence.HungHooks))
	}
	problems = append(problems, evidence.Remediations...)
	if evidence.IsLoggerDead && a.Task.IsAlive() && a.Now.Sub(a.State.Run.StartedAt) > maxLoggerStartTime {
		problems = append(problems,
			"its logger has died, so its output is lost and writing it can block the program; restartd restart repairs that")
	}
	return problems
}

// listDependencyProblems ignores the status of the dependencies while the container is down.
func (a *Assessment) listDependencyProblems(dependencies Dependencies) []string {
	problems := slices.Clone(dependencies.Problems)
	if !a.Peer.Supervised || a.State.Phase == nil || store.Is[store.Down](a.State.Phase) {
		return problems
	}
	for _, dependency := range dependencies.Found {
		if _, problem := dependency.GetStatus(); problem != "" {
			problems = append(problems, problem)
		}
	}
	return problems
}

// DescribeStuckStart returns the message for a start whose current call has taken duration.
func DescribeStuckStart(duration time.Duration, hungHooks []string) string {
	parts := append([]string{"its start has been stuck for " + text.FormatDuration(duration)}, hungHooks...)
	return strings.Join(parts, "; ")
}
