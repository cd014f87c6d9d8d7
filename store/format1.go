package store

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
)

// format1 is a State as the state label holds it. See docs/labels.md before changing it.
type format1 struct {
	labelHeader
	Boot                string               `json:"boot"`
	Phase               model.ContainerState `json:"phase"`
	Reason              restart.Reason       `json:"verdict,omitempty"`
	Count               int                  `json:"count,omitempty"`
	ConsecutiveRestarts int                  `json:"streak,omitempty"`
	Total               int                  `json:"total,omitempty"`
	Pid                 uint32               `json:"pid,omitempty"`
	Started             model.Timestamp      `json:"started,omitzero"`
	Exit                *Exit                `json:"exit,omitempty"`
	ScheduledStart      *ScheduledStart      `json:"plan,omitempty"`
	MayHaveTask         bool                 `json:"starting,omitempty"`
	Stop                *Stop                `json:"stop,omitempty"`
	StopCleared         model.Timestamp      `json:"stopCleared,omitzero"`
	Health              model.HealthResult   `json:"health,omitzero"`
	Termination         *Termination         `json:"halt,omitempty"`
	Provisional         bool                 `json:"fresh,omitempty"`
	KeepsStatus         bool                 `json:"unparked,omitempty"`
	RemovalFailed       bool                 `json:"removalFailed,omitempty"`
	LogURI              string               `json:"logURI,omitempty"`
	Job                 JobResult            `json:"job,omitzero"`
}

func (c *Container) encodeState(state *State) string {
	label := format1{
		labelHeader:    c.getLabelHeader(),
		Phase:          model.StateRunning,
		ScheduledStart: state.GetScheduledStart(),
		Stop:           state.GetStop(),

		Total:         state.Lifetime.TotalRestarts,
		Exit:          state.Lifetime.LastExit,
		Job:           state.Lifetime.Job,
		LogURI:        state.Lifetime.LogURI,
		RemovalFailed: state.Lifetime.RemovalFailed,

		Boot:                state.Boot.Token,
		Count:               state.Boot.Count,
		ConsecutiveRestarts: state.Boot.ConsecutiveRestarts,

		Pid:         state.Run.Pid,
		Started:     state.Run.StartedAt,
		StopCleared: state.Run.StopClearedAt,
		Health:      state.Run.Health,
	}
	switch phase := state.Phase.(type) {
	case Terminating:
		label.Termination = &phase.Termination
	case Pending:
		label.Phase = model.StateBackoff
		label.MayHaveTask = true
	case Down:
		label.Phase = phase.GetState()
		label.Reason = phase.Reason
		label.Provisional = phase.Provisional
		label.MayHaveTask = phase.MayHaveTask
		label.KeepsStatus = phase.KeepsStatus
	}
	return marshalJSON(label)
}

var errInvalidState = errors.New("impossible state")

// decode returns errInvalidState if a value is out of range or the fields contradict each other.
func (f *format1) decode() (State, error) {
	phase := f.decodePhase()
	if phase == nil || !f.hasValidValues() {
		return State{}, errInvalidState
	}
	state := State{
		Lifetime: LifetimeState{
			TotalRestarts: f.Total,
			LastExit:      f.Exit,
			Job:           f.Job,
			LogURI:        f.LogURI,
			RemovalFailed: f.RemovalFailed,
		},
		Boot:  BootState{Token: f.Boot, Counters: restart.Counters{Count: f.Count, ConsecutiveRestarts: f.ConsecutiveRestarts}},
		Run:   RunState{Pid: f.Pid, StartedAt: f.Started, StopClearedAt: f.StopCleared, Health: f.Health},
		Phase: phase,
	}
	if f.Phase == model.StateRunning {
		state.Run.ScheduledStart = f.ScheduledStart
	}
	return state, nil
}

func (f *format1) hasValidValues() bool {
	if f.Provisional && f.Exit == nil {
		return false
	}
	counts := []int{f.Count, f.ConsecutiveRestarts, f.Total}
	if start := f.ScheduledStart; start != nil {
		if start.JitterSample < 0 || start.JitterSample > 1 || start.Delay < 0 || (start.IncrementsRestartCount && f.Exit == nil) {
			return false
		}
		counts = append(counts, start.Count, start.ConsecutiveRestarts, start.FailureCount)
	}
	return slices.Min(counts) >= 0 && slices.Max(counts) <= math.MaxInt32
}

// decodePhase returns nil if the fields describe no phase.
func (f *format1) decodePhase() Phase {
	switch {
	case f.Phase == model.StateRunning && f.Termination != nil:
		return Terminating{Termination: *f.Termination, Stop: f.Stop}
	case f.Phase == model.StateRunning && f.Stop != nil:
		return StopRequested{Stop: *f.Stop}
	case f.Phase == model.StateRunning:
		return Running{}
	case f.Phase == model.StateBackoff && f.ScheduledStart != nil:
		return Pending{ScheduledStart: *f.ScheduledStart}
	}
	down := Down{Reason: f.Reason, Provisional: f.Provisional, MayHaveTask: f.MayHaveTask, KeepsStatus: f.KeepsStatus}
	if f.Phase != down.GetState() {
		return nil
	}
	if f.Reason == restart.Stopped {
		down.Stop = cmp.Or(f.Stop, &Stop{})
	}
	return down
}
