package watcher

import (
	"context"
	"sync"
	"time"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/internal/observe"
	"github.com/restartd/restartd/store"
)

const (
	// firstScanDelay keeps the first scan from competing with the starts of a boot.
	firstScanDelay = 30 * time.Second
	scanInterval   = 2 * time.Minute
)

// DiagnosisSink receives the results of the periodic scan, which finds what causes no event,
// such as a dead logger or the end of a crash loop. Its methods must not block.
type DiagnosisSink interface {
	// RecordDiagnosis is called for each supervised container.
	RecordDiagnosis(*store.Container, model.Diagnosis)
	// EndScan is called after a complete scan, with the diagnoses that have a condition.
	EndScan([]model.Diagnosis)
}

// periodicScan is a resync that also diagnoses each container, from the state of its worker.
type periodicScan struct {
	findHungHooks func() []nerdctl.HungHook
	// deferred holds the containers whose diagnosis needs containerd calls, which must not stall the list stream.
	deferred []containerd.Container
	failing  []model.Diagnosis
}

func (w *Watcher) scheduleScan(delay time.Duration) {
	w.nextScanAt = time.Now().Add(min(delay, w.config.Resync))
}

func (w *Watcher) limitToNextScan(interval time.Duration) time.Duration {
	if w.config.Diagnoses == nil {
		return interval
	}
	// The lower bound applies to a scan that is overdue after an outage.
	return min(interval, max(time.Until(w.nextScanAt), containerd.SubscriptionDelay))
}

// beginScanIfDue returns nil if no scan is due, or if the previous one has not ended.
func (w *Watcher) beginScanIfDue() *periodicScan {
	if w.config.Diagnoses == nil || time.Now().Before(w.nextScanAt) {
		return nil
	}
	if w.isScanEnding.Load() {
		w.scheduleScan(scanInterval)
		return nil
	}
	return &periodicScan{findHungHooks: sync.OnceValue(nerdctl.FindHungHooks)}
}

// scanContainer diagnoses a listed container, or defers that to endScan.
func (w *Watcher) scanContainer(ctx context.Context, scan *periodicScan, record *containerd.Container, listedTask model.Task) {
	shared, _ := w.getSharedState(record.GetKey())
	observation := w.newObservation(w.getConnection(), record, listedTask)
	hasPeers := len(observation.Container.Settings.After) > 0 || len(observation.Container.NamespaceProviders) > 0
	isTaskKnown := shared.state != nil && observe.IsListedTaskConsistent(listedTask, &shared.state.State)
	if hasPeers || !isTaskKnown {
		scan.deferred = append(scan.deferred, *record)
		return
	}
	w.diagnoseContainer(ctx, scan, observation, nil)
}

// endScanInBackground prevents unresponsive shims from delaying the next resync.
func (w *Watcher) endScanInBackground(ctx context.Context, scan *periodicScan) {
	w.scheduleScan(scanInterval)
	w.isScanEnding.Store(true)
	w.goroutines.Go(func() {
		defer w.isScanEnding.Store(false)
		w.endScan(ctx, scan)
	})
}

func (w *Watcher) endScan(ctx context.Context, scan *periodicScan) {
	for _, record := range scan.deferred {
		task, taskErr := w.runner.GetTask(ctx, record.GetKey())
		if ctx.Err() != nil {
			return
		}
		w.diagnoseContainer(ctx, scan, w.newObservation(w.getConnection(), &record, task), taskErr)
	}
	w.config.Diagnoses.EndScan(scan.failing)
}

// diagnoseContainer publishes the diagnosis of one container. taskErr is the error of reading observation.Task.
func (w *Watcher) diagnoseContainer(ctx context.Context, scan *periodicScan, observation lifecycle.Observation, taskErr error) {
	key := observation.Container.GetKey()
	shared, _ := w.getSharedState(key)
	state := shared.state
	if state == nil {
		if taskErr == nil {
			return // The container is new, and its worker is about to take the first step.
		}
		state = new(lifecycle.Load(&observation)) // The worker cannot take a step while the shim does not respond.
	}
	if taskErr != nil {
		observation.Task = observe.AssumeTask(&state.State)
	}
	providerErr := w.observer.AddProviders(ctx, &observation)
	observation.Now = w.config.Now()
	assessment := lifecycle.DescribeState(*state, observation)

	evidence := w.observer.CollectEvidence(&assessment, shared.activity.export(key), scan.findHungHooks)
	evidence.TaskError = taskErr
	evidence.ProviderError = providerErr
	dependencies, graphProblems := w.graph.Resolve(key)
	evidence.Dependencies = lifecycle.Dependencies{Found: w.readDependencies(ctx, dependencies), Problems: graphProblems}
	diagnosis := model.Diagnosis{Event: assessment.GetStatusEvent(), Problems: assessment.ListProblems(evidence)}
	if diagnosis.GetCondition() != "" {
		scan.failing = append(scan.failing, diagnosis)
	}
	w.config.Diagnoses.RecordDiagnosis(&observation.Container, diagnosis)
}
