package lifecycle_test

import (
	"testing"
	"time"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
)

// requestStop writes what restartd stop writes before its first signal.
func (f *fixture) requestStop() *fixture { return f.write(f.Container.RequestStop(f.Task.Pid)) }

func TestStopRequestIsNeverOverridden(t *testing.T) {
	draining := func() *fixture { return running().requestStop().step().advance(time.Hour).step() }
	withdrawn := func() *fixture {
		f := draining()
		return f.write(f.Container.WithdrawStop(usersPid))
	}
	transitions{
		"long drain":                       {draining(), outcome{Phase: phaseStopRequested}},
		"exit 1 after a long drain":        {draining().exit(1), stoppedByUser},
		"power cut during the drain":       {draining().reboot(), stoppedByUser},
		"new daemon during the drain":      {draining().newDaemon().step().advance(time.Hour).exit(1), stoppedByUser},
		"no daemon until after the exit":   {running().requestStop().advance(time.Hour).exit(1).advance(time.Minute).newDaemon(), stoppedByUser},
		"flag reset while no daemon runs":  {running().requestStop().withLabel(stopLabel, "false").advance(time.Hour).exit(1).newDaemon(), stoppedByUser},
		"nerdctl stop during the drain":    {draining().setStopFlag().step().advance(time.Hour).step().exit(1), stoppedByUser},
		"unhealthy during the drain":       {draining().withUnhealthyProbe(), outcome{Phase: phaseStopRequested, Events: events{model.EventUnhealthy}}},
		"request during an unhealthy stop": {terminating().requestStop().step().advance(time.Minute), outcome{Phase: phaseStopRequested}},
		"request right after our Start":    {prepared().withTask(model.TaskRunning, ourPid).withOutcome(lifecycle.ActionCommit, nil).requestStop(), outcome{Phase: phaseStopRequested, Events: events{model.EventStarted}, RestartCount: 1}},
		"withdrawn, then a crash":          {withdrawn().step().exit(1), firstRestart},
		"request for an earlier task":      {running().requestStop().withTask(model.TaskRunning, 30).withLabel(stopLabel, "false").newDaemon(), outcome{Phase: phaseRunning, Events: events{model.EventUserStart}}},
		"same pid in the next boot":        {running().requestStop().reboot().withTask(model.TaskRunning, usersPid).withLabel(stopLabel, "false"), outcome{Phase: phaseRunning, Events: events{model.EventUserStart}}},
	}.check(t)
}

func TestNoAutomaticActionInterruptsNerdctlStop(t *testing.T) {
	staleFlag := func() *fixture { return stopRequested().advance(15 * second).step() }
	transitions{
		"unhealthy":                     {staleFlag().withUnhealthyProbe(), outcome{Phase: phaseRunning, Events: events{model.EventUnhealthy}}},
		"unhealthy, then a clean exit":  {staleFlag().withUnhealthyProbe().step().advance(20 * second).exit(0), stoppedByUser},
		"unhealthy after the window":    {staleFlag().withUnhealthyProbe().step().advance(10 * time.Minute), outcome{Phase: phaseTerminating, Action: lifecycle.ActionSignal}},
		"namespace provider restarted":  {staleFlag().withProvider(6), outcome{Phase: phaseRunning}},
		"stop during an unhealthy stop": {terminating().setStopFlag().step().advance(10 * second), outcome{Phase: phaseStopRequested}},
	}.check(t)
}

func TestFailedRemovalIsAStop(t *testing.T) {
	const deleteError = "failed to delete task: no space left on device"
	exitUnderLock := func(code uint32) *fixture {
		return running().exit(code).withLock(model.LockBusy).step().withLock(model.LockHeld)
	}
	transitions{
		"killed under the lock":             {exitUnderLock(137), stoppedByUser},
		"and after a boot under always":     {exitUnderLock(137).withLabel(policyLabel, "always").step().reboot(), outcome{Phase: phaseDown, Reason: restart.Stopped}},
		"crash under the lock":              {exitUnderLock(1), firstRestart},
		"lock held by a dead daemon's hook": {prepared().exit(137).newDaemon().withLock(model.LockBusy).step().withLock(model.LockHeld), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, Events: events{model.EventScheduled}, RestartCount: 2}},
		"error label with no daemon":        {running().exit(137).withLabel(errorLabel, deleteError).newDaemon(), stoppedByUser},
		"error label during a backoff":      {pending().withLabel(errorLabel, deleteError), outcome{Phase: phaseDown, Reason: restart.Stopped, Events: events{model.EventLeftDown}, RestartCount: 1}},
		"stale label on a running task":     {running().withLabel(errorLabel, deleteError).newDaemon().step().exit(137), firstRestart},
		"stale label at a boot":             {running().withLabel(errorLabel, deleteError).reboot(), uncountedStart},
	}.check(t)
}
