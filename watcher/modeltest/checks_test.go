package modeltest

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/restartd/restartd/internal/containerd/fake"
	"github.com/restartd/restartd/internal/model"
)

func (w *simulation) recordCall(call fake.Call, err error) {
	s := w.getContainer(call.ContainerKey)
	switch call.Op {
	case "SetLabels":
		s.hasUnsavedState = err != nil
		if err == nil {
			s.saveCount++
		}
		if s.networkProvider == "" || w.getContainerByName(s.networkProvider).exists { // Without its provider, each start fails and is recorded.
			w.labelWriteCount++
		}
	case "Start":
		if err == nil {
			w.startCount++
			s.unreportedStarts++
			s.startedAt = time.Now()
			// A start conflict that restartd observes only now finds the task running, so it does not reset the restart count.
			s.countKnown = s.countKnown && time.Since(s.startConflictAt) > raceWindow
			w.recordLeftoverFlag(s)
		}
	case "Create", "Delete", "Kill", "DeleteOrphan":
	default:
		return
	}
	w.addTrace(fmt.Sprintf("    %s %s: %v %s", call.Op, call.ID, err, call.Patch[stateLabel]))
}

// raceWindow is the maximum time between restartd's last read and its call. containerd has no conditional calls to close it.
const raceWindow = 25 * ms

// checkCall checks call against the guarantees in docs/behaviour.md, before it takes effect.
func (w *simulation) checkCall(call fake.Call) {
	s := w.getContainer(call.ContainerKey)
	task := w.Task(call.ContainerKey)
	if s == nil || call.Op == "Task" || call.Op == "Container" || !s.exists {
		return
	}
	record, _ := w.Record(s.key)
	justCreated := w.Wall().Sub(record.CreatedAt) < 4*raceWindow
	switch {
	case s.isKubernetes:
		w.reportViolation(s, "unexpected %s call on a Kubernetes container", call.Op)
	case s.expected == stateNeverStarted && !justCreated:
		w.reportViolation(s, "unexpected %s call on a container that was never started", call.Op)
	case call.Op == "Create" && call.LogURI != trustedLogURI && (call.LogURI != "" || s.expected != stateIndeterminate && !s.unobserved.start && s.countKnown && !s.logURILost):
		w.reportViolation(s, "task created with log URI %q, expected %q", call.LogURI, trustedLogURI)
	case call.Op == "Delete" && task.Status == model.TaskCreated && !s.externalCreateAt.IsZero() && time.Since(s.externalCreateAt) > raceWindow:
		w.reportViolation(s, "deleted a Created task that another client was starting")
	case call.Op == "Kill" && task.IsAlive():
		w.checkKill(s, task)
	case call.Op == "Start" && task.Status == model.TaskCreated:
		w.checkStart(s)
	}
}

func (w *simulation) checkKill(s *containerModel, task model.Task) {
	record, _ := w.Record(s.key)
	switch {
	case s.isUnhealthy:
		s.terminationCause = "unhealthy"
	case s.networkProvider != "" && record.JoinedPIDs[model.NetworkNamespace] != w.Task(w.getContainerByName(s.networkProvider).key).Pid:
		s.terminationCause = "provider"
	case time.Since(s.startConflictAt) < raceWindow: // restartd may be completing the stop of that nerdctl restart.
		s.terminationCause = "restart"
	case s.expected == stateRunning:
		w.reportViolation(s, "signalled a healthy task: %+v", task)
	}
}

func (w *simulation) checkStart(s *containerModel) {
	switch {
	case s.expected == stateStopped && time.Since(s.stoppedAt) > raceWindow, s.expected == stateFinished, s.expected == stateNeverStarted:
		w.reportViolation(s, "task started, expected state %q", s.expected)
	case s.expected != stateRunning:
	case time.Now().Before(s.notBefore):
		w.reportViolation(s, "task started %v before the end of its backoff delay", time.Until(s.notBefore))
	case s.dependency != "":
		dependency := w.getContainerByName(s.dependency)
		overdue := s.countKnown && dependency.exists && dependency.expected == stateRunning && !dependency.unobserved.start && dependency.policy != "no" &&
			!w.Task(dependency.key).IsAlive() && !dependency.downSince.After(s.downSince) && !dependency.stoppedAt.After(s.downSince.Add(-prepareTime))
		if overdue && time.Since(s.downSince) < afterTimeout {
			w.reportViolation(s, "task started before its dependency %s", s.dependency)
		}
	}
}

// recordExternalTermination must be called before another client terminates the task of s.
// After a Start whose reply was lost, a task that was still Created is indistinguishable from one that ran.
func (w *simulation) recordExternalTermination(s *containerModel) {
	if w.Task(s.key).Status == model.TaskCreated {
		s.optionalStartEvents++
	}
}

// checkStartedEvent checks that restartd emits one event for each Start, even if the reply was lost.
func (w *simulation) checkStartedEvent(s *containerModel) {
	switch {
	case s.unreportedStarts > 0:
		s.unreportedStarts--
	case s.optionalStartEvents > 0:
		s.optionalStartEvents--
	default:
		w.reportViolation(s, "start event without a matching Start call")
	}
}

// checkSteadyState checks s after all backoff delays and timeouts have expired.
func (w *simulation) checkSteadyState(s *containerModel) {
	task := w.Task(s.key)
	record, err := w.Record(s.key)
	// If all of its writes were rolled back, restartd cannot distinguish its own task from a first start.
	stateLost := s.expected == stateIndeterminate && s.saveCount == 0
	if (task.Status == model.TaskCreated && !stateLost && !s.isKubernetes) || (err != nil && task.Status != model.TaskAbsent) {
		w.reportViolation(s, "leaked task in steady state")
	}
	s.optionalStartEvents = 0
	if s.unreportedStarts > 0 {
		w.reportViolation(s, "%d Start calls without a start event", s.unreportedStarts)
	}
	if err != nil || s.isKubernetes {
		return
	}
	var provider model.Task
	if s.networkProvider != "" {
		provider = w.Task(w.getContainerByName(s.networkProvider).key)
		if !provider.IsAlive() {
			return // It cannot start without its namespace provider.
		}
	}
	if s.expected == stateIndeterminate {
		w.indeterminateCounts[s.indeterminateReason]++
		if task.IsAlive() {
			s.expected = stateRunning
		}
		return
	}
	w.determinateCount++
	running := task.Status == model.TaskRunning && s.policy != "no"
	switch {
	case task.IsAlive() != (s.expected == stateRunning):
		w.reportViolation(s, "task alive = %t, expected state %q", task.IsAlive(), s.expected)
	case running && !s.usesCtr && record.Labels[statusLabel] != "running":
		w.reportViolation(s, "status label = %q, expected \"running\" so that nerdctl inspect shows the restart count", record.Labels[statusLabel])
	case s.expected != stateRunning && slices.ContainsFunc(w.Poll(), func(r fake.PluginRestart) bool { return r.ContainerKey == s.key }):
		w.reportViolation(s, "labels make nerdctl report Restarting, expected state %q", s.expected)
	case running && s.isUnhealthy:
		w.reportViolation(s, "unhealthy task was not restarted")
	case running && provider.IsAlive() && record.JoinedPIDs[model.NetworkNamespace] != provider.Pid:
		w.reportViolation(s, "task is still in the previous network namespace of %s", s.networkProvider)
	case running && isPluginEnabled(record.Labels):
		w.reportViolation(s, "containerd's restart plugin is still enabled")
	case running && s.countKnown && s.networkProvider == "" && record.Labels[countLabel] != strconv.Itoa(s.restartCount):
		w.reportViolation(s, "restart count label = %q, expected %d", record.Labels[countLabel], s.restartCount)
	}
}

// isPluginEnabled reports whether containerd's restart plugin would restart a container with these labels.
func isPluginEnabled(labels map[string]string) bool {
	_, err := url.Parse(labels[logURILabel])
	return labels[statusLabel] == "running" && err == nil
}
