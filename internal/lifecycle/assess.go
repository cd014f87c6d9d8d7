package lifecycle

import (
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// Assessment is the state that a daemon would derive from one observation.
type Assessment struct {
	Observation
	State State
	Peer  Peer
}

// Assess runs one Step without grace periods. For a container that is neither supervised nor held,
// it determines only the log URI and the Peer.
func Assess(state State, observation Observation) Assessment {
	container := &observation.Container
	assessment := Assessment{
		Observation: observation,
		Peer:        GetInitialPeer(container),
		State:       State{logURI: store.GetPersistentLogURI(observation.Task.Stdout)},
	}
	assessment.SkipGracePeriods = true
	if container.Excluded == store.NoPolicy {
		_, assessment.Peer = StepJob(&observation, time.Time{})
	}
	if !container.IsSupervised() && !IsHeld(container) {
		return assessment
	}
	nextState, result := Step(state, &assessment.Observation, DryRunManager{container})
	assessment.State = nextState
	if container.IsSupervised() {
		assessment.Peer = result.Peer
	}
	return assessment
}

// DescribeState returns the Assessment of a supervised container whose state a daemon has already derived. It takes no step.
func DescribeState(state State, observation Observation) Assessment {
	assessment := Assessment{Observation: observation, State: state}
	assessment.Peer = assessment.newSimulation().buildPeer()
	return assessment
}

// newSimulation returns a machine that works on copies, so that the caller can modify its observation.
func (a *Assessment) newSimulation() *machine {
	observation := a.Observation
	return newMachine(a.State, &observation, DryRunManager{&observation.Container})
}

// WouldTakeOver reports whether a daemon would take the container over from containerd's restart plugin.
func (a *Assessment) WouldTakeOver() bool {
	isPluginEnabled := a.Container.Status != store.StatusNone && !a.Container.IsTakenOver()
	return isPluginEnabled && a.State.Phase != nil && a.Peer.Supervised
}

// BuildHandBackPatch returns the label changes that return a held container to containerd's restart plugin.
func (a *Assessment) BuildHandBackPatch() store.Patch {
	container, state := &a.Container, &a.State
	if !IsHeld(container) {
		return nil
	}
	shouldRun := a.newSimulation().shouldRun() || (container.Invalid != nil && a.Task.IsAlive())
	patch := container.HandBack(shouldRun, state.GetLogURI(container))
	// The plugin counts the restart that restartd has counted and not yet performed.
	isRestartPending := state.GetScheduledStart() != nil && !state.HasLiveRun() && state.Boot.Count > 0
	if shouldRun && isRestartPending && container.IsTakenOver() {
		return patch.Merge(container.SetRestartCount(state.Boot.Count - 1))
	}
	return patch
}

// BuildShutdownPatch returns the label changes that save the state before the host's shutdown signals
// any container. The shutdown cannot have caused an earlier exit, so no exit stays provisional.
func (a *Assessment) BuildShutdownPatch() store.Patch {
	if a.Container.LoadJobRecord() != (store.JobRecord{}) && a.Container.Excluded == store.NoPolicy {
		record, _ := StepJob(&a.Observation, time.Time{})
		return a.Container.SaveJobRecord(record)
	}
	if !IsHeld(&a.Container) {
		return nil
	}
	simulation := a.newSimulation()
	if down, isDown := simulation.Phase.(store.Down); isDown {
		down.Provisional = false
		simulation.setPhase(down)
	}
	return simulation.BuildLabelPatch(&a.Container)
}

// PredictPhaseAfterFailure returns the phase that would follow if the running task crashed now.
func (a *Assessment) PredictPhaseAfterFailure() store.Phase {
	simulation := a.newSimulation()
	simulation.container.Settings.NoRestartCodes = restart.CodeSet{}
	simulation.observation.ProviderPIDs = nil
	simulation.observation.Task = model.Task{
		Status: model.TaskStopped, Pid: simulation.Run.Pid, ExitCode: 1, ExitedAt: a.Now.Wall,
	}
	simulation.stepPhases()
	return simulation.Phase
}

// GetSlowStopWindow returns how much longer a user's stop may be in progress, or 0. Until then,
// restartd does not terminate the running task.
func (a *Assessment) GetSlowStopWindow() time.Duration {
	clearedAt := a.State.Run.StopClearedAt
	if !a.mayBeStopping(clearedAt, a.Now) {
		return 0
	}
	return a.getSlowStopDeadline(clearedAt).Sub(a.Now)
}

// WouldStartAtBoot reports whether a container that is down would be started at the next boot.
func (a *Assessment) WouldStartAtBoot() bool {
	simulation := a.newSimulation()
	simulation.observation.Task = model.Task{}
	simulation.handleReboot()
	simulation.stepPhases()
	return store.Is[store.Pending](simulation.Phase)
}
