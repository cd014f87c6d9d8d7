package fake

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

const (
	policyLabel = "containerd.io/restart.policy"
	statusLabel = "containerd.io/restart.status"
	countLabel  = "containerd.io/restart.count"
	logURILabel = "containerd.io/restart.loguri"
)

// PluginRestart is a decision of containerd's restart plugin, as of version 2.4. The plugin applies it
// later without checking the labels again, so no label write can cancel it.
type PluginRestart struct {
	model.ContainerKey
	LogURI string

	server *Server
	record *containerd.Container
	epoch  int
	count  int
}

// RestartStep is one call of a PluginRestart.
type RestartStep string

// The steps, in their order.
const (
	ReadLabels RestartStep = "reads the labels of"
	WriteCount RestartStep = "writes the count of"
	KillTask   RestartStep = "kills"
	DeleteTask RestartStep = "deletes the task of"
	BeginTask  RestartStep = "begins a task for"
	FinishTask RestartStep = "has made a task for"
	StartTask  RestartStep = "starts"
)

// Poll returns the restarts that containerd's restart plugin would decide on now, sorted by ID. It applies none.
func (s *Server) Poll() (restarts []PluginRestart) {
	if s.isDown {
		return nil
	}
	for key, record := range s.records {
		task := s.Task(key)
		if task.IsAlive() || !shouldPluginRestart(record.Labels, task.ExitCode) {
			continue
		}
		count, _ := strconv.Atoi(record.Labels[countLabel])
		restarts = append(restarts, PluginRestart{
			ContainerKey: key,
			LogURI:       record.Labels[logURILabel],
			server:       s,
			record:       record,
			epoch:        s.epoch,
			count:        count + 1,
		})
	}
	slices.SortFunc(restarts, func(a, b PluginRestart) int { return cmp.Compare(a.ID, b.ID) })
	return restarts
}

func shouldPluginRestart(labels map[string]string, exitCode uint32) bool {
	if labels[statusLabel] != "running" || store.HasStopFlag(labels) {
		return false
	}
	mode, limitText, _ := strings.Cut(labels[policyLabel], ":")
	limit, _ := strconv.Atoi(limitText)
	count, _ := strconv.Atoi(labels[countLabel])
	return mode == "" || mode == "always" || mode == "unless-stopped" ||
		mode == "on-failure" && exitCode != 0 && (limit == 0 || count < limit)
}

// Apply runs the steps of the restart until a required one fails. It calls beforeStep before each step, which may
// unlock the server to let time pass, and afterStep after each step that succeeds.
func (r PluginRestart) Apply(beforeStep, afterStep func(RestartStep)) {
	if _, err := url.Parse(r.LogURI); err != nil {
		return
	}
	server := r.server
	key := r.ContainerKey
	runStep := func(step RestartStep, action func() bool) bool {
		beforeStep(step)
		if server.epoch != r.epoch || server.records[key] != r.record {
			return false
		}
		if !action() {
			return false
		}
		afterStep(step)
		return true
	}

	var labels map[string]string
	readLabels := func() bool {
		labels = maps.Clone(r.record.Labels)
		labels[countLabel] = strconv.Itoa(r.count)
		return true
	}
	if !runStep(ReadLabels, readLabels) {
		return
	}
	if !runStep(WriteCount, func() bool { return server.Replace(key, labels) == nil }) {
		return
	}
	if server.tasks[key] != nil { // This may be a newer task than the one that Poll saw.
		runStep(KillTask, func() bool { return server.Signal(key, syscall.SIGKILL) == nil })
		runStep(DeleteTask, func() bool { return server.tasks[key] != nil && server.Delete(key) == nil })
	}
	beginCreate := func() bool {
		return server.areAllAlive(r.record.JoinedPIDs) && server.BeginCreate(key, r.record.JoinedPIDs) == nil
	}
	if !runStep(BeginTask, beginCreate) {
		return
	}
	createID := server.GetPendingCreate(key)
	endCreate := func() bool {
		return server.GetPendingCreate(key) == createID && server.EndCreate(key, r.LogURI) != 0
	}
	if !runStep(FinishTask, endCreate) {
		return
	}
	runStep(StartTask, func() bool { return server.Start(key) == nil })
}

// areAllAlive reports whether runc would find the namespaces of these processes.
func (s *Server) areAllAlive(pids model.NamespacePIDs) bool {
	tasks := slices.Collect(maps.Values(s.tasks))
	for _, pid := range pids {
		if !slices.ContainsFunc(tasks, func(task *model.Task) bool { return task.Pid == pid && task.IsAlive() }) {
			return false
		}
	}
	return true
}
