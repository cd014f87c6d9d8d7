package network

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/clock"
	"github.com/restartd/restartd/internal/model"
)

// nerdctlSetup leaves the teardown and the setup to nerdctl's hooks.
type nerdctlSetup struct{}

func (nerdctlSetup) HasWrappedHooks() bool { return false }

func (nerdctlSetup) GetAllocationStatus() model.AllocationStatus { return model.AllocationsUnknown }

func (nerdctlSetup) CreateTask(create func() (uint32, error), _ func(uint32) error) (uint32, error) {
	return create()
}

func (nerdctlSetup) End() []string { return nil }

// planSetup tries each of plans until one succeeds.
type planSetup struct {
	hooks *handover
	plans []setupPlan
	// staleAllocations are released by the first steps of each plan.
	staleAllocations []staleAllocation
	repairs          []string
	// hostsChange describes how a plan that requests the previous addresses changes the hosts file, or is "".
	hostsChange string
	// isTeardownDeferred is set if the deletion of the old task leaves the network intact.
	isTeardownDeferred bool
}

func (m hookManager) BeginSetup(ctx context.Context, request SetupRequest) Setup {
	hooks, _ := m.wrapHooks(ctx, request.Container.ContainerRecord)
	if hooks == nil {
		return nerdctlSetup{}
	}
	// Without an old task, the current state may belong to a task that a killed restartd created and never started.
	hasOldTask := request.OldTask.Status != model.TaskAbsent
	if hasOldTask {
		if err := hooks.saveNetworkState(); err != nil {
			return nerdctlSetup{}
		}
	}
	setup := &planSetup{hooks: hooks}
	if request.OldTask.Status == model.TaskStopped {
		setup.isTeardownDeferred = hooks.wrapTask(request.OldTask)
	}
	setup.plans = hooks.buildPlans(setup.isTeardownDeferred && request.AllowFastSetup, request.Container.HasLinkSettings)
	setup.hostsChange = hooks.describeGatewayChange()
	if !hasOldTask {
		m.repairAfterBoot(ctx, setup)
	}
	if setup.isTeardownDeferred {
		_ = hooks.activatePlan(setup.plans[0]) // CreateTask retries after a failure.
	}
	return setup
}

// repairAfterBoot repairs the files that a power cut has corrupted, and makes each plan release the stale IP allocations.
func (m hookManager) repairAfterBoot(ctx context.Context, setup *planSetup) {
	setup.repairs = setup.hooks.RepairFiles()
	now := clock.Now()
	setup.staleAllocations = setup.hooks.findStaleAllocations(now.Wall.Add(-now.Uptime), func(holder model.ContainerKey) bool {
		_, err := m.api.GetContainer(ctx, holder)
		return errdefs.IsNotFound(err)
	})
	for _, allocation := range setup.staleAllocations {
		for i, plan := range setup.plans {
			setup.plans[i] = allocation.prependRelease(plan)
		}
	}
}

func (s *planSetup) CreateTask(create func() (uint32, error), discard func(pid uint32) error) (uint32, error) {
	var startTimeWriter sync.WaitGroup
	defer startTimeWriter.Wait()
	startTimeWriter.Go(func() { _ = s.hooks.SaveStartTime(time.Now()) }) // Only nerdctl inspect reads it.
	defer s.recordReleasedAllocations()

	var previousErr error
	for i, plan := range s.plans {
		if err := s.hooks.activatePlan(plan); err != nil {
			s.hooks.end()
			return create()
		}
		pid, err := create()
		if err == nil && !s.hooks.waitForPlan() {
			if err := discard(pid); err != nil {
				return 0, err
			}
			err = errors.New("the container's network interfaces could not be created")
		}
		if err == nil {
			s.finishPlan(plan)
			if i > 0 && s.plans[i-1].requestsPreviousIPs() && !plan.requestsPreviousIPs() {
				s.repairs = append(s.repairs, "gave up its old address: "+previousErr.Error())
			}
			return pid, nil
		}
		if !s.hooks.hasPlanFailed() {
			return 0, err
		}
		previousErr = err
	}
	return 0, previousErr
}

func (s *planSetup) finishPlan(plan setupPlan) {
	_ = s.hooks.setTeardownPending(false) // After a failure, the hook detects the new task itself.
	s.repairs = append(s.repairs, s.hooks.syncHostFiles()...)
	if s.hostsChange != "" && plan.requestsPreviousIPs() {
		s.repairs = append(s.repairs, s.hostsChange)
	}
}

func (s *planSetup) recordReleasedAllocations() {
	for _, allocation := range s.staleAllocations {
		if allocation.isReleased() {
			s.repairs = append(s.repairs, allocation.describeRelease())
		}
	}
}

func (*planSetup) HasWrappedHooks() bool { return true }

func (s *planSetup) GetAllocationStatus() model.AllocationStatus {
	if !s.isTeardownDeferred {
		return model.AllocationsUnknown
	}
	return s.hooks.getAllocationStatus()
}

func (s *planSetup) End() (repairs []string) {
	s.hooks.end()
	return s.repairs
}
