package store_test

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// newFullState returns a Pending state with a value in each field that applies during a backoff delay.
func newFullState() store.State {
	at := model.Timestamp{Wall: time.Date(2027, 1, 2, 3, 4, 5, 6e6, time.UTC), Uptime: 7 * time.Second}
	return store.State{
		Lifetime: store.LifetimeState{
			TotalRestarts: 9, RemovalFailed: true, LogURI: "file:///log?a&b",
			LastExit: &store.Exit{
				Code: 137, At: at, Duration: time.Second, OOM: true, Lost: true, Unhealthy: true, NeverHealthy: true,
			},
			History: []store.HistoryEntry{{
				At: at.Wall, Event: store.HistoryExit, Code: 1, Duration: time.Second, Cause: model.CauseFailure,
				Reason: restart.Restart, Delay: time.Minute, Detail: "detail", RepeatCount: 2,
			}},
		},
		Boot: store.BootState{Token: "token", Counters: restart.Counters{Count: 3, ConsecutiveRestarts: 2}},
		Run:  store.RunState{Pid: 42, StartedAt: at, StopClearedAt: at},
		Phase: store.Pending{ScheduledStart: store.ScheduledStart{
			Cause: model.CauseUnhealthy, Since: at, Delay: time.Minute, JitterSample: 0.125,
			IncrementsRestartCount: true, Count: 2, ConsecutiveRestarts: 1,
			FailureCount: 4, Error: "no such file", WaitingFor: "db", WaitingSince: at,
		}},
	}
}

// readFormat1Labels returns labels as the first release wrote them. The files must never change.
func readFormat1Labels(t testing.TB) labels {
	t.Helper()
	saved := labels{}
	for _, name := range []string{"state", "history"} {
		content, err := os.ReadFile("testdata/format1-" + name + ".json")
		if err != nil {
			t.Fatal(err)
		}
		saved["restartd/"+name] = strings.TrimSpace(string(content))
	}
	return saved
}

func TestLoadStateDecodesAllFormat1Fields(t *testing.T) {
	actual, err := parseLabels(readFormat1Labels(t)).LoadState()
	if diff := cmp.Diff(newFullState(), actual); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

// The sample has one label of each shape that the first release wrote in 600 scripts of the model.
func TestEachFormat1PhaseRoundTrips(t *testing.T) {
	sample, err := os.ReadFile("testdata/format1-phases.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	phases := map[string]bool{}
	for index, label := range strings.Split(strings.TrimSpace(string(sample)), "\n") {
		state, err := parseLabels(labels{"restartd/state": label}).LoadState()
		phases[fmt.Sprintf("%T", state.Phase)] = true
		t.Run(fmt.Sprintf("line %d", index+1), func(t *testing.T) {
			if encoded := parseLabels(nil).SaveState(&state)["restartd/state"]; err != nil || encoded != label {
				t.Errorf("encoded as\n%s (%v)\nexpected\n%s", encoded, err, label)
			}
		})
	}
	if len(phases) != 5 {
		t.Errorf("the sample has the phases %v, expected 5", phases)
	}
}

func TestSaveStateIsIdempotent(t *testing.T) {
	c := parseLabels(labels{policyLabel: "always", statusLabel: "running"})
	c = applyPatch(t, c, c.SaveState(new(newFullState())).Merge(c.TakeOver(store.StatusRunning, "")))
	actual, err := c.LoadState()
	if diff := cmp.Diff(newFullState(), actual); diff != "" || err != nil || c.Count != 3 || !c.IsTakenOver() {
		t.Error(err, diff, c.Labels)
	}
	if patch := c.SaveState(&actual).Merge(c.TakeOver(store.StatusRunning, "")); len(patch) > 0 {
		t.Errorf("the second save writes %v, expected nothing", patch)
	}
}

// newLargestState returns a state whose fields have their longest encodings.
func newLargestState() store.State {
	state := newFullState()
	maxMessage := store.TruncateMessage(strings.Repeat(`"`, 5000))
	maxTimestamp := model.Timestamp{Wall: state.Run.StartedAt.Wall.Add(123456789), Uptime: math.MinInt64}

	start := state.GetScheduledStart()
	start.Since = maxTimestamp
	start.WaitingSince = maxTimestamp
	start.Error = maxMessage
	start.WaitingFor = "" // A running task waits for no dependency. Its health detail uses those bytes.
	start.Delay = math.MaxInt64
	start.Count = math.MaxInt32
	start.ConsecutiveRestarts = math.MaxInt32
	start.FailureCount = math.MaxInt32

	state.Boot = store.BootState{
		Token:    strings.Repeat("b", 16),
		Counters: restart.Counters{Count: math.MaxInt32, ConsecutiveRestarts: math.MaxInt32},
	}
	state.Run = store.RunState{
		Pid:            math.MaxUint32,
		StartedAt:      maxTimestamp,
		StopClearedAt:  maxTimestamp,
		ScheduledStart: start,
		Health:         model.HealthResult{Status: model.HealthUnhealthy, Detail: maxMessage},
	}
	state.Phase = store.Terminating{
		Termination: store.Termination{Cause: model.CauseUnhealthy, At: maxTimestamp},
		Stop:        &store.Stop{At: maxTimestamp, Inherited: true, Removal: true},
	}
	state.Lifetime.TotalRestarts = math.MaxInt32
	state.Lifetime.LastExit.At = maxTimestamp
	state.Lifetime.LastExit.Duration = math.MaxInt64
	state.Lifetime.LogURI = ""
	for store.CanSaveLogURI(state.Lifetime.LogURI + "x") {
		state.Lifetime.LogURI += "x"
	}
	for range 100 {
		state.Lifetime.AddHistoryEntry(store.HistoryEntry{Event: store.HistoryNote, Detail: maxMessage})
	}
	return state
}

func TestLargestStateFitsInLabels(t *testing.T) {
	state := newLargestState()
	c := parseLabels(nil)
	actual, err := applyPatch(t, c, c.SaveState(&state)).LoadState()
	if diff := cmp.Diff(state, actual, ignoreHistory); err != nil || diff != "" || len(actual.Lifetime.History) == 0 {
		t.Error(err, diff, len(actual.Lifetime.History))
	}
}

var ignoreHistory = cmpopts.IgnoreFields(store.LifetimeState{}, "History")

func TestRepeatedStartFailuresShareOneHistoryEntry(t *testing.T) {
	var lifetime store.LifetimeState
	for _, detail := range []string{"a", "a", "a", "b"} {
		lifetime.AddHistoryEntry(store.HistoryEntry{Event: store.HistoryStartFailed, Detail: detail})
	}
	if len(lifetime.History) != 2 || lifetime.History[0].RepeatCount != 2 {
		t.Errorf("history = %+v, expected 2 entries and 2 repeats in the first", lifetime.History)
	}
}

func TestLoadStateDiscardsUnusableState(t *testing.T) {
	valid := readFormat1Labels(t)["restartd/state"]
	for name, test := range map[string]struct{ label, expectedError string }{
		"truncated":           {valid[:80], "damaged"},
		"empty object":        {"{}", "damaged"},
		"null":                {"null", "damaged"},
		"unknown phase":       {strings.Replace(valid, `"backoff"`, `"unknown"`, 1), "damaged"},
		"negative count":      {strings.Replace(valid, `"count":3`, `"count":-3`, 1), "damaged"},
		"count of wrong type": {strings.Replace(valid, `"count":3`, `"count":"3"`, 1), "damaged"},
		"newer format":        {strings.Replace(valid, `"v":1`, `"v":2`, 1), "newer"},
		// State that an image has copied from another container is not an error.
		"another container": {strings.Replace(valid, "123456789", "123456788", 1), ""},
	} {
		t.Run(name, func(t *testing.T) {
			actual, err := parseLabels(labels{"restartd/state": test.label}).LoadState()
			if actual.Phase != nil {
				t.Errorf("state = %+v, expected none", actual)
			}
			if (err == nil) != (test.expectedError == "") || (err != nil && !strings.Contains(err.Error(), test.expectedError)) {
				t.Errorf("error = %v, expected %q", err, test.expectedError)
			}
		})
	}
}

func FuzzState(f *testing.F) {
	saved := readFormat1Labels(f)
	f.Add(saved["restartd/state"], saved["restartd/history"])
	f.Fuzz(func(t *testing.T, state, history string) {
		c := parseLabels(labels{"restartd/state": state, "restartd/history": history})
		loaded, _ := c.LoadState()
		if loaded.Phase == nil {
			return
		}
		c = parseLabels(nil)
		reloaded, err := parseLabels(c.SaveState(&loaded)).LoadState()
		if diff := cmp.Diff(loaded, reloaded, ignoreHistory); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}
