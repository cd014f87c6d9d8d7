//go:build e2e

package chaos

import (
	"fmt"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/store"
)

// The Limits section of docs/behaviour.md lists windows in which a fault destroys information that restartd has not yet
// saved. Faults are delayed until these windows close, so that every container can be checked in every round. The labels
// read here only time a fault: after a timeout, the fault is injected anyway.

// reloadWindow is how long a task must survive a signal until restartd has classified it as a reload, and saved that.
const reloadWindow = (1 + 5 + 3) * time.Second

func (c *containerModel) getLabels() map[string]string {
	record, _ := c.client.GetContainer(c.Context(), c.key) // After an error the labels are nil, and the caller polls again.
	return record.Labels
}

func stateLabelContains(labels map[string]string, substring string) bool {
	return strings.Contains(labels["restartd/state"], substring)
}

// isTakenOver reports whether containerd's restart plugin can no longer start the container.
func (c *containerModel) isTakenOver() bool {
	labels := c.getLabels()
	return labels != nil && (labels["containerd.io/restart.status"] != "running" || strings.HasPrefix(labels["containerd.io/restart.loguri"], "%restartd:"))
}

func (c *containerModel) isExitSaved() bool {
	labels := c.getLabels()
	return c.state != stateExited && c.state != stateStopped || labels != nil && !stateLabelContains(labels, `"phase":"running"`)
}

func (c *containerModel) isStopFlagSaved() bool { return stateLabelContains(c.getLabels(), `"stop`) }

func (c *containerModel) isStartSaved() bool {
	task, err := c.client.GetTask(c.Context(), c.key)
	labels := c.getLabels()
	return err == nil && stateLabelContains(labels, fmt.Sprintf(`"pid":%d,`, task.Pid)) && !stateLabelContains(labels, `"stop"`)
}

// waitForSavedStops must precede a restart of containerd, which clears the stop flag of containers with the policy always.
func (r *chaosTest) waitForSavedStops() {
	waitUntil(r, "restartd to save all stops", func() ([]string, bool) {
		var unsavedStates []string
		err := r.client.ListContainers(r.Context(), "default", func(c containerd.Container) {
			atRisk := store.HasStopFlag(c.Labels) && c.Labels["containerd.io/restart.policy"] == "always"
			if atRisk && !stateLabelContains(c.Labels, `"stop`) {
				unsavedStates = append(unsavedStates, c.Labels["nerdctl/name"]+": "+c.Labels["restartd/state"])
			}
		})
		return unsavedStates, len(unsavedStates) == 0 && err == nil
	})
}

// waitForSavedState waits until isSaved reports that the state label records event.
func (c *containerModel) waitForSavedState(event string, isSaved func() bool) {
	if !isSaved() {
		c.incrementStatistic("waits for restartd to save " + event)
	}
	waitUntil(c.chaosTest, "restartd to save "+event+" of "+c.name, func() (string, bool) {
		return c.getLabels()["restartd/state"], isSaved()
	})
}

func (c *containerModel) waitUntilSafeForPowerCut() {
	c.waitForSavedState("an exit", c.isExitSaved)
	if c.startedByUser && c.state == stateRunning {
		c.waitForSavedState("a manual start", c.isStartSaved)
	}
	if c.state == stateRunning {
		time.Sleep(time.Until(c.reloadSavedAt.Add(reloadWindow)))
	}
}
