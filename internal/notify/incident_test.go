package notify_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/restartd/restartd/store"
)

var crashLoopSummaries = append(slices.Repeat([]string{"restarted web"}, 4), "crash_looping web")

func TestCrashLoopSendsBoundedNotificationsThenRecovery(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.runContainer("web", "always", "restartd/max-delay=5m")
		for range 2 {
			n.setFault("web", fault{exitCode: 3})
			n.assertContains(n.assertDelivered(3*time.Hour, crashLoopSummaries...), "exit code 3")
			n.restartDaemon()
			n.cutPower()
			n.assertDelivered(time.Hour, "node.booted")
			n.setFault("web", fault{})
			n.assertDelivered(10*time.Minute - time.Second)
			n.assertDelivered(recoveryTimeout, "recovered web")
		}
	})
}

func TestLabelWriteCounts(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.runContainer("web", "always")
		n.assertWriteCount(1)
		for range 10 {
			n.crashTask("web", 1)
			time.Sleep(151 * time.Second)
		}
		n.assertDelivered(time.Hour, slices.Repeat([]string{"restarted web"}, 10)...)
		n.assertWriteCount(20)

		n.runContainer("job", "always", noRestartCode7Label)
		n.respondWithStatus(abortConnection)
		n.exitTask("job", 7)
		n.assertWriteCount(3) // The initial state, the exit and the alert.
		time.Sleep(time.Hour)
		n.restartDaemon()
		n.assertWriteCount(0)
		n.respondWithStatus(http.StatusOK)
		n.assertDelivered(time.Hour, "gave_up job")
		n.assertWriteCount(1)
	})
}

func TestCleanExitSendsNothingAndDoesNotDelayRecovery(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.runContainer("web", "always", "restartd/clean-exit-delay=30s")
		n.runContainer("job", "on-failure")
		n.crashTask("web", 5)
		n.assertDelivered(0, crashLoopSummaries...)
		n.exitTask("job", 0)
		for range recoveryTimeout / time.Minute {
			n.exitTask("web", 0)
			time.Sleep(time.Minute)
		}
		n.assertDelivered(0, "recovered web")
		if alert := n.getLabel("web", alertLabel); alert != "" {
			t.Errorf("alert label after the recovery = %s, expected none", alert)
		}
	})
}

func TestNoRecoveryIsSentWhileContainerIsDown(t *testing.T) {
	for name, bringDown := range map[string]func(*node){
		"stopped":  func(n *node) { n.mutateServer(func() { n.Container("web").SetStopFlag().Exit(0) }) },
		"finished": func(n *node) { n.exitTask("web", 0) },
		"removed":  func(n *node) { n.mutateServer(func() { n.server.Remove(getKey("web")) }) },
		"waiting":  func(n *node) { n.mutateServer(func() { n.Container("web").SetLabels("restartd/delay=5h").Exit(1) }) },
	} {
		t.Run(name, func(t *testing.T) {
			runWithNode(t, func(n *node) {
				n.runContainer("web", "on-failure")
				n.crashTask("web", 5)
				bringDown(n)
				n.assertDelivered(time.Hour, crashLoopSummaries...)
			})
		})
	}
}

func TestManualStartResetsNotifiedTypes(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.runContainer("web", "always", noRestartCode7Label)
		for range 2 {
			n.exitTask("web", 7)
			n.mutateServer(func() { n.Container("web").Start() })
		}
		n.assertDelivered(recoveryTimeout, "gave_up web", "gave_up web", "recovered web")
	})
}

func TestUnhealthyRestartLoopSendsBoundedNotifications(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.runContainer("web", "always", healthCheckLabel, "restartd/unhealthy=restart")
		n.setFault("web", fault{probeFailure: "no answer"})
		expected := append([]string{"unhealthy web"}, crashLoopSummaries...)
		n.assertContains(n.assertDelivered(time.Hour, expected...), "a failed health check")
	})
}

func TestOnlySelectedEventsAreSent(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.webhookEvents = "gave-up,recovered"
		n.restartDaemon()
		n.runContainer("web", "always", healthCheckLabel, noRestartCode7Label)
		n.respondWithStatus(abortConnection)
		n.crashTask("web", 5)
		n.exitTask("web", 7)
		n.setFault("web", fault{probeFailure: "no answer"})
		n.cutPower()
		time.Sleep(time.Hour)
		n.respondWithStatus(http.StatusOK)
		n.assertDelivered(time.Hour, "gave_up web")
	})
}

func TestEachPsCheckFailureIsNotifiedOnceThenRecovers(t *testing.T) {
	setLabel := func(label string) func(*node) {
		return func(n *node) { n.mutateServer(func() { n.Container("web").SetLabels(label) }) }
	}
	injectFault := func(injected fault) func(*node) { return func(n *node) { n.setFault("web", injected) } }
	startManually := func(n *node) { n.mutateServer(func() { n.Container("web").Start() }) }
	const unrelatedLabel = "a=b"
	for name, test := range map[string]struct {
		label                string
		causeFailure, repair func(*node)
		expectedSummaries    []string
		expectedText         string
	}{
		"no-restart code": {
			label:             noRestartCode7Label,
			causeFailure:      func(n *node) { n.exitTask("web", 7) },
			repair:            startManually,
			expectedSummaries: []string{"gave_up web"},
			expectedText:      "after exit code 7: that code is in no-restart-codes",
		},
		"OOM": {
			label: "restartd/give-up-after=1",
			causeFailure: func(n *node) {
				n.exitTask("web", 1)
				time.Sleep(time.Second)
				n.mutateServer(func() { n.server.ReportOOM(getKey("web")) })
				n.exitTask("web", 137)
			},
			repair:            startManually,
			expectedSummaries: []string{"restarted web", "gave_up web"},
			expectedText:      "stays down after running out of memory",
		},
		"unhealthy": {
			label:             healthCheckLabel,
			causeFailure:      injectFault(fault{probeFailure: "port 80 is closed"}),
			repair:            injectFault(fault{}),
			expectedSummaries: []string{"unhealthy web"},
			expectedText:      "port 80 is closed",
		},
		"long backoff delay": {
			label:             "restartd/delay=5h",
			causeFailure:      func(n *node) { n.exitTask("web", 3) },
			repair:            startManually,
			expectedSummaries: []string{"needs_attention web"},
			expectedText:      "after exit code 3: it is down",
		},
		"invalid label": {
			label:             unrelatedLabel,
			causeFailure:      setLabel("restartd/dealy=1s"),
			repair:            setLabel("restartd/dealy="),
			expectedSummaries: []string{"needs_attention web"},
			expectedText:      "restartd/dealy",
		},
		"missing dependency": {
			label:             unrelatedLabel,
			causeFailure:      setLabel("restartd/after=db"),
			repair:            setLabel("restartd/after="),
			expectedSummaries: []string{"needs_attention web"},
			expectedText:      `"db"`,
		},
		"invalid policy": {
			label:             unrelatedLabel,
			causeFailure:      setLabel("containerd.io/restart.policy=x"),
			repair:            setLabel("containerd.io/restart.policy=always"),
			expectedSummaries: []string{"needs_attention web"},
			expectedText:      "use no, always",
		},
		"start failure": {
			label:        unrelatedLabel,
			causeFailure: injectFault(fault{exitCode: 1, failingOp: "Create"}),
			repair: func(n *node) {
				n.setFault("web", fault{})
				startManually(n)
			},
			expectedSummaries: []string{"start_failed web"},
			expectedText:      "cannot start",
		},
		"hung shim": {
			label: unrelatedLabel,
			causeFailure: func(n *node) {
				n.setFault("web", fault{failingOp: "Task"})
				n.mutateServer(func() { n.server.KillShim(getKey("web")) }) // ListTasks omits the task of a hung shim.
			},
			repair: func(n *node) {
				startManually(n)
				n.setFault("web", fault{})
			},
			expectedSummaries: []string{"needs_attention web"},
			expectedText:      "its shim does not answer",
		},
	} {
		t.Run(name, func(t *testing.T) {
			runWithNode(t, func(n *node) {
				n.runContainer("web", "always", test.label)
				test.causeFailure(n)
				n.assertContains(n.assertDelivered(5*time.Minute, test.expectedSummaries...), test.expectedText)
				n.assertDiagnosisCount(1)
				n.restartDaemon()
				n.assertDelivered(time.Hour)
				test.repair(n)
				n.restartDaemon()
				n.assertDelivered(recoveryTimeout, "recovered web")
				n.assertDiagnosisCount(0)
			})
		})
	}
}

func TestPersistentProblemDoesNotSuppressOtherNotifications(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.runContainer("web", "always", "restartd/dealy=1s")
		n.assertDelivered(time.Hour, "needs_attention web")
		n.patchLabels("web", store.Patch{"restartd/after": "db"})
		n.assertContains(n.assertDelivered(time.Hour, "needs_attention web"), `"db"`)
		for range 2 {
			n.crashTask("web", 5)
			n.assertDelivered(time.Hour, crashLoopSummaries...)
		}
	})
}

func TestAlertWritesNoLabelOnContainerWithStatusFromImage(t *testing.T) {
	runWithNode(t, func(n *node) {
		n.mutateServer(func() {
			labels := map[string]string{"containerd.io/restart.status": "running", "restartd/dealy": "1s"}
			n.server.Add(getKey("web"), labels, nil, nil)
		})
		n.assertDelivered(time.Hour, "needs_attention web")
		n.assertWriteCount(0)
	})
}
