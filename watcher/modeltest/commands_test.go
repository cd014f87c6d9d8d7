package modeltest

import (
	"maps"
	"strings"
	"syscall"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// The commands reproduce the API calls of nerdctl and ctr, with latency between the calls.

const (
	policyLabel   = "containerd.io/restart.policy"
	statusLabel   = "containerd.io/restart.status"
	stopLabel     = "containerd.io/restart.explicitly-stopped"
	countLabel    = "containerd.io/restart.count"
	logURILabel   = "containerd.io/restart.loguri"
	errorLabel    = "nerdctl/error"
	stateLabel    = "restartd/state"
	trustedLogURI = "file:///var/log/trusted"
	imageLogURI   = "binary:///from/the/image"
	healthCheck   = `{"Test":["CMD","check"],"Interval":1000000000,"Retries":2}`
)

// role is the configuration shared by all containers that are created under one name.
type role struct {
	name         string
	usesCtr      bool
	isKubernetes bool
	// alwaysUnhealthy fails every health check. No label requests a restart for that.
	alwaysUnhealthy bool
	labels          map[string]string
	// networkProvider and dependency are names of other roles.
	networkProvider, dependency string
}

var roles = []role{
	{name: "db", labels: map[string]string{"nerdctl/healthcheck": healthCheck, "restartd/unhealthy": "restart"}},
	{name: "app", dependency: "db", labels: map[string]string{"restartd/after": "db", "restartd/no-restart-codes": "78"}},
	{name: "side", networkProvider: "db"},
	{name: "job", alwaysUnhealthy: true, labels: map[string]string{
		"restartd/jitter": "0.5", "restartd/factor": "invalid", "nerdctl/healthcheck": `{"Test":["CMD","check"],"Interval":15000000000,"Retries":1}`,
	}},
	{name: "bare", usesCtr: true, labels: map[string]string{
		"nerdctl/log-uri": imageLogURI, logURILabel: imageLogURI, "nerdctl/pid-container": "db",
		stateLabel: `{"v":1,"created":1,"boot":"x","phase":"running","logURI":"` + imageLogURI + `"}`,
	}},
	{name: "pod", isKubernetes: true, labels: map[string]string{"io.cri-containerd.kind": "container"}},
}

func (w *simulation) getContainerByName(name string) *containerModel {
	return w.getContainer(model.ContainerKey{Namespace: "default", ID: name})
}

// canRunCommand reports whether s exists and containerd can accept writes.
func (w *simulation) canRunCommand(s *containerModel) bool {
	return s.exists && w.IsUp() && !w.diskFull
}

func (w *simulation) sleepBriefly() { w.sleep(w.randomizeDuration(2 * ms)) }

// writeLabels applies patch writeDelay after reading the record. ctr writes single keys; nerdctl writes back the whole record.
func (w *simulation) writeLabels(s *containerModel, patch store.Patch, writeDelay time.Duration) {
	read, _ := w.Record(s.key)
	before := w.takeSnapshot(s)
	w.sleep(writeDelay)
	// After a boot, any write under a stop flag that restartd has yet to clear is indistinguishable from a new stop.
	if before.hasStopFlag && s.expected == stateRunning && s.unobserved.boot && !s.unobserved.start {
		s.markIndeterminate(reasonWriteAfterBoot)
	}
	// A second nerdctl stop rewrites identical labels. Until restartd has cleared the flag after a start conflict,
	// any other no-op write therefore produces the same record and event as a stop.
	if before.hasStopFlag && s.expected == stateRunning && time.Since(s.startConflictAt) < prepareTime && maps.Equal(patch.ApplyTo(read.Labels), read.Labels) {
		s.markIndeterminate(reasonNoOpWrite)
	}
	if s.usesCtr {
		_ = w.Patch(s.key, patch) // The container exists: only the script removes containers.
		s.changedAt = time.Now()
		return
	}
	overwritten := w.takeSnapshot(s)
	maps.Copy(read.Labels, patch)
	_ = w.Replace(s.key, read.Labels)
	w.recordRollback(s, overwritten, before)
}

func (w *simulation) createContainer(s *containerModel, policy string) bool {
	if s.exists || !w.IsUp() || w.diskFull || w.Task(s.key).Status != model.TaskAbsent {
		return false
	}
	*s = containerModel{role: s.role, key: s.key, exists: true, policy: policy, expected: stateNeverStarted}
	labels := map[string]string{policyLabel: s.policy}
	maps.Copy(labels, s.labels)
	var annotations map[string]string
	var joined model.NamespacePIDs
	if !s.usesCtr {
		labels[logURILabel] = trustedLogURI
		annotations = map[string]string{"nerdctl/state-dir": "/state/" + s.name, "nerdctl/log-uri": trustedLogURI, "nerdctl/host-config": "{}"}
	}
	if s.networkProvider != "" {
		annotations["nerdctl/networks"] = `["container:` + s.networkProvider + `"]`
		joined = model.NamespacePIDs{model.NetworkNamespace: 9999}
	}
	w.Add(s.key, labels, annotations, joined)
	w.sleepBriefly()
	return true
}

func (w *simulation) runContainer(s *containerModel, policy string) {
	if w.createContainer(s, policy) {
		w.startContainer(s)
	}
}

func (w *simulation) startContainer(s *containerModel) {
	providerPIDs := model.NamespacePIDs{}
	if s.networkProvider != "" {
		provider := w.Task(w.getContainerByName(s.networkProvider).key)
		providerPIDs[model.NetworkNamespace] = provider.Pid
		if w.canRunCommand(s) && !provider.IsAlive() {
			w.writeLabels(s, store.Patch{errorLabel: "target container is not running"}, w.randomizeDuration(2*ms))
			return
		}
	}
	if !w.canRunCommand(s) || w.Task(s.key).IsAlive() {
		return
	}
	if w.Task(s.key).Status == model.TaskStopped {
		s.recordTaskDeletion()
		_ = w.Delete(s.key) // The task exists and is stopped.
	}
	w.sleepBriefly()
	if w.BeginCreate(s.key, providerPIDs) != nil {
		w.reportStartConflict(s)
		return
	}
	s.externalCreateAt = time.Now()
	defer func() { s.externalCreateAt = time.Time{} }()
	pendingCreate := w.GetPendingCreate(s.key)
	w.sleep(w.randomizeDuration(40 * ms))
	if w.GetPendingCreate(s.key) != pendingCreate {
		return
	}
	pid := w.EndCreate(s.key, trustedLogURI)
	w.sleep(w.randomizeDuration(5 * ms))
	if w.Task(s.key).Pid != pid || w.Start(s.key) != nil {
		return
	}
	s.recordUserStart()
	w.addTrace("  user: task started")
	if s.usesCtr {
		s.logURILost = false
		w.recordLeftoverFlag(s)
		return
	}
	w.writeLabels(s, store.Patch{statusLabel: "running"}, w.randomizeDuration(3*ms))
	w.writeLabels(s, store.Patch{stopLabel: "false"}, w.randomizeDuration(3*ms))
}

// reportStartConflict writes the error label of a nerdctl start that found an existing task. The stop flag is unchanged.
func (w *simulation) reportStartConflict(s *containerModel) {
	if s.usesCtr {
		return
	}
	message := "task " + s.name + ": already exists"
	if w.Task(s.key) == model.IncompleteTask {
		message = "mkdir /run/containerd/io.containerd.runtime.v2.task/default/" + s.name + ": file exists"
	}
	record, _ := w.Record(s.key)
	w.writeLabels(s, store.Patch{errorLabel: message}, w.randomizeDuration(2*ms))
	w.addTrace("  user: start conflicted with an existing task")
	// If the label already held this error, the write is a no-op, like that of a second stop.
	w.recordStartConflict(s)
	if strings.HasSuffix(record.Labels[errorLabel], "exists") {
		s.markIndeterminate(reasonRepeatedConflict)
	}
}

func (w *simulation) restartContainer(s *containerModel, parameters stopParameters) {
	w.stopContainer(s, parameters)
	w.startContainer(s)
}

// runDuringCrashLoop returns an action that runs command at a random time in a crash loop.
func runDuringCrashLoop(command func(*simulation, *containerModel, stopParameters)) func(*simulation, *containerModel, crashLoopParameters) {
	return func(w *simulation, s *containerModel, parameters crashLoopParameters) {
		w.runCrashLoop(s, parameters.CrashCount)
		w.sleep(w.randomizeDuration(100 * ms << (parameters.CrashCount - 1)))
		command(w, s, parameters.Stop)
	}
}

// runWhenPrepared returns an action that runs command while the next task is Created, or after waitForTask times out.
func runWhenPrepared(command func(*simulation, *containerModel, stopParameters)) func(*simulation, *containerModel, crashLoopParameters) {
	return func(w *simulation, s *containerModel, parameters crashLoopParameters) {
		w.runCrashLoop(s, parameters.CrashCount)
		w.waitForTask(s, model.TaskCreated)
		w.sleep(w.randomizeDuration(20 * ms))
		command(w, s, parameters.Stop)
	}
}

func (w *simulation) waitForTask(s *containerModel, status model.TaskStatus) {
	for waited := 0; waited < 60 && w.Task(s.key).Status != status; waited++ {
		w.sleep(w.randomizeDuration(20 * ms))
	}
}

func (w *simulation) stopContainer(s *containerModel, parameters stopParameters) {
	if !w.canRunCommand(s) {
		return
	}
	w.sleep(w.randomizeDuration(10 * ms))
	// If restartd is clearing a leftover flag, the update event is the only evidence of this stop.
	mayBeErased := s.flag.predatesRun && w.eventFaults
	w.writeLabels(s, store.Patch{stopLabel: "true"}, w.randomizeDuration(2*ms))
	s.recordUserStop()
	if mayBeErased {
		s.markIndeterminate(reasonStopEventLost)
	}
	w.addTrace("  user: stop flag set")
	w.sleepBriefly()
	if w.Task(s.key).IsAlive() {
		// The exit code after SIGTERM depends on the program.
		w.sleep(w.randomizeDuration(parameters.DrainTime))
		w.Exit(s.key, parameters.ExitCode)
	}
}

// sendReloadSignal simulates kill -s HUP, which does not terminate the task. nerdctl sets the stop flag for it; ctr does not.
func (w *simulation) sendReloadSignal(s *containerModel) {
	if !w.canRunCommand(s) || s.usesCtr {
		return
	}
	w.sleep(w.randomizeDuration(10 * ms))
	w.writeLabels(s, store.Patch{stopLabel: "true"}, w.randomizeDuration(2*ms))
	w.addTrace("  user: stop flag set by kill -s HUP")
	if w.Task(s.key).IsAlive() {
		w.recordReloadSignal(s)
		_ = w.Move(s.key, model.TaskPaused, model.TaskRunning) // The task may not be paused.
		return
	}
	s.recordUserStop()
	w.writeLabels(s, store.Patch{errorLabel: "cannot kill container " + s.name + ": container is not running"}, w.randomizeDuration(2*ms))
}

func (w *simulation) removeContainer(s *containerModel) {
	if !w.canRunCommand(s) {
		return
	}
	stateDir := "/state/" + s.name
	for !w.TryLock(stateDir) {
		w.sleepBriefly()
	}
	defer w.UnlockDir(stateDir)
	if alive := w.Task(s.key).IsAlive(); alive || !s.usesCtr && !w.NoLocks {
		s.recordUserStop()
	}
	if w.Task(s.key).IsAlive() {
		_ = w.Signal(s.key, syscall.SIGKILL) // The task is alive.
		w.sleepBriefly()
	}
	if !w.Task(s.key).IsAlive() {
		w.recordExternalTermination(s)
		_ = w.Delete(s.key) // The task may be absent.
		s.makeStartEventsOptional()
	}
	w.sleep(w.randomizeDuration(300 * ms))
	if w.Task(s.key).Status != model.TaskAbsent {
		if !s.usesCtr && !w.NoLocks && time.Since(s.pluginActedAt) > time.Second {
			w.reportViolation(s, "a task was created while nerdctl rm held its lock")
		}
		// This race is possible without the lock. ctr then prints an error, and nerdctl writes the error label.
		s.markIndeterminate(reasonRemovalConflict)
		s.removalFailed = !s.usesCtr
		if s.removalFailed {
			w.writeLabels(s, store.Patch{errorLabel: "cannot delete running task: failed precondition"}, ms)
		}
		return
	}
	w.Remove(s.key)
	s.exists = false
}

func (w *simulation) updatePolicy(s *containerModel, policy string) {
	if w.canRunCommand(s) {
		w.writeLabels(s, store.Patch{policyLabel: policy}, w.randomizeDuration(2*ms))
		s.recordPolicyUpdate(policy, w.Task(s.key).IsAlive())
	}
}

func (w *simulation) togglePause(s *containerModel) {
	if w.canRunCommand(s) && w.Move(s.key, model.TaskRunning, model.TaskPaused) != nil {
		_ = w.Move(s.key, model.TaskPaused, model.TaskRunning) // The task may be neither running nor paused.
	}
}

// rollBackLabels simulates a slow read-modify-write of the whole record, concurrent with the handling of an exit.
func (w *simulation) rollBackLabels(s *containerModel, exitCode uint32) {
	if w.canRunCommand(s) {
		w.exitTask(s, exitCode)
		w.writeLabels(s, nil, w.randomizeDuration(100*ms))
	}
}

func (w *simulation) exitTask(s *containerModel, exitCode uint32) {
	if w.Task(s.key).Status == model.TaskRunning {
		w.Exit(s.key, exitCode)
	}
}

// injectOOMKill simulates the OOM killer. Its event is separate from the exit event.
func (w *simulation) injectOOMKill(s *containerModel, eventOrder oomEventOrder) {
	task := w.Task(s.key)
	if task.Status != model.TaskRunning {
		return
	}
	if eventOrder == oomEarly {
		w.ReportOOM(s.key)
		w.sleepBriefly()
	}
	if !w.Task(s.key).IsSame(task) {
		return
	}
	s.oom = eventOrder
	resemblesStop := !s.flag.firstSetAt.IsZero()
	w.Exit(s.key, 137)
	if resemblesStop {
		s.classifiedByOOMEventAt = time.Now()
	}
	s.oom = noOOM
	if eventOrder == oomLate {
		w.sleep(w.randomizeDuration(100 * ms))
		w.ReportOOM(s.key)
		if resemblesStop {
			s.classifiedByOOMEventAt = time.Now()
		}
	}
}

func (w *simulation) runCrashLoop(s *containerModel, crashCount int) {
	for range crashCount {
		w.waitForTask(s, model.TaskRunning)
		w.exitTask(s, 1)
	}
}

func (w *simulation) makeUnhealthy() {
	if db := w.getContainerByName("db"); w.Task(db.key).IsAlive() {
		db.isUnhealthy = true
	}
}

func (w *simulation) killShim(s *containerModel) {
	if w.IsUp() && w.Task(s.key).Status != model.TaskCreated {
		w.KillShim(s.key)
		s.recordTaskDeletion()
	}
}

func (w *simulation) toggleCreateFailure(s *containerModel) { s.createFails = !s.createFails }
