package watcher

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/sirupsen/logrus"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// maxListFailures is the number of consecutive failures after which a namespace no longer fails the whole resync.
const maxListFailures = 3

// containerVersion changes whenever the container's record or its task does.
type containerVersion struct {
	updatedAt int64
	status    model.TaskStatus
	pid       uint32
}

func getContainerVersion(updatedAt time.Time, task model.Task) containerVersion {
	return containerVersion{updatedAt: updatedAt.UnixNano(), status: task.Status, pid: task.Pid}
}

// resyncRun holds the data of one resync.
type resyncRun struct {
	// isInitial is set for the first resync of a connection, which enqueues every container.
	isInitial bool
	// scan is nil unless this resync is also the periodic scan.
	scan                          *periodicScan
	namespaces                    []string
	supervisedCount, skippedCount int
	// unlisted holds the registered containers that have not been listed yet.
	unlisted map[model.ContainerKey]bool
	// saved has one channel per container of an initial resync, which is closed once its state is saved.
	saved []chan struct{}
}

// resyncPeriodically serves one connection, until streamCtx ends or a resync fails. Workers get ctx.
func (w *Watcher) resyncPeriodically(ctx, streamCtx context.Context) error {
	initial := &resyncRun{isInitial: true}
	if err := w.resync(ctx, initial); err != nil {
		return err
	}
	w.becomeReady(streamCtx, initial)
	for interval := containerd.SubscriptionDelay; ; interval = w.config.Resync {
		w.config.OnSync(w.config.Now().Wall)
		if !clock.Sleep(streamCtx, w.limitToNextScan(interval)) {
			return context.Cause(streamCtx)
		}
		run := &resyncRun{scan: w.beginScanIfDue()}
		if err := w.resync(ctx, run); err != nil {
			return err
		}
		if run.scan != nil {
			w.endScanInBackground(streamCtx, run.scan)
		}
	}
}

func (w *Watcher) becomeReady(streamCtx context.Context, initial *resyncRun) {
	for _, saved := range initial.saved {
		select {
		case <-saved:
		case <-streamCtx.Done():
		}
	}
	w.shims.stop()
	w.config.Log.WithFields(logrus.Fields{
		"namespaces": strings.Join(initial.namespaces, ","),
		"supervised": initial.supervisedCount,
		"skipped":    initial.skippedCount,
		"containerd": string(w.getConnection().Version),
	}).Info("supervising")
	w.isOutageLogged = false
	w.isReady.Store(true)
}

// resync lists all containers, and enqueues each that has changed without an event.
func (w *Watcher) resync(ctx context.Context, run *resyncRun) error {
	stopWatchdog := w.startWatchdog(resyncWatchdogTimeout)
	defer stopWatchdog()
	if err := w.listNamespaces(ctx, run); err != nil {
		return fmt.Errorf("list namespaces: %w", err)
	}
	run.unlisted = w.peers.listKeys()
	for _, namespace := range run.namespaces {
		if err := w.resyncNamespace(ctx, run, namespace); err != nil {
			return fmt.Errorf("list the containers of %s: %w", namespace, err)
		}
	}
	for key := range w.peers.listKeys() {
		if run.unlisted[key] || w.graph.IsJob(key) {
			w.enqueue(ctx, key)
		}
	}
	w.peers.wakeAllDependents() // A watched container may have no worker that would detect its change.
	if w.firstResyncAt.IsZero() {
		w.firstResyncAt = w.config.Now().Wall
		close(w.firstResyncDone)
	}
	return nil
}

func (w *Watcher) listNamespaces(ctx context.Context, run *resyncRun) error {
	namespaces, err := w.runner.ListNamespaces(ctx)
	if err != nil {
		return err
	}
	selected := w.config.Namespace
	if run.isInitial && selected != "" && !slices.Contains(namespaces, selected) {
		w.config.Log.WithFields(logrus.Fields{"namespace": selected, "existing": strings.Join(namespaces, ",")}).
			Warn("the namespace does not exist, so nothing is supervised until it does")
	}
	run.namespaces = slices.DeleteFunc(namespaces, func(namespace string) bool { return !store.IsNamespaceSelected(namespace, selected) })
	return nil
}

func (w *Watcher) resyncNamespace(ctx context.Context, run *resyncRun, namespace string) error {
	var tasks map[string]model.Task
	if !run.isInitial && namespace != store.KubernetesNamespace { // There, ListTasks would call the shim of every pod.
		tasks, _ = w.runner.ListTasks(ctx, namespace) // After an error each task seems absent, so its worker reads it.
	}
	err := w.runner.ListContainers(ctx, namespace, func(record containerd.Container) {
		w.resyncContainer(ctx, run, &record, tasks[record.ID])
	})
	if err == nil {
		delete(w.listFailureCounts, namespace)
		return nil
	}
	if ctx.Err() != nil || errdefs.IsUnavailable(err) {
		return err
	}
	w.listFailureCounts[namespace]++
	if w.listFailureCounts[namespace] < maxListFailures {
		return err
	}
	if w.listFailureCounts[namespace] == maxListFailures {
		w.config.Log.WithField("namespace", namespace).WithError(err).Error("cannot list a namespace; its containers may not be supervised")
	}
	return nil
}

func (w *Watcher) resyncContainer(ctx context.Context, run *resyncRun, record *containerd.Container, task model.Task) {
	key := record.GetKey()
	container := store.ParseContainer(record.ContainerRecord, w.config.Defaults)
	delete(run.unlisted, key)
	w.peers.registerContainer(&container)
	if container.IsSupervised() {
		run.supervisedCount++
	} else {
		run.skippedCount++
	}
	if run.scan != nil && container.IsSupervised() {
		w.scanContainer(ctx, run.scan, record, task)
	}

	shared, hasWorker := w.getSharedState(key)
	if !hasWorker && !container.IsSupervised() && !needsHandBack(&container) {
		return
	}
	if run.isInitial {
		saved := make(chan struct{})
		run.saved = append(run.saved, saved)
		w.enqueueWithCallback(ctx, key, func() { close(saved) })
		return
	}
	if shared.reconciledVersion != getContainerVersion(container.UpdatedAt, task) {
		w.enqueue(ctx, key)
	}
}
