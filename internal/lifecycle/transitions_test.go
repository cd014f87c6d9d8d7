package lifecycle_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/containerd/errdefs"
	"github.com/google/go-cmp/cmp"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

const second = time.Second

var errBroken = errors.New("no such file")

func TestNew(t *testing.T) {
	labeled := func() *fixture { return newFixture().withLabel(statusLabel, "running") }
	recentlyCreated := func() *fixture {
		f := labeled()
		f.record.CreatedAt = f.Now.Wall.Add(-second)
		return f
	}
	transitions{
		"never started":                    {newFixture(), outcome{Phase: phaseNew}},
		"created, and then stopped":        {newFixture().withLabel(statusLabel, "created").setStopFlag(), outcome{Phase: phaseNew}},
		"being started":                    {labeled().withTask(model.TaskCreated, usersPid), outcome{Phase: phaseNew}},
		"status label before the task":     {recentlyCreated(), outcome{Phase: phaseNew}},
		"status label and no task in time": {recentlyCreated().step().advance(10 * second), uncountedStart},
		"running":                          {labeled().withTask(model.TaskRunning, usersPid), outcome{Phase: phaseRunning}},
		"running under the flag":           {labeled().setStopFlag().withTask(model.TaskRunning, usersPid), outcome{Phase: phaseStopRequested}},
		"crashed":                          {labeled().withTask(model.TaskRunning, usersPid).exit(1), firstRestart},
		"down since before a boot":         {labeled(), uncountedStart},
		"stopped before a boot":            {labeled().setStopFlag(), stoppedByUser},
		"on-failure with no task":          {labeled().withLabel(policyLabel, "on-failure"), outcome{Phase: phaseDown, Reason: model.ReasonUnknownExit, Events: events{model.EventLeftDown}}},
		"policy set after the exit":        {labeled().withLabel(statusLabel, "stopped").withTask(model.TaskRunning, usersPid).exit(1), outcome{Phase: phaseDown, Reason: restart.NoPolicy, Events: events{model.EventLeftDown}}},
	}.check(t)
}

func TestRunning(t *testing.T) {
	transitions{
		"nothing happens":                     {running(), outcome{Phase: phaseRunning}},
		"crash":                               {running().exit(1), firstRestart},
		"crash with a long delay":             {running().withLabel("restartd/delay", "1m").exit(1), outcome{Phase: phasePending, Events: events{model.EventScheduled}, RestartCount: 1}},
		"clean exit, on-failure":              {running().withLabel(policyLabel, "on-failure").exit(0), outcome{Phase: phaseDown, Reason: restart.Succeeded, Events: events{model.EventLeftDown}}},
		"final code":                          {running().withLabel("restartd/no-restart-codes", "7").exit(7), outcome{Phase: phaseDown, Reason: restart.FinalCode, Events: events{model.EventLeftDown}}},
		"retry limit":                         {restarted().withLabel(policyLabel, "on-failure:1").exit(1), outcome{Phase: phaseDown, Reason: restart.LimitReached, Events: events{model.EventLeftDown}, RestartCount: 1}},
		"killed by a removal":                 {running().exit(137).withLock(model.LockBusy), outcome{Phase: phaseRunning}},
		"task deleted":                        {running().withTask(model.TaskAbsent, 0), outcome{Phase: phaseRunning}},
		"task deleted, no exit event in time": {running().withTask(model.TaskAbsent, 0).step().advance(second), outcome{Phase: phasePending, Events: events{model.EventScheduled}, RestartCount: 1}},
		"stop flag":                           {running().setStopFlag(), outcome{Phase: phaseStopRequested}},
		"stop flag rolled back":               {running().setStopFlag().withLabel(stopLabel, "false"), outcome{Phase: phaseStopRequested}},
		"stop that raced our Start":           {prepared().withTask(model.TaskRunning, ourPid).withOutcome(lifecycle.ActionCommit, nil).setStopFlag(), outcome{Phase: phaseTerminating, Action: lifecycle.ActionKill, Events: events{model.EventStarted}, RestartCount: 1}},
		"removal that failed":                 {restarted().advance(time.Minute).withLabel(errorLabel, "cannot delete running task"), outcome{Phase: phaseTerminating, Action: lifecycle.ActionSignal, RestartCount: 1}},
		"unhealthy":                           {running().withUnhealthyProbe(), outcome{Phase: phaseTerminating, Action: lifecycle.ActionSignal, Events: events{model.EventUnhealthy}}},
		"unhealthy but paused":                {running().withUnhealthyProbe().withTask(model.TaskPaused, usersPid), outcome{Phase: phaseRunning, Events: events{model.EventUnhealthy}}},
		"namespace provider restarted":        {running().withProvider(6), outcome{Phase: phaseTerminating, Action: lifecycle.ActionSignal}},
		"namespace provider down":             {running().withProvider(0), outcome{Phase: phaseRunning}},
		"restarted by a user":                 {restarted().withTask(model.TaskRunning, 30), outcome{Phase: phaseRunning, Events: events{model.EventUserStart}}},
		"invalid policy":                      {running().withLabel(policyLabel, "allways").exit(1), outcome{Phase: phaseRunning}},
		"new daemon":                          {restarted().newDaemon(), outcome{Phase: phaseRunning, RestartCount: 1}},
		"boot":                                {restarted().reboot(), uncountedStart},
	}.check(t)
}

func TestStopRequested(t *testing.T) {
	inherited := func() *fixture { return stopped().withTask(model.TaskRunning, 30).step() }
	withdrawn := func() *fixture {
		f := stopRequested()
		return f.write(f.Container.WithdrawStop(usersPid))
	}
	transitions{
		"exit":                        {stopRequested().exit(1), stoppedByUser},
		"flag is rolled back":         {stopRequested().withLabel(stopLabel, "false"), outcome{Phase: phaseStopRequested}},
		"flag that a start inherited": {inherited(), outcome{Phase: phaseStopRequested}},
		"inherited flag cleared by nerdctl start": {inherited().withLabel(stopLabel, "false"), outcome{Phase: phaseRunning}},
		"restartd start":                   {withdrawn(), outcome{Phase: phaseRunning}},
		"restartd start, then a stop":      {withdrawn().setStopFlag(), outcome{Phase: phaseStopRequested}},
		"restartd start, then a boot":      {withdrawn().reboot(), uncountedStart},
		"stale flag":                       {stopRequested().advance(15 * second), outcome{Phase: phaseRunning}},
		"second stop restarts the timeout": {stopRequested().advance(14 * second).setStopFlag().step().advance(14 * second), outcome{Phase: phaseStopRequested}},
		"boot":                             {stopRequested().reboot(), stoppedByUser},
	}.check(t)
}

func TestTerminating(t *testing.T) {
	transitions{
		"within the timeout":                    {terminating().advance(9 * second), outcome{Phase: phaseTerminating, Action: lifecycle.ActionSignal}},
		"after the timeout":                     {terminating().advance(10 * second), outcome{Phase: phaseTerminating, Action: lifecycle.ActionKill}},
		"paused":                                {terminating().withTask(model.TaskPaused, usersPid), outcome{Phase: phaseTerminating}},
		"even exit 0 is a failure":              {terminating().withLabel(policyLabel, "on-failure").exit(0), firstRestart},
		"restart for a provider is not counted": {running().withProvider(6).step().exit(143), uncountedStart},
		"user stops it too":                     {terminating().setStopFlag().step().exit(143), stoppedByUser},
	}.check(t)
}

func TestPending(t *testing.T) {
	long := func() *fixture { return running().withLabel("restartd/delay", "1m").exit(1).step() }
	db := lifecycle.Dependency{Name: "db", Peer: lifecycle.Peer{Supervised: true, Status: model.StateBackoff}}
	ready := lifecycle.Dependency{Name: "db", Peer: lifecycle.Peer{Supervised: true, ReadyPid: 5}, Task: model.Task{Status: model.TaskRunning, Pid: 5}}
	failed := func(err error) *fixture {
		return pending().withTask(model.TaskAbsent, 0).withOutcome(lifecycle.ActionPrepare, err)
	}
	transitions{
		"early":                                    {long().advance(59 * second), outcome{Phase: phasePending, RestartCount: 1}},
		"within the lead time":                     {long().advance(59*second + second/2), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, RestartCount: 1}},
		"new daemon does not count again":          {long().newDaemon(), outcome{Phase: phasePending, RestartCount: 1}},
		"new delay":                                {long().withLabel("restartd/delay", ""), firstRestart},
		"policy no":                                {long().withLabel(policyLabel, "no"), outcome{Phase: phaseDown, Reason: restart.NoPolicy, Events: events{model.EventLeftDown}}},
		"stop":                                     {long().setStopFlag(), outcome{Phase: phaseDown, Reason: restart.Stopped, Events: events{model.EventLeftDown}, RestartCount: 1}},
		"user's start":                             {long().withTask(model.TaskRunning, 30), outcome{Phase: phaseRunning, Events: events{model.EventUserStart}}},
		"user is starting it":                      {pending().withTask(model.TaskCreated, 30), outcome{Phase: phasePending, RestartCount: 1}},
		"user's Created task times out":            {pending().withTask(model.TaskCreated, 30).step().advance(time.Minute), outcome{Phase: phasePending, Action: lifecycle.ActionAbort, RestartCount: 1}},
		"user is removing it":                      {pending().withLock(model.LockBusy), outcome{Phase: phasePending, RestartCount: 1}},
		"SIGKILL, with no lock":                    {running().exit(137).withLock(model.LockUnreachable), outcome{Phase: phasePending, Events: events{model.EventScheduled}, RestartCount: 1}},
		"dependency in backoff":                    {pending().withDependency(db), outcome{Phase: phasePending, Events: events{model.EventWaiting}, RestartCount: 1}},
		"dependency times out":                     {pending().withDependency(db).step().advance(3 * time.Minute), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, RestartCount: 1}},
		"dependency removed":                       {pending().withDependency(db).step().withDependency(lifecycle.Dependency{Name: "db"}), outcome{Phase: phasePending, RestartCount: 1}},
		"dependency recreated":                     {pending().withDependency(db).step().withDependency(lifecycle.Dependency{Name: "db"}).step().withDependency(db).step().advance(time.Minute), outcome{Phase: phasePending, RestartCount: 1}},
		"dependency not recreated in time":         {pending().withDependency(db).step().withDependency(lifecycle.Dependency{Name: "db"}).step().advance(10 * second), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, RestartCount: 1}},
		"dependency is ready":                      {pending().withDependency(ready), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, RestartCount: 1}},
		"dependency down":                          {pending().withDependency(lifecycle.Dependency{Name: "db"}), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, RestartCount: 1}},
		"namespace provider down":                  {pending().withProvider(0), outcome{Phase: phasePending, Events: events{model.EventWaiting}, RestartCount: 1}},
		"Create succeeds":                          {pending().withTask(model.TaskCreated, ourPid).withOutcome(lifecycle.ActionPrepare, nil), outcome{Phase: phasePrepared, RestartCount: 1}},
		"Create fails":                             {failed(errBroken), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, Events: events{model.EventStartFailed}, RestartCount: 1}},
		"containerd unavailable":                   {failed(errdefs.ErrUnavailable), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, RestartCount: 1}},
		"Create conflicts with another client":     {failed(errdefs.ErrAlreadyExists), outcome{Phase: phasePending, RestartCount: 1}},
		"Create conflict without a task times out": {failed(errdefs.ErrAlreadyExists).step().advance(30*second).withOutcome(lifecycle.ActionPrepare, errdefs.ErrAlreadyExists), outcome{Phase: phasePending, Events: events{model.EventStartFailed}, RestartCount: 1}},
		"boot": {long().reboot(), uncountedStart},
	}.check(t)
}

func TestPrepared(t *testing.T) {
	unconfirmedStart := func() *fixture { return prepared().withOutcome(lifecycle.ActionCommit, errdefs.ErrUnavailable) }
	transitions{
		"early":                     {prepared(), outcome{Phase: phasePrepared, RestartCount: 1}},
		"delay elapsed":             {prepared().withElapsedDelay(), outcome{Phase: phasePrepared, Action: lifecycle.ActionCommit, RestartCount: 1}},
		"started":                   {prepared().withTask(model.TaskRunning, ourPid).withOutcome(lifecycle.ActionCommit, nil), outcome{Phase: phaseRunning, Events: events{model.EventStarted}, RestartCount: 1}},
		"Start fails":               {prepared().withOutcome(lifecycle.ActionCommit, errBroken), outcome{Phase: phasePending, Action: lifecycle.ActionAbort, Events: events{model.EventStartFailed}, RestartCount: 1}},
		"no response, task running": {unconfirmedStart().withTask(model.TaskRunning, ourPid), outcome{Phase: phaseRunning, Events: events{model.EventStarted}, RestartCount: 1}},
		"no response, started event is not repeated": {unconfirmedStart().withTask(model.TaskRunning, ourPid).step(), outcome{Phase: phaseRunning, RestartCount: 1}},
		"no response, task exited":                   {unconfirmedStart().exit(1), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, Events: events{model.EventStarted, model.EventScheduled}, RestartCount: 2}},
		"no response, task still Created":            {unconfirmedStart().step().advance(second), outcome{Phase: phasePending, Action: lifecycle.ActionAbort, RestartCount: 1}},
		"stop":                                       {prepared().withElapsedDelay().setStopFlag(), outcome{Phase: phaseDown, Reason: restart.Stopped, Action: lifecycle.ActionKill, Events: events{model.EventLeftDown}, RestartCount: 1}},
		"removal":                                    {prepared().withElapsedDelay().withLock(model.LockBusy), outcome{Phase: phasePrepared, RestartCount: 1}},
		"its task is killed":                         {prepared().exit(137), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, Events: events{model.EventStartFailed}, RestartCount: 1}},
		"new delay":                                  {prepared().withLabel("restartd/delay", "1m"), outcome{Phase: phasePending, Action: lifecycle.ActionAbort, Events: events{model.EventScheduled}, RestartCount: 1}},
		"invalid policy":                             {prepared().withLabel(policyLabel, "allways"), outcome{Phase: phasePending, Action: lifecycle.ActionAbort, RestartCount: 1}},
		"namespace provider restarted":               {prepared().withProvider(6), outcome{Phase: phasePending, Action: lifecycle.ActionAbort, RestartCount: 1}},
		"daemon shutdown":                            {prepared().beginDaemonShutdown(), outcome{Phase: phasePending, Action: lifecycle.ActionAbort, RestartCount: 1}},
		"daemon died":                                {prepared().newDaemon().step().advance(second), outcome{Phase: phasePending, Action: lifecycle.ActionAbort, RestartCount: 1}},
	}.check(t)
}

func TestDown(t *testing.T) {
	gaveUp := func() *fixture { return restarted().withLabel(policyLabel, "on-failure:1").exit(1).step() }
	transitions{
		"new policy starts nothing": {finished().withLabel(policyLabel, "always"), outcome{Phase: phaseDown, Reason: restart.Succeeded}},
		"stop":                      {finished().setStopFlag(), stoppedByUser},
		"flag is cleared":           {stopped().withLabel(stopLabel, "false"), outcome{Phase: phaseDown, Reason: restart.Stopped}},
		"user's start":              {gaveUp().withTask(model.TaskRunning, 30), outcome{Phase: phaseRunning, Events: events{model.EventUserStart}}},
		"user's run crashes under an inherited flag": {stopped().withTask(model.TaskRunning, 30).exit(1).step().advance(second).step().withLabel(stopLabel, "false"), firstRestart},
		"start that no daemon saw":                   {stopped().write(store.Patch{stopLabel: "false", statusLabel: "running"}).reboot(), uncountedStart},
		"boot, stopped":                              {stopped().reboot(), outcome{Phase: phaseDown, Reason: restart.Stopped}},
		"boot, stopped under always":                 {stopped().withLabel(policyLabel, "always").reboot(), uncountedStart},
		"boot, after a failed removal":               {stopped().withLabel(policyLabel, "always").withLabel(errorLabel, "cannot delete running task").step().reboot(), outcome{Phase: phaseDown, Reason: restart.Stopped}},
		"boot after the retry limit":                 {gaveUp().advance(second).step().reboot(), outcome{Phase: phaseDown, Reason: restart.LimitReached, RestartCount: 1}},
		"power cut just after it finished":           {finished().advance(second / 5).step().reboot(), outcome{Phase: phaseDown, Reason: restart.Succeeded}},
		"shutdown that leaves no time to write":      {finished().reboot(), uncountedStart},
		"shutdown just after":                        {finished().advance(second).beginDaemonShutdown().step().reboot(), uncountedStart},
		"shutdown later":                             {finished().advance(2 * second).beginDaemonShutdown().step().reboot(), outcome{Phase: phaseDown, Reason: restart.Succeeded}},
		"new daemon just after, and a boot":          {finished().beginDaemonShutdown().step().advance(second).newDaemon().step().reboot(), outcome{Phase: phaseDown, Reason: restart.Succeeded}},
		"orderly shutdown at once":                   {finished().beginDaemonShutdown().step().beginShutdown().reboot(), outcome{Phase: phaseDown, Reason: restart.Succeeded}},
		"shutdown causes the last allowed failure":   {gaveUp().beginDaemonShutdown().step().reboot(), uncountedStart},
	}.check(t)
}

func TestStaleStopFlag(t *testing.T) {
	staleFlag := func(d time.Duration) *fixture { return stopRequested().advance(d).step() }
	exitWithoutDaemon := func(d time.Duration, code uint32) *fixture {
		return running().setStopFlag().advance(d).exit(code).advance(time.Hour).newDaemon()
	}
	withdrawn := staleFlag(time.Minute)
	withdrawn.write(withdrawn.Container.WithdrawStop(usersPid)).step()
	transitions{
		"fresh flag, exit 0":                           {staleFlag(14 * second).exit(0), stoppedByUser},
		"fresh flag, exit 1":                           {staleFlag(14 * second).exit(1), stoppedByUser},
		"fresh flag, boot":                             {staleFlag(14 * second).reboot(), stoppedByUser},
		"stale flag, exit by SIGTERM":                  {staleFlag(time.Minute).exit(143), stoppedByUser},
		"stale flag, exit 1":                           {staleFlag(time.Minute).exit(1), firstRestart},
		"stale flag, boot":                             {staleFlag(time.Minute).reboot(), uncountedStart},
		"stale flag, shutdown":                         {staleFlag(time.Minute).exit(0).step().beginDaemonShutdown().step().reboot(), uncountedStart},
		"stale flag, new stop, shutdown":               {staleFlag(time.Minute).setStopFlag().exit(0).step().beginDaemonShutdown().step().reboot(), outcome{Phase: phaseDown, Reason: restart.Stopped}},
		"stale flag, new stop, exit 1":                 {staleFlag(time.Minute).setStopFlag().exit(1), stoppedByUser},
		"stale flag, OOM kill":                         {staleFlag(time.Minute).exit(137).step().withEvent(model.TopicTaskOOM), firstRestart},
		"stale flag, withdrawn by restartd start":      {withdrawn.exit(0), firstRestart},
		"exit 0 after the slow stop window":            {staleFlag(time.Minute).advance(10 * time.Minute).exit(0), firstRestart},
		"no daemon, fresh flag":                        {exitWithoutDaemon(14*second, 1), stoppedByUser},
		"no daemon, stale flag, exit 1":                {exitWithoutDaemon(time.Minute, 1), firstRestart},
		"no daemon, stale flag, exit 0":                {exitWithoutDaemon(time.Minute, 0), stoppedByUser},
		"no daemon, exit 0 after the slow stop window": {exitWithoutDaemon(24*time.Hour, 0), firstRestart},
	}.check(t)
}

func TestConflictingUserStartIsCompleted(t *testing.T) {
	completedStart := outcome{Phase: phasePending, Action: lifecycle.ActionPrepare, Events: events{model.EventUserStart, model.EventScheduled}}
	refused := func(f *fixture) *fixture {
		return f.withLabel(errorLabel, "task web: already exists").withTask(model.TaskAbsent, 0).withOutcome(lifecycle.ActionAbort, nil)
	}
	deleted := func(f *fixture, allocations model.AllocationStatus) *fixture {
		f.advance(time.Millisecond).withTask(model.TaskCreated, f.Task.Pid+ourPid-usersPid).withOutcome(lifecycle.ActionPrepare, nil)
		f.Outcome.Allocations, f.Outcome.DeletedAt = allocations, f.Now.Wall
		return f
	}
	vanished := func(f *fixture, allocations model.AllocationStatus) *fixture {
		return deleted(f.setStopFlag(), allocations).withLabel(errorLabel, "container not created: not found")
	}
	transitions{
		"restart":                       {refused(prepared().setStopFlag().step()), completedStart},
		"restart, observed in one step": {refused(prepared().setStopFlag()), completedStart},
		"restart that raced restartd's Start": {
			prepared().withTask(model.TaskRunning, ourPid).withOutcome(lifecycle.ActionCommit, nil).setStopFlag().step().
				exit(137).withLabel(errorLabel, "task web: already exists"),
			completedStart,
		},
		"start":                          {prepared().withLabel(errorLabel, "mkdir: file exists"), outcome{Phase: phasePending, Action: lifecycle.ActionAbort, Events: events{model.EventUserStart, model.EventScheduled}}},
		"once":                           {refused(prepared().setStopFlag()).step(), outcome{Phase: phasePending, Action: lifecycle.ActionPrepare}},
		"restart, then a stop":           {refused(prepared().setStopFlag().step()).setStopFlag(), outcome{Phase: phaseDown, Reason: restart.Stopped, RestartCount: 1}},
		"start, then a stop":             {refused(prepared()).setStopFlag(), outcome{Phase: phaseDown, Reason: restart.Stopped, Events: events{model.EventLeftDown}, RestartCount: 1}},
		"stop after the completed start": {refused(prepared().setStopFlag()).step().setStopFlag(), stoppedByUser},
		"restart, then a stop that writes back what it read": {refused(prepared().setStopFlag().step()).withDelayedEvent().step().withLabel(errorLabel, "task web: already exists"), outcome{Phase: phaseDown, Reason: restart.Stopped, RestartCount: 1}},
		"restart, then an outage":                            {refused(prepared().setStopFlag().step()).interruptEvents(), outcome{Phase: phaseDown, Reason: restart.Stopped, RestartCount: 1}},
		"error of unknown age":                               {stopped().withLabel(errorLabel, "already exists").newDaemon(), outcome{Phase: phaseDown, Reason: restart.Stopped}},
		"restart whose stop conflicts with the deletion":     {vanished(pending(), model.AllocationsHeld), outcome{Phase: phasePending, Action: lifecycle.ActionAbort, Events: events{model.EventUserStart, model.EventScheduled}}},
		"stop conflicts with the deletion":                   {vanished(pending(), model.AllocationsLost), outcome{Phase: phaseDown, Reason: restart.Stopped, Action: lifecycle.ActionKill, Events: events{model.EventLeftDown}, RestartCount: 1}},
		"conflict with unknown IP allocations":               {vanished(pending(), model.AllocationsUnknown), outcome{Phase: phaseDown, Reason: restart.Stopped, Action: lifecycle.ActionKill, Events: events{model.EventLeftDown}, RestartCount: 1}},
		"restart conflicts with the deletion, then a stop":   {vanished(pending(), model.AllocationsHeld).setStopFlag(), outcome{Phase: phaseDown, Reason: restart.Stopped, Action: lifecycle.ActionKill, Events: events{model.EventLeftDown}, RestartCount: 1}},
		"slow stop that spans a run": {
			vanished(deleted(pending(), model.AllocationsLost).step().withTask(model.TaskRunning, ourPid).step().exit(1).step(), model.AllocationsHeld),
			outcome{Phase: phaseDown, Reason: restart.Stopped, Action: lifecycle.ActionKill, Events: events{model.EventLeftDown}, RestartCount: 2},
		},
		"stop that fails after the deletion": {
			deleted(pending(), model.AllocationsHeld).setStopFlag().withLabel(errorLabel, "not found"), outcome{Phase: phaseDown, Reason: restart.Stopped, Action: lifecycle.ActionKill, Events: events{model.EventLeftDown}, RestartCount: 1},
		},
		"another error": {stopped().withLabel(errorLabel, "no such file"), outcome{Phase: phaseDown, Reason: restart.Stopped}},
	}.check(t)
}

func TestStatusLabel(t *testing.T) {
	on := func(version model.ContainerdVersion, f *fixture) *fixture {
		f.Connection.Version = version
		return f.step()
	}
	for name, test := range map[string]struct {
		fixture  *fixture
		expected store.Status
	}{
		"running": {running(), store.StatusRunning}, "backoff": {pending(), store.StatusRunning},
		"stopped": {stopped(), store.StatusRunning}, "finished": {finished(), store.StatusRunning},
		"final code":                       {running().withLabel("restartd/no-restart-codes", "7").exit(7).step(), store.StatusDown},
		"stopped, and the flag is lost":    {stopped().withLabel(stopLabel, "false").step(), store.StatusDown},
		"stopped under always, before 2.4": {on("1.7.32", stopped().withLabel(policyLabel, "always")), store.StatusDown},
		"finished, before 1.7":             {on("1.6.20", finished()), store.StatusDown},
	} {
		t.Run(name, func(t *testing.T) {
			c := store.ParseContainer(test.fixture.record, store.DefaultSettings())
			if c.Status != test.expected || c.Labels["containerd.io/restart.loguri"] != "%restartd:" {
				t.Errorf("the labels are %v, expected the status %s", c.Labels, test.expected)
			}
		})
	}
}

func TestDelayedOOMEventCorrectsExit(t *testing.T) {
	f := running().exit(137).step().advance(second).withEvent(model.TopicTaskOOM).step()
	if st := f.state; !st.Lifetime.LastExit.OOM || st.GetScheduledStart().Cause != model.CauseOOM || st.Lifetime.GetLastEntry().Cause != model.CauseOOM {
		t.Errorf("exit %+v, plan %+v, history %+v", st.Lifetime.LastExit, st.GetScheduledStart(), st.Lifetime.History)
	}
}

func TestStepDoesNotModifyArguments(t *testing.T) {
	f := running().exit(137).step().advance(second).withEvent(model.TopicTaskOOM).setStopFlag()
	f.Container = store.ParseContainer(f.record, f.Defaults)
	describe := func() string { return fmt.Sprintf("%+v %+v %+v", *f.state, f.state.Lifetime.LastExit, f.Observation) }
	before := describe()
	if after, _ := lifecycle.Step(*f.state, &f.Observation, lifecycle.DryRunManager{Container: &f.Container}); !store.Is[store.Down](after.Phase) {
		t.Errorf("the step led to %+v", after.Phase)
	}
	if diff := cmp.Diff(before, describe()); diff != "" {
		t.Error(diff)
	}
}

func TestCanKeepNetwork(t *testing.T) {
	crashes := func(n int) *fixture {
		f := pending()
		for pid := range uint32(n - 1) {
			f.withTask(model.TaskCreated, 100+pid).withOutcome(lifecycle.ActionPrepare, nil).step().withTask(model.TaskRunning, 100+pid).withOutcome(lifecycle.ActionCommit, nil).step().exit(1).step()
		}
		return f
	}
	for name, test := range map[string]struct {
		fixture  *fixture
		expected bool
	}{
		"crash": {crashes(1), true}, "second consecutive crash": {crashes(2), false}, "third consecutive crash": {crashes(3), true},
		"boot": {running().reboot().step(), false}, "unhealthy": {terminating().exit(0).step(), false},
		"failed start": {pending().withTask(model.TaskAbsent, 0).withOutcome(lifecycle.ActionPrepare, errBroken).step(), false},
	} {
		t.Run(name, func(t *testing.T) {
			if actual := test.fixture.state.CanKeepNetwork(); actual != test.expected {
				t.Errorf("%v, expected %v", actual, test.expected)
			}
		})
	}
}

func TestHealth(t *testing.T) {
	const healthy, unhealthy, unknown = model.HealthHealthy, model.HealthUnhealthy, model.HealthUnknown
	unhealthyRun := func() *fixture { return running().withHealth(unhealthy).step() }
	transitions{
		"unhealthy is only reported":       {running().withHealth(unhealthy), outcome{Phase: phaseRunning, Events: events{model.EventUnhealthy}}},
		"once":                             {unhealthyRun(), outcome{Phase: phaseRunning}},
		"not repeated by a new daemon":     {unhealthyRun().newDaemon(), outcome{Phase: phaseRunning}},
		"healthy again":                    {unhealthyRun().withHealth(healthy), outcome{Phase: phaseRunning, Events: events{model.EventHealthy}}},
		"autoheal":                         {unhealthyRun().withLabel("autoheal", "true"), outcome{Phase: phaseTerminating, Action: lifecycle.ActionSignal}},
		"autoheal overridden by a setting": {unhealthyRun().withLabel("autoheal", "true").withLabel("restartd/unhealthy", "report"), outcome{Phase: phaseRunning}},
		"ignored":                          {running().withHealth(unhealthy).withLabel("restartd/unhealthy", "ignore"), outcome{Phase: phaseRunning}},
		"check that cannot be run":         {running().withHealth(unknown).withLabel("restartd/unhealthy", "restart"), outcome{Phase: phaseRunning}},
	}.check(t)

	for name, test := range map[string]struct {
		fixture *fixture
		shown   model.Health
		ready   bool
	}{
		"not yet probed": {running().withHealth("").setStopFlag(), model.HealthStarting, false},
		"healthy":        {running().withHealth(healthy), healthy, true},
		"unhealthy":      {unhealthyRun(), unhealthy, false},
		"cannot be run":  {running().withHealth(unknown), model.HealthStarting, true},
		"next run":       {unhealthyRun().exit(1).step().withTask(model.TaskCreated, ourPid).withOutcome(lifecycle.ActionPrepare, nil), model.HealthStarting, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := test.fixture.step()
			if label := f.record.Labels["nerdctl/healthstate"]; !strings.Contains(label, `"`+string(test.shown)+`"`) || (f.result.Peer.ReadyPid != 0) != test.ready {
				t.Errorf("nerdctl is shown %s, and the peer is %+v", label, f.result.Peer)
			}
		})
	}
}

func TestDependencyConditions(t *testing.T) {
	alive, failed := model.Task{Status: model.TaskRunning, Pid: 5}, model.Task{Status: model.TaskStopped, ExitCode: 1}
	starting := lifecycle.Peer{Supervised: true, Status: model.StateRunning}
	job := lifecycle.Peer{Finished: true}
	for name, test := range map[string]struct {
		lifecycle.Dependency
		expected string
	}{
		"not yet healthy":                         {lifecycle.Dependency{Condition: store.ConditionHealthy, Peer: starting, Task: alive}, "waits"},
		"started is enough":                       {lifecycle.Dependency{Condition: store.ConditionStarted, Peer: starting, Task: alive}, "starts"},
		"job still runs":                          {lifecycle.Dependency{Condition: store.ConditionCompleted, Peer: job, Task: alive}, "waits"},
		"job has failed":                          {lifecycle.Dependency{Condition: store.ConditionCompleted, Peer: job, Task: failed}, "starts with a warning"},
		"job from before the boot":                {lifecycle.Dependency{Condition: store.ConditionCompleted, Peer: job}, "starts"},
		"finished job with the condition healthy": {lifecycle.Dependency{Condition: store.ConditionHealthy, Peer: job}, "starts with a warning"},
		"its shim is frozen":                      {lifecycle.Dependency{Peer: job, Unreadable: true}, "waits"},
	} {
		t.Run(name, func(t *testing.T) {
			test.Name = "db"
			f, actual := pending().withDependency(test.Dependency).step(), "starts"
			if f.result.Action != lifecycle.ActionPrepare {
				actual = "waits"
			} else if f.result.Events[0].Kind == model.EventProblem {
				actual = "starts with a warning"
			}
			if actual != test.expected {
				t.Errorf("result %q, expected %q", actual, test.expected)
			}
		})
	}
}

func TestHandBackLeavesPendingRestartUncounted(t *testing.T) {
	for name, test := range map[string]struct {
		fixture       *fixture
		expectedCount int
	}{
		"restart pending":   {pending(), 0},
		"restart completed": {restarted(), 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := test.fixture
			f.Container = store.ParseContainer(f.record, f.Defaults)
			assessment := lifecycle.Assess(*f.state, f.Observation)
			f.write(assessment.BuildHandBackPatch())
			if actual := store.ParseContainer(f.record, f.Defaults).Count; actual != test.expectedCount {
				t.Errorf("count label = %d, expected %d", actual, test.expectedCount)
			}
		})
	}
}
