// Package fake is an in-memory containerd, for model-based and unit tests. The contract
// tests in package containerd check that it behaves like the real one.
//
// Server holds the state, and has the operations of other clients and of the kernel.
// Client is one daemon's connection to it.
package fake

import (
	"maps"
	"sync"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// Server is the fake containerd. Its methods must be called with it locked; those of Client lock it themselves.
type Server struct {
	sync.Mutex
	// Wall is the wall clock.
	Wall func() time.Time
	// Route returns the delay of each copy of an event: an empty result drops the event, and two delays duplicate it.
	Route func(model.ContainerdEvent) []time.Duration
	// OnExit is called at the exit of each task that had been started.
	OnExit func(key model.ContainerKey, code uint32)
	// NoLocks makes nerdctl's state directory inaccessible to clients.
	NoLocks bool

	records map[model.ContainerKey]*containerd.Container
	tasks   map[model.ContainerKey]*model.Task
	// pendingCreates holds a unique ID for each incomplete task.
	pendingCreates map[model.ContainerKey]int
	lastCreateID   int
	locks          map[string]bool
	subscribers    map[*subscriber]bool
	lastPid        uint32
	isDown         bool
	// epoch changes when containerd dies, which fails the calls in flight.
	epoch int
}

// New returns a running containerd with no containers.
func New() *Server {
	return &Server{
		Wall:           time.Now,
		Route:          func(model.ContainerdEvent) []time.Duration { return []time.Duration{0} },
		OnExit:         func(model.ContainerKey, uint32) {},
		records:        map[model.ContainerKey]*containerd.Container{},
		tasks:          map[model.ContainerKey]*model.Task{},
		pendingCreates: map[model.ContainerKey]int{},
		locks:          map[string]bool{},
		subscribers:    map[*subscriber]bool{},
	}
}

func (s *Server) publish(key model.ContainerKey, event model.ContainerdEvent) {
	event.ContainerKey = key
	if event.Time.IsZero() {
		event.Time = s.Wall()
	}
	for receiver := range s.subscribers {
		for _, delay := range s.Route(event) {
			if delay == 0 {
				receiver.push(event)
			} else {
				time.AfterFunc(delay, func() { receiver.push(event) })
			}
		}
	}
}

// Add creates a container.
func (s *Server) Add(key model.ContainerKey, labels, annotations map[string]string, joinedPIDs model.NamespacePIDs) {
	now := s.Wall()
	s.records[key] = &containerd.Container{
		ContainerRecord: store.ContainerRecord{
			Namespace:   key.Namespace,
			ID:          key.ID,
			CreatedAt:   now,
			UpdatedAt:   now,
			Labels:      maps.Clone(labels),
			Annotations: annotations,
		},
		JoinedPIDs: joinedPIDs,
	}
	s.publish(key, model.ContainerdEvent{Topic: model.TopicContainerCreate})
}

// Remove deletes a container. Like containerd, it does not check for a task.
func (s *Server) Remove(key model.ContainerKey) {
	delete(s.records, key)
	s.publish(key, model.ContainerdEvent{})
}

// Record returns a copy of a container.
func (s *Server) Record(key model.ContainerKey) (containerd.Container, error) {
	record := s.records[key]
	if record == nil {
		return containerd.Container{}, errdefs.ErrNotFound
	}
	container := *record
	container.Labels = maps.Clone(record.Labels)
	container.JoinedPIDs = maps.Clone(record.JoinedPIDs)
	return container, nil
}

// Replace writes all of a container's labels, as nerdctl does.
func (s *Server) Replace(key model.ContainerKey, labels map[string]string) error {
	record := s.records[key]
	if record == nil {
		return errdefs.ErrNotFound
	}
	labels = maps.Clone(labels)
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	for label, value := range labels {
		if len(label)+len(value) > 4096 {
			return errdefs.ErrInvalidArgument
		}
	}
	record.Labels = labels
	record.UpdatedAt = s.Wall()
	s.publish(key, containerd.NewUpdateEvent(model.ContainerdEvent{}, labels))
	return nil
}

// Patch writes some of a container's labels.
func (s *Server) Patch(key model.ContainerKey, patch store.Patch) error {
	container, err := s.Record(key)
	if err != nil {
		return err
	}
	labels := map[string]string{}
	maps.Copy(labels, container.Labels)
	maps.Copy(labels, patch)
	return s.Replace(key, labels)
}

// TryLock acquires nerdctl's removal lock, if it is free.
func (s *Server) TryLock(stateDir string) bool {
	wasFree := !s.locks[stateDir]
	s.locks[stateDir] = true
	return wasFree
}

// UnlockDir releases nerdctl's removal lock.
func (s *Server) UnlockDir(stateDir string) { delete(s.locks, stateDir) }

// IsUp reports whether containerd is running.
func (s *Server) IsUp() bool { return !s.isDown }

// Kill terminates containerd. Tasks keep running under their shims.
func (s *Server) Kill() {
	s.isDown = true
	s.epoch++
	clear(s.pendingCreates)
	for receiver := range s.subscribers {
		close(receiver.disconnected)
	}
	clear(s.subscribers)
}

// Restart starts containerd, which drops stopped tasks with their exit codes.
func (s *Server) Restart() {
	s.isDown = false
	maps.DeleteFunc(s.tasks, func(_ model.ContainerKey, task *model.Task) bool { return task.Status == model.TaskStopped })
}

// CutPower terminates containerd and every task, with no event, and resets the pid counter.
func (s *Server) CutPower() {
	s.Kill()
	clear(s.tasks)
	s.lastPid = 0
}
