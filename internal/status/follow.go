package status

import (
	"context"
	"slices"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// HistoryRemoved is the last entry of a timeline. No label can hold it, so only a HistoryFollower emits it.
const HistoryRemoved store.HistoryEvent = "removed"

// maxEmittedEntries exceeds the capacity of the history label, so that a rollback of that label repeats no entry.
const maxEmittedEntries = 64

// BuildSuccessorFilter returns a filter that accepts items, and any container that is later created to replace one.
func (s Selection) BuildSuccessorFilter(items []*Item) func(*store.Container) bool {
	type identity struct{ namespace, name string }
	getIdentity := func(container *store.Container) identity {
		if len(s.Names) == 0 {
			return identity{container.Namespace, container.Project}
		}
		return identity{container.Namespace, container.Name}
	}
	isSelected := map[identity]bool{}
	for _, item := range items {
		isSelected[getIdentity(&item.Container)] = true
	}
	return func(container *store.Container) bool { return isSelected[getIdentity(container)] }
}

type entryHandler = func(*store.Container, store.HistoryEntry) error

// HistoryFollower emits the new history entries of containers. It reads a container after each write to it.
type HistoryFollower struct {
	Containerd containerd.API
	// Namespace and Filter select the containers, if they are set.
	Namespace string
	Filter    func(*store.Container) bool

	// OnEntry gets each new entry, and gets an entry again if it is amended.
	OnEntry entryHandler
	// OnConnect is called after each connection, and OnDisconnect when that breaks.
	OnConnect    func(containerCount int)
	OnDisconnect func(error)

	followed map[model.ContainerKey]*followedContainer
}

type followedContainer struct {
	name    string
	emitted []store.HistoryEntry
}

// Run follows until ctx ends. After an outage of containerd, it emits the entries that it has missed.
func (f *HistoryFollower) Run(ctx context.Context) error {
	f.followed = map[model.ContainerKey]*followedContainer{}
	if err := f.resync(ctx, func(*store.Container, store.HistoryEntry) error { return nil }); err != nil {
		return err
	}
	changedKeys := make(chan model.ContainerKey)
	subscription := containerd.Subscription{
		API: f.Containerd,
		OnConnect: func(model.ContainerdVersion) error {
			f.OnConnect(len(f.followed))
			return nil
		},
		OnEvent: func(streamCtx context.Context, event model.ContainerdEvent) {
			if event.Pid != 0 || !store.IsNamespaceSelected(event.Namespace, f.Namespace) {
				return
			}
			select {
			case changedKeys <- event.ContainerKey:
			case <-streamCtx.Done():
			}
		},
		Serve:        func(streamCtx context.Context) error { return f.serveConnection(ctx, streamCtx, changedKeys) },
		OnDisconnect: func(err error, wasConnected bool) error { return f.handleDisconnect(ctx, err, wasConnected) },
	}
	return subscription.Run(ctx)
}

func (f *HistoryFollower) serveConnection(ctx, streamCtx context.Context, changedKeys <-chan model.ContainerKey) error {
	subscribed := time.After(containerd.SubscriptionDelay)
	for {
		var err error
		select {
		case key := <-changedKeys:
			err = f.readContainer(ctx, key)
		case <-subscribed:
			err = f.resync(ctx, f.OnEntry)
		case <-streamCtx.Done():
			err = context.Cause(streamCtx)
		}
		if err != nil {
			return err
		}
	}
}

func (f *HistoryFollower) handleDisconnect(ctx context.Context, cause error, wasConnected bool) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // The cancellation has caused the error.
	}
	if !errdefs.IsUnavailable(cause) {
		return cause
	}
	if wasConnected {
		f.OnDisconnect(cause)
	}
	return nil
}

func (f *HistoryFollower) resync(ctx context.Context, handle entryHandler) error {
	scan, err := NewScan(ctx, f.Containerd, "", lifecycle.NodeConfig{Defaults: store.DefaultSettings()}, f.Namespace)
	if err != nil {
		return err
	}
	if err := scan.List(ctx); err != nil {
		return err
	}
	for key := range f.followed {
		if _, exists := scan.byKey[key]; exists {
			continue
		}
		if err := f.emitRemoval(key); err != nil {
			return err
		}
	}
	for _, listed := range scan.containers {
		if err := f.emitNewEntries(listed.container, handle); err != nil {
			return err
		}
	}
	return nil
}

func (f *HistoryFollower) readContainer(ctx context.Context, key model.ContainerKey) error {
	record, err := f.Containerd.GetContainer(ctx, key)
	if errdefs.IsNotFound(err) {
		return f.emitRemoval(key)
	}
	if err != nil {
		return err
	}
	return f.emitNewEntries(new(store.ParseContainer(record.ContainerRecord, store.DefaultSettings())), f.OnEntry)
}

func (f *HistoryFollower) emitNewEntries(container *store.Container, handle entryHandler) error {
	followed := f.followed[container.GetKey()]
	if followed == nil {
		if !container.IsSupervised() || (f.Filter != nil && !f.Filter(container)) {
			return nil
		}
		followed = &followedContainer{}
		f.followed[container.GetKey()] = followed
	}
	followed.name = container.Name
	saved, _ := container.LoadState()
	for _, entry := range saved.Lifetime.History {
		if slices.Contains(followed.emitted, entry) {
			continue
		}
		firstKeptIndex := max(len(followed.emitted)+1-maxEmittedEntries, 0)
		followed.emitted = append(followed.emitted[firstKeptIndex:], entry)
		if err := handle(container, entry); err != nil {
			return err
		}
	}
	return nil
}

func (f *HistoryFollower) emitRemoval(key model.ContainerKey) error {
	followed := f.followed[key]
	if followed == nil {
		return nil
	}
	delete(f.followed, key)
	container := &store.Container{ContainerRecord: store.ContainerRecord{Namespace: key.Namespace, ID: key.ID}, Name: followed.name}
	return f.OnEntry(container, store.HistoryEntry{At: time.Now().UTC().Truncate(time.Millisecond), Event: HistoryRemoved})
}
