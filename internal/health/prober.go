package health

import (
	"context"
	"math/rand/v2"
	"reflect"
	"sync"
	"time"

	"github.com/restartd/restartd/internal/model"
)

// maxAgeAtStart is the age up to which a run counts as probed from its start.
const maxAgeAtStart = 2 * time.Second

// Prober probes the runs of one container. Only GetHealth is safe for concurrent use.
type Prober struct {
	Key      model.ContainerKey
	Executor Executor
	// OnChange is called when the health status changes.
	OnChange func()
	// Goroutines tracks each probing goroutine until its last probe has been cleaned up.
	Goroutines *sync.WaitGroup

	target *model.Target
	// progress is owned by the goroutine that probes the run.
	progress *ScheduleProgress
	cancel   context.CancelFunc
	// done is closed when the latest goroutine has returned.
	done chan struct{}

	mu     sync.Mutex
	health model.RunHealth
}

// GetHealth returns the results so far.
func (p *Prober) GetHealth() model.RunHealth {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.health
}

// updateHealth does nothing once ctx is canceled, so that a replaced goroutine cannot overwrite the next run's health.
func (p *Prober) updateHealth(ctx context.Context, update func(*model.RunHealth)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	previous := p.health.HealthResult
	update(&p.health)
	if p.health.HealthResult != previous {
		p.OnChange()
	}
}

// SetTarget starts to probe target, whose run has lasted for age. A nil target stops the probing.
func (p *Prober) SetTarget(ctx context.Context, target *model.Target, age time.Duration) {
	if reflect.DeepEqual(target, p.target) {
		return
	}
	wasProbing := p.target != nil
	if wasProbing {
		p.cancel()
	}
	p.target = target
	isNewRun := target != nil && target.Pid != p.GetHealth().Pid
	if p.progress == nil || isNewRun {
		p.progress = &ScheduleProgress{}
	}
	p.updateHealth(ctx, func(health *model.RunHealth) {
		health.HealthResult = model.HealthResult{}
		if isNewRun {
			*health = model.RunHealth{Pid: target.Pid, ProbedFromStart: age < maxAgeAtStart}
		}
	})
	if target != nil {
		p.startProbing(ctx, age, wasProbing)
	}
}

func (p *Prober) startProbing(ctx context.Context, age time.Duration, wasProbing bool) {
	ctx, p.cancel = context.WithCancel(ctx)
	schedule := p.newSchedule(ctx, age)
	previousDone, done := p.done, make(chan struct{})
	p.done = done
	p.Goroutines.Go(func() {
		defer close(done)
		if previousDone != nil {
			<-previousDone // The previous goroutine may still be cleaning up a probe.
		}
		if !wasProbing { // As in Docker, an unpaused container is not probed immediately.
			schedule.Progress.NextProbeAt = time.Time{}
		}
		schedule.Run(ctx)
	})
}

func (p *Prober) newSchedule(ctx context.Context, age time.Duration) Schedule {
	execute := func(ctx context.Context, check model.HealthCheck) (string, error) {
		return p.Executor.Probe(ctx, p.Key, check)
	}
	runChecker := checker{Target: *p.target, execute: execute, startedAt: time.Now().Add(-age)}
	return Schedule{
		Check:         p.target.Check,
		Age:           age,
		FastPolling:   p.target.FastPolling,
		InitialOffset: rand.Float64(),
		Progress:      p.progress,
		Probe: func(ctx context.Context, isExtra bool) (string, error) {
			failure, err := runChecker.probe(ctx, isExtra)
			if err == nil && !isExtra {
				p.updateHealth(ctx, func(health *model.RunHealth) { health.HasProbed = true })
			}
			return failure, err
		},
		Report: func(result model.HealthResult) {
			p.updateHealth(ctx, func(health *model.RunHealth) {
				health.HealthResult = result
				health.HasPassed = health.HasPassed || result.Status == model.HealthHealthy
			})
		},
	}
}
