// Package watcher supervises containers according to their restart policies.
//
// It is level-triggered: an event or a resync only enqueues a container. The container's worker then
// reconciles it: it observes the container, calls lifecycle.Step, saves the new state, and performs
// the resulting action. All rules are in package lifecycle.
package watcher

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/depgraph"
	"github.com/restartd/restartd/internal/health"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/internal/observe"
	"github.com/restartd/restartd/internal/task"
	"github.com/restartd/restartd/store"
)

const (
	// maxConcurrentFirstReconciles bounds the memory at startup, when every container is read and most are written.
	maxConcurrentFirstReconciles = 32
	// peerReadTimeout prevents the frozen shim of another container from delaying a worker.
	peerReadTimeout = time.Second
)

// Config configures a Watcher. Namespace, SkipsReleased, OnSupervisionStart, Diagnoses, Now and SampleJitter are optional.
type Config struct {
	lifecycle.NodeConfig
	Containerd containerd.API
	Locks      nerdctl.Locks
	Probes     health.Executor
	// Namespace limits the watcher to one namespace. It is empty for all.
	Namespace string
	// Resync is the interval between resyncs, which list all containers.
	Resync time.Duration
	// MaxStarts bounds the concurrent starts.
	MaxStarts int
	// SkipsReleased excludes the containers that restartd release has handed back.
	SkipsReleased bool

	Sink model.EventSink
	Log  logrus.FieldLogger
	// OnSupervisionStart is called for each new supervised container, before its first event. It must not block.
	OnSupervisionStart func(*store.Container)
	// OnConnectionChange is called after each connection, disconnection and failed attempt. An error ends Run.
	OnConnectionChange func(isConnected bool) error
	// OnSync is called after each resync.
	OnSync func(time.Time)
	// Diagnoses enables the periodic scan, and receives its results.
	Diagnoses DiagnosisSink

	Now          func() model.Timestamp
	SampleJitter func() float64
}

// Watcher supervises the containers of one containerd.
type Watcher struct {
	config       Config
	runner       task.Runner
	observer     observe.Observer
	syncer       task.Syncer
	startLimiter *startLimiter
	graph        *depgraph.Graph
	peers        *peers
	// goroutines tracks the workers, their probes and the periodic scan.
	goroutines      sync.WaitGroup
	firstReconciles *semaphore.Weighted

	// firstResyncDone is closed once graph is complete. firstResyncAt is set before that.
	firstResyncDone chan struct{}
	firstResyncAt   time.Time

	// Only the goroutine of Run uses these.
	listFailureCounts map[string]int
	shims             shimWatch
	nextScanAt        time.Time
	isOutageLogged    bool

	isReady, isScanEnding atomic.Bool
	// overdueCount is the number of expired watchdogs.
	overdueCount atomic.Int32

	mu         sync.Mutex
	connection lifecycle.Connection
	workers    map[model.ContainerKey]*worker
}

// New returns a Watcher. Call Run once.
func New(config Config) *Watcher {
	if config.OnSupervisionStart == nil {
		config.OnSupervisionStart = func(*store.Container) {}
	}
	if config.Now == nil {
		config.Now = clock.Now
	}
	if config.SampleJitter == nil {
		config.SampleJitter = rand.Float64
	}
	w := &Watcher{
		config:            config,
		runner:            task.NewRunner(config.Containerd, config.Locks),
		startLimiter:      newStartLimiter(config.MaxStarts),
		graph:             depgraph.NewGraph(),
		firstReconciles:   semaphore.NewWeighted(maxConcurrentFirstReconciles),
		firstResyncDone:   make(chan struct{}),
		listFailureCounts: map[string]int{},
		workers:           map[model.ContainerKey]*worker{},
	}
	w.observer = observe.Observer{Runner: w.runner, Node: config.NodeConfig, Graph: w.graph, ProviderTimeout: peerReadTimeout}
	w.peers = newPeers(w.graph, w.wakeWorker)
	return w
}

// Run supervises until ctx ends, and reconnects after each outage of containerd. It returns
// once every start in progress has been committed or aborted.
func (w *Watcher) Run(ctx context.Context) error {
	defer w.goroutines.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer w.shims.stop()

	w.scheduleScan(firstScanDelay)
	subscription := containerd.Subscription{
		API:          w.config.Containerd,
		OnConnect:    w.handleConnect,
		OnEvent:      func(_ context.Context, event model.ContainerdEvent) { w.handleEvent(ctx, event) },
		OnStreamEnd:  w.handleStreamEnd,
		Serve:        func(streamCtx context.Context) error { return w.resyncPeriodically(ctx, streamCtx) },
		OnDisconnect: func(err error, wasConnected bool) error { return w.handleDisconnect(ctx, err, wasConnected) },
	}
	return subscription.Run(ctx)
}

func (w *Watcher) handleConnect(version model.ContainerdVersion) error {
	w.mu.Lock()
	w.connection = lifecycle.Connection{Epoch: w.connection.Epoch + 1, Version: version}
	w.mu.Unlock()
	return w.config.OnConnectionChange(true)
}

// handleStreamEnd begins a new epoch, because a worker can reach the next containerd before handleConnect is called.
func (w *Watcher) handleStreamEnd() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.connection.Epoch++
	for _, containerWorker := range w.workers {
		containerWorker.shared.events.Interrupt()
	}
}

func (w *Watcher) handleDisconnect(ctx context.Context, cause error, wasConnected bool) error {
	if wasConnected {
		w.isReady.Store(false)
		w.watchShims(ctx)
	}
	if err := w.config.OnConnectionChange(false); err != nil {
		return err
	}
	if !w.isOutageLogged && ctx.Err() == nil {
		w.config.Log.WithError(cause).Warn("waiting for containerd")
		w.isOutageLogged = true
	}
	return nil
}

// handleEvent adds event, such as a TaskExit, to the history of its container, and enqueues that container.
func (w *Watcher) handleEvent(ctx context.Context, event model.ContainerdEvent) {
	if !store.IsNamespaceSelected(event.Namespace, w.config.Namespace) || w.isPodEvent(event) {
		return
	}
	w.updateAndEnqueue(ctx, event.ContainerKey, func(shared *sharedState) { shared.events.Add(event) })
	w.peers.wakeDependents(event.ContainerKey)
}

// isPodEvent reports whether event is for a container of Kubernetes. Each container is read once, when it
// is created or listed, and only those of Kubernetes are not registered then.
func (w *Watcher) isPodEvent(event model.ContainerdEvent) bool {
	if event.Namespace != store.KubernetesNamespace || event.Topic == model.TopicContainerCreate {
		return false
	}
	_, hasWorker := w.getSharedState(event.ContainerKey)
	return !hasWorker && !w.peers.isRegistered(event.ContainerKey)
}
