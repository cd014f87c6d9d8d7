package notify_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/restartd/restartd/store"
)

func TestAlertsSurviveDayLongOutageWithRestartsAndPowerCuts(t *testing.T) {
	runWithNode(t, func(n *node) {
		const disruptionCount = 100
		n.respondWithStatus(abortConnection)
		n.runContainer("stable", "always")
		n.runContainer("job", "on-failure:2")
		n.runContainer("final", "on-failure", noRestartCode7Label)
		n.runContainer("loop", "always", "restartd/max-delay=5m")
		n.runContainer("probed", "always", healthCheckLabel)
		n.runContainer("broken", "always")
		n.runContainer("typo", "always")
		n.runContainer("healed", "always", healthCheckLabel)
		n.runContainer("worse", "on-failure", healthCheckLabel, noRestartCode7Label)
		n.runContainer("late", "on-failure", noRestartCode7Label)
		script := map[int]func(){
			0:  func() { n.setFault("job", fault{exitCode: 3}) },
			5:  func() { n.exitTask("final", 7) },
			10: func() { n.setFault("loop", fault{exitCode: 1}) },
			15: func() { n.setFault("probed", fault{probeFailure: "no answer"}) },
			20: func() { n.setFault("broken", fault{exitCode: 1, failingOp: "Create"}) },
			25: func() { n.patchLabels("typo", store.Patch{"restartd/dealy": "1s"}) },
			30: func() { n.setFault("healed", fault{probeFailure: "no answer"}) },
			35: func() { n.setFault("worse", fault{probeFailure: "no answer"}) },
			50: func() { n.setFault("healed", fault{}) },
			70: func() { n.exitTask("worse", 7) },
			99: func() { n.exitTask("late", 7) },
		}
		killAndStartDaemon := func() {
			n.killDaemon()
			n.startDaemon()
		}
		disruptions := []func(){n.cutPower, n.restartDaemon, n.cutPower, killAndStartDaemon}
		const interval = 24 * time.Hour / disruptionCount
		random := rand.New(rand.NewPCG(1, 2))
		startedAt := time.Now()
		for index := range disruptionCount {
			if action := script[index]; action != nil {
				action()
			}
			intervalStart := startedAt.Add(time.Duration(index) * interval)
			offset := time.Duration(random.Int64N(int64(interval)))
			time.Sleep(time.Until(intervalStart.Add(offset)))
			disruptions[index%len(disruptions)]()
			time.Sleep(time.Until(intervalStart.Add(interval)))
		}
		time.Sleep(recoveryTimeout)
		failedRequests := n.drainRequests()
		n.respondWithStatus(http.StatusOK)
		time.Sleep(2 * time.Minute)
		deliveredRequests := n.drainRequests()

		var actual []string
		for _, r := range deliveredRequests {
			actual = append(actual, r.summary)
		}
		if slices.Index(actual, "unhealthy healed") > slices.Index(actual, "recovered healed") {
			t.Errorf("the recovery was delivered before the failure: %q", actual)
		}
		slices.Sort(actual)
		if diff := cmp.Diff([]string{
			"crash_looping loop", "gave_up final", "gave_up job", "gave_up late", "gave_up worse", "needs_attention typo",
			"node.booted", "recovered healed", "start_failed broken", "unhealthy healed", "unhealthy probed",
		}, actual); diff != "" {
			t.Errorf("delivered (-expected +actual):\n%s", diff)
		}
		retryCount := 0
		for _, delivered := range deliveredRequests {
			for _, failed := range failedRequests {
				if failed.summary != delivered.summary || failed.summary == "node.booted" {
					continue
				}
				retryCount++
				if failed.id != delivered.id || failed.body != delivered.body {
					t.Fatalf("failed request %s %s differs from delivered request %s %s",
						failed.id, failed.body, delivered.id, delivered.body)
				}
			}
		}
		t.Logf("%d attempts failed; %d were for alerts that were delivered later", len(failedRequests), retryCount)
		if retryCount < disruptionCount {
			t.Errorf("%d retries, expected at least %d to show that the ID is stable", retryCount, disruptionCount)
		}

		n.restartDaemon()
		n.assertDelivered(time.Hour)
		n.cutPower()
		message := n.assertDelivered(time.Hour, "node.booted")
		n.assertContains(message, "did not: default/broken, default/final, default/job, default/late")
	})
}

func TestShortOutageDeliversAllMessagesInOrder(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.respondWithStatus(abortConnection)
		n.runContainer("job", "on-failure:2")
		n.setFault("job", fault{exitCode: 1})
		time.Sleep(30 * time.Second)
		n.respondWithStatus(http.StatusOK)
		n.assertDelivered(time.Minute, "restarted job", "restarted job", "gave_up job")
	})
}

func TestLongOutageDropsSupersededMessages(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.respondWithStatus(abortConnection)
		n.runContainer("web", "always")
		n.runContainer("removed", "always", noRestartCode7Label)
		n.crashTask("web", 3)
		n.exitTask("removed", 7)
		n.mutateServer(func() { n.server.Remove(getKey("removed")) })
		time.Sleep(time.Hour)
		n.respondWithStatus(http.StatusOK)
		n.assertContains(n.assertDelivered(time.Hour, "restarted web"), "restart count 3")
	})
}

func TestFailingMessageDoesNotBlockOtherContainers(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.setResponder(func(summary string) int { return map[string]int{"gave_up poison": 500, "gave_up web": 200}[summary] })
		for _, name := range []string{"poison", "web"} {
			n.runContainer(name, "always", noRestartCode7Label)
			n.exitTask(name, 7)
		}
		n.assertDelivered(4*time.Minute, "gave_up web")
	})
}

func TestRejectedAlertIsRetriedWithinAMinute(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.respondWithStatus(http.StatusUnauthorized)
		n.runContainer("web", "always", noRestartCode7Label)
		n.exitTask("web", 7)
		n.respondWithStatus(http.StatusOK)
		n.assertDelivered(time.Minute, "gave_up web")
		n.restartDaemon()
		n.assertDelivered(time.Hour)
	})
}

func TestRejectedAlertBacksOffWithoutBlockingOthers(t *testing.T) {
	runWithNode(t, func(n *node) {
		acceptAllButWeb := func(summary string) int {
			if summary == "gave_up web" {
				return http.StatusBadRequest
			}
			return http.StatusOK
		}
		n.setResponder(acceptAllButWeb)
		n.runContainer("web", "always", noRestartCode7Label)
		n.runContainer("db", "always", noRestartCode7Label)
		n.exitTask("web", 7)
		n.exitTask("db", 7)
		n.assertDelivered(time.Second, "gave_up db")
		time.Sleep(time.Hour)
		n.drainRequests()
		time.Sleep(time.Hour)
		if requestCount := len(n.drainRequests()); requestCount != 4 {
			t.Errorf("%d requests in the second hour, expected 4", requestCount)
		}

		n.respondWithStatus(http.StatusUnauthorized)
		n.runContainer("cache", "always", noRestartCode7Label)
		n.exitTask("cache", 7)
		n.setResponder(acceptAllButWeb)
		n.assertDelivered(time.Minute, "gave_up cache")
		n.respondWithStatus(http.StatusOK)
		n.assertDelivered(15*time.Minute, "gave_up web")
	})
}

func TestShutdownDrainsWithTimeoutAndSavesDeliveries(t *testing.T) {
	runWithNode(t, func(n *node) {
		measureShutdown := func() time.Duration {
			startedAt := time.Now()
			n.stopDaemon()
			defer n.startDaemon()
			return time.Since(startedAt)
		}
		n.runContainer("web", "always", noRestartCode7Label)
		if duration := measureShutdown(); duration != 0 {
			t.Errorf("shutdown with an empty queue lasted %v, expected 0", duration)
		}
		n.respondWithStatus(abortConnection)
		n.exitTask("web", 7)
		if duration := measureShutdown(); duration > 3*time.Second {
			t.Errorf("shutdown with an unreachable receiver lasted %v, expected at most 3s", duration)
		}
		n.respondWithStatus(http.StatusOK) // The first retry falls in the shutdown.
		n.stopDaemon()
		n.assertDelivered(0, "gave_up web")
		n.startDaemon()
		n.assertDelivered(time.Hour)
	})
}

func TestFailureUnderStandbyIsNotifiedByNextDaemon(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.runContainer("web", "always")
		n.isStandby = true
		n.cutPower()
		time.Sleep(time.Minute)
		n.crashTask("web", 5)
		n.assertDelivered(time.Hour)
		n.isStandby = false
		n.restartDaemon()
		n.assertDelivered(time.Minute, "node.booted", "crash_looping web", "recovered web")
		n.restartDaemon()
		n.assertDelivered(time.Hour)
	})
}

func TestAlertIsSavedAgainAfterRollbackOrWriteFailure(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.runContainer("web", "always", noRestartCode7Label)
		n.setFault("web", fault{exitCode: 7, failingOp: "SetLabels"})
		n.assertContains(n.assertDelivered(time.Hour, "gave_up web", "needs_attention web"), "its state cannot be saved")
		n.setFault("web", fault{})
		time.Sleep(time.Hour)
		n.patchLabels("web", store.Patch{alertLabel: ""})
		time.Sleep(time.Hour)
		n.killDaemon()
		n.startDaemon()
		n.assertDelivered(time.Hour)
	})
}

func TestBootIsNotifiedOnceAndListsContainersThatAreDown(t *testing.T) {
	runWithNode(t, func(n *node) {
		for i := range 3 {
			n.runContainer(fmt.Sprint("web", i), "always")
		}
		n.runContainer("done", "on-failure")
		n.exitTask("done", 0)
		n.restartDaemon()
		n.assertDelivered(time.Hour)

		n.cutPower()
		n.restartDaemon() // Before the first daemon has sent the notification.
		n.assertContains(n.assertDelivered(10*time.Second, "node.booted"), "Node edge-1 has booted, and 3 containers returned.")
		n.restartDaemon()
		n.assertDelivered(time.Hour)

		n.setFault("web1", fault{failingOp: "Create"})
		n.cutPower()
		message := n.assertDelivered(3*time.Minute, "start_failed web1", "node.booted")
		n.assertContains(message, "2 containers returned; 1 did not: default/web1.")
	})
}
