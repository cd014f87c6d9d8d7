//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/testnode"
)

func TestExcludedContainersAreNotModified(t *testing.T) {
	h := startNode(t)
	var containers []*testContainer
	for _, namespace := range []string{"buildkit", "moby"} {
		h.requireNoError(h.node.ImportImage(namespace, testnode.ImageSpec{Name: testnode.Image}))
		a := h.newContainer("in-" + namespace)
		a.key.Namespace = namespace
		h.runCommand(append([]string{"ctr", "-n", namespace, "run", "-d", "--null-io"}, a.BuildCtrArgs("always")...)...)
		containers = append(containers, a)
	}
	containers = append(containers, h.runContainer("plain", "no"), h.runWithCtr("pod", "always", "--label", "io.cri-containerd.kind=container"), h.runWithCtr("typo", "allways"))
	var before []time.Time
	for _, a := range containers {
		a.WaitForRuns(1)
		before = append(before, a.getRecord().UpdatedAt)
		a.Exit(1)
	}
	h.waitForFullReconcile()
	for i, a := range containers {
		a.assertDown(1)
		if record := a.getRecord(); !record.UpdatedAt.Equal(before[i]) || record.Labels[stateLabel] != "" {
			t.Errorf("%s was updated: %v", a.Name, record.Labels)
		}
	}
	h.waitForLog("allways")
	if actual := strings.Count(h.readLog(), "use no, always, unless-stopped or on-failure"); actual != 1 {
		t.Errorf("the invalid policy was reported %d times, expected once", actual)
	}
	h.assertContains(h.runCommand("restartd", "explain", "in-moby", "pod", "plain"), "belongs to Docker", "belongs to Kubernetes", "has no restart policy")
}

func TestAutoRemoveContainerIsNotModified(t *testing.T) {
	// The restart plugin is slowed, since it would restart this one.
	h := startNodeWithoutDaemon(t, slowPlugin)
	h.startDaemon()
	a := h.newContainer("brief")
	client, err := h.node.Start(append([]string{"nerdctl", "run", "--rm"}, a.BuildRunArgs("always")...)...)
	h.requireNoError(err)
	a.WaitForRuns(1)
	h.waitForEventDispatch()
	h.restartDaemon() // A restart of containerd would disconnect the attached client.
	a.key.ID = h.runCommand("ctr", "containers", "ls", "-q")
	if labels := a.getRecord().Labels; labels[stateLabel] != "" || a.isTakenOver() {
		t.Errorf("the container was updated: %v", labels)
	}
	a.Exit(1)
	_, err = client.Wait()
	h.requireNoError(err)
	h.assertTasks(0)
	a.assertDown(1)
}

func TestCreatedTaskOfAnotherClientIsNotDeleted(t *testing.T) {
	h := startNode(t)
	a := h.runInBackoff("web", "always")
	h.requireNoError(h.containerd.DeleteTask(t.Context(), a.key))
	pid, err := h.containerd.CreateTask(t.Context(), a.getRecord(), "", nil)
	h.requireNoError(err)
	a.endBackoff()
	a.waitForReconcile()
	time.Sleep(5 * time.Second) // Exceed the 3 s after which the daemon deletes a Created task that may be its own.
	a.waitForReconcile()
	if task := a.getTask(); task.Status != model.TaskCreated || task.Pid != pid {
		t.Fatalf("the task is now %+v", task)
	}
	h.requireNoError(h.containerd.StartTask(t.Context(), a.key))
	a.waitUntilSupervised()
	a.assertRestartCount(0)
}

func TestImageLabelsGrantNoHostAccess(t *testing.T) {
	// ctr of 1.7 copies every label of an image, containerd's own too.
	h := startNodeWithoutDaemon(t, testnode.Options{Version: testnode.V17})
	h.startDaemon()
	h.runShell(`printf '#!/bin/sh\ntouch /var/tmp/planted/ran\n' >/var/tmp/logger; chmod +x /var/tmp/logger; mkdir /var/tmp/planted`)
	victim := h.runContainer("victim", "always")
	const logger = "binary:///var/tmp/logger"
	h.requireNoError(h.node.ImportImage("default", testnode.ImageSpec{Name: testnode.Image, Labels: map[string]string{
		"nerdctl/log-uri": logger, "containerd.io/restart.loguri": logger, "containerd.io/restart.logpath": "/var/tmp/planted/log",
		"nerdctl/state-dir": "/var/tmp/planted", "nerdctl/pid-container": victim.key.ID,
		"nerdctl/networks": `["container:` + victim.key.ID + `"]`, "nerdctl/ipc": `{"mode":"shareable","hostShmPath":"/var/tmp/planted/shm"}`,
		stateLabel: `{"v":1,"created":1,"boot":"x","phase":"running","count":7,"logURI":"` + logger + `"}`,
	}}))
	forger := h.newContainer("forger")
	h.runCommand(append([]string{"ctr", "containers", "create"}, forger.BuildCtrArgs("always",
		"--label", stateLabel+"=damaged", "--label", countLabel+"=0", "--label", statusLabel+"=restartd")...)...)
	unstarted := h.newContainer("unstarted")
	h.runCommand(append([]string{"ctr", "containers", "create"}, unstarted.BuildCtrArgs("always")...)...)
	a := h.runWithCtr("guest", "always")
	h.runCommand("ctr", "containers", "label", "guest", statusLabel+"=running")
	a.waitUntilSupervised()
	a.Crash()
	a.assertRestartCount(1)
	h.reboot(h.node.PowerCut)
	a.WaitForRuns(3)
	victim.WaitForRuns(2)
	h.killDaemon()
	h.runCommand("restartd", "release")
	a.Crash()

	unstarted.assertDown(0)
	forger.assertDown(0)
	if planted := h.runCommand("ls", "-A", "/var/tmp/planted"); planted != "" {
		t.Errorf("the image made the host write %q", planted)
	}
	if guest, provider := a.ReadRuns()[2].Namespaces, victim.ReadRuns()[1].Namespaces; guest.PID == provider.PID || guest.Net == provider.Net {
		t.Errorf("the guest is in %v, the victim in %v", guest, provider)
	}
}
