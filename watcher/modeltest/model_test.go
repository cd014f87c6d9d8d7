// Package modeltest runs the real watcher in fake time against a fake containerd, with random exits,
// commands and faults. Its oracle checks API calls and task states, and never reads restartd's saved state.
package modeltest

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

const (
	defaultSeed        = "1"
	defaultScriptCount = "400"
)

func TestMain(m *testing.M) {
	// Set before the flags are parsed, so that the command line still overrides them.
	_ = flag.Set("rapid.seed", defaultSeed)
	_ = flag.Set("rapid.checks", defaultScriptCount)
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// step is one action and the pause after it.
type step struct {
	Action         string
	ContainerIndex int
	// Parameters has the type that the action draws.
	Parameters any
	Pause      time.Duration
}

type script struct {
	Seed    uint64
	NoLocks bool
	// InitialPolicies has the restart policy of each role's first container.
	InitialPolicies []string
	Steps           []step
}

func drawScript(t *rapid.T) script {
	var weightedActions []action
	for _, a := range actions {
		weightedActions = append(weightedActions, slices.Repeat([]action{a}, a.weight)...)
	}
	// Many pauses are about as long as a start, so that the next step overlaps one.
	pauses := rapid.OneOf(rapid.IntRange(0, 250), rapid.IntRange(0, 250), rapid.SampledFrom([]int{0, 600, 1500, 4000, 15000, 30000}))
	steps := rapid.Custom(func(t *rapid.T) step {
		action := drawElement(t, "action", weightedActions...)
		return step{
			Action:         action.name,
			ContainerIndex: drawIndex(t, "container", len(roles)),
			Parameters:     action.drawParameters(t),
			Pause:          time.Duration(pauses.Draw(t, "pause")) * time.Millisecond,
		}
	})
	return script{
		Seed:            rapid.Uint64().Draw(t, "seed"),
		NoLocks:         rapid.IntRange(0, 4).Draw(t, "locks") == 4,
		InitialPolicies: rapid.SliceOfN(rapid.Custom(drawInitialPolicy), len(roles), len(roles)).Draw(t, "initial policies"),
		Steps:           append(rapid.SliceOfN(steps, 1, 100).Draw(t, "steps"), rapid.SliceOfN(steps, 30, 30).Draw(t, "more")...),
	}
}

func TestInvariantsHoldForRandomScripts(t *testing.T) {
	total := newRunStatistics()
	rapid.Check(t, func(rt *rapid.T) {
		script := drawScript(rt)
		var w *simulation
		// synctest also fails the test if the watcher leaks a goroutine.
		synctest.Test(t, func(*testing.T) { w = runScript(script) })
		if w.violation != "" {
			rt.Fatalf("%s\n%s", w.violation, strings.Join(w.trace, "\n"))
		}
		total.add(w.runStatistics)
	})
	if !t.Failed() {
		assertOracleCoverage(t, total)
	}
}

func runScript(script script) *simulation {
	w := newSimulation(script)
	for index, policy := range script.InitialPolicies {
		w.runContainer(w.containers[index], policy)
	}
	w.waitForSteadyState()
	for _, step := range script.Steps {
		if w.violation != "" {
			break
		}
		s := w.containers[step.ContainerIndex]
		w.addTrace(fmt.Sprintf("> %s %s %+v", step.Action, s.key.ID, step.Parameters))
		for _, a := range actions {
			if a.name == step.Action {
				a.run(w, s, step.Parameters)
			}
		}
		w.sleep(step.Pause)
	}
	w.waitForSteadyState()
	w.stopSimulation()
	return w
}
