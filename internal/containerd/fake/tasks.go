package fake

import (
	"maps"
	"syscall"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/model"
)

// Task returns a container's task, even if the container is gone.
func (s *Server) Task(key model.ContainerKey) model.Task {
	if task := s.tasks[key]; task != nil {
		return *task
	}
	if s.pendingCreates[key] != 0 {
		return model.IncompleteTask
	}
	return model.Task{}
}

// lookupTask returns ErrNotFound if the task or its container is absent, as containerd's API does.
func (s *Server) lookupTask(key model.ContainerKey) (*model.Task, error) {
	if s.records[key] == nil || s.tasks[key] == nil {
		return nil, errdefs.ErrNotFound
	}
	return s.tasks[key], nil
}

// BeginCreate reserves the task. Until EndCreate, Task returns model.IncompleteTask.
func (s *Server) BeginCreate(key model.ContainerKey, providerPIDs model.NamespacePIDs) error {
	record := s.records[key]
	switch {
	case record == nil:
		return errdefs.ErrNotFound
	case s.tasks[key] != nil || s.pendingCreates[key] != 0:
		return errdefs.ErrAlreadyExists
	}
	if !record.JoinsNamespacesOf(providerPIDs) {
		record.JoinedPIDs = maps.Clone(providerPIDs)
		record.UpdatedAt = s.Wall()
		s.publish(key, model.ContainerdEvent{})
	}
	s.lastCreateID++
	s.pendingCreates[key] = s.lastCreateID
	return nil
}

// GetPendingCreate returns the unique ID of the container's incomplete task, or 0 if there is none.
func (s *Server) GetPendingCreate(key model.ContainerKey) int { return s.pendingCreates[key] }

// EndCreate completes the task and returns its pid. It does not check that the container still exists.
func (s *Server) EndCreate(key model.ContainerKey, stdout string) uint32 {
	delete(s.pendingCreates, key)
	s.lastPid++
	s.tasks[key] = &model.Task{Status: model.TaskCreated, Pid: s.lastPid, Stdout: stdout}
	s.publish(key, model.ContainerdEvent{})
	return s.lastPid
}

// Start runs a Created task.
func (s *Server) Start(key model.ContainerKey) error {
	if err := s.Move(key, model.TaskCreated, model.TaskRunning); err != nil {
		return err
	}
	s.publish(key, model.ContainerdEvent{Topic: model.TopicTaskStart, Pid: s.tasks[key].Pid})
	return nil
}

// Move sets a task's status to the value to. It fails unless the current status equals from.
func (s *Server) Move(key model.ContainerKey, from, to model.TaskStatus) error {
	task, err := s.lookupTask(key)
	if err != nil {
		return err
	}
	if task.Status != from {
		return errdefs.ErrUnknown
	}
	task.Status = to
	s.publish(key, model.ContainerdEvent{})
	return nil
}

// Exit ends a task's process, if it has one.
func (s *Server) Exit(key model.ContainerKey, code uint32) {
	task := s.tasks[key]
	if task == nil || task.Status == model.TaskStopped {
		return
	}
	wasAlive := task.IsAlive()
	task.Status = model.TaskStopped
	task.ExitCode = code
	task.ExitedAt = s.Wall()
	s.publishExit(key, task.ExitCode)
	if wasAlive {
		s.OnExit(key, code)
	}
}

func (s *Server) publishExit(key model.ContainerKey, code uint32) {
	task := s.tasks[key]
	s.publish(key, model.ContainerdEvent{Topic: model.TopicTaskExit, Pid: task.Pid, ExitCode: code, Time: task.ExitedAt})
}

// ReportOOM publishes an OOM event, which may be for any process of the task.
func (s *Server) ReportOOM(key model.ContainerKey) {
	s.publish(key, model.ContainerdEvent{Topic: model.TopicTaskOOM})
}

// Signal ends a task as a program with no handler would.
func (s *Server) Signal(key model.ContainerKey, signal syscall.Signal) error {
	task, err := s.lookupTask(key)
	if err != nil || task.Status == model.TaskStopped {
		return errdefs.ErrNotFound
	}
	s.Exit(key, 128+uint32(signal))
	return nil
}

// Delete removes a task that is not alive.
func (s *Server) Delete(key model.ContainerKey) error {
	if s.records[key] != nil {
		delete(s.pendingCreates, key)
	}
	task, err := s.lookupTask(key)
	if err != nil {
		return err
	}
	if task.IsAlive() {
		return errdefs.ErrFailedPrecondition
	}
	s.killAndDeleteTask(key)
	return nil
}

// KillShim ends a task and drops it, as containerd does when its shim dies.
func (s *Server) KillShim(key model.ContainerKey) {
	delete(s.pendingCreates, key)
	if s.tasks[key] != nil {
		s.killAndDeleteTask(key)
	}
}

func (s *Server) killAndDeleteTask(key model.ContainerKey) {
	s.Exit(key, 128+uint32(syscall.SIGKILL))
	s.publishExit(key, s.tasks[key].ExitCode)
	delete(s.tasks, key)
}
