//go:build deploy

package deploy

import (
	"fmt"
	"runtime"
	"testing"
)

// packageFormat holds a package manager's commands. $1 is the version.
type packageFormat struct {
	install, upgrade, remove string
	// resume completes an upgrade that rejected the settings.
	resume        string
	zshCompletion string
}

var (
	deb = packageFormat{
		install:       "dpkg -i /packages/$1/restartd_*_$(dpkg --print-architecture).deb",
		upgrade:       "dpkg -i /packages/$1/restartd_*_$(dpkg --print-architecture).deb",
		remove:        "dpkg -r restartd",
		resume:        "dpkg --configure restartd",
		zshCompletion: "/usr/share/zsh/vendor-completions/_restartd",
	}
	// Debian's rpm knows of no installed /bin/sh, hence --nodeps.
	rpm = packageFormat{
		install:       "rpm -i --force-debian --nodeps /packages/$1/restartd-*.$(uname -m).rpm",
		upgrade:       "rpm -U --force-debian --nodeps --replacepkgs /packages/$1/restartd-*.$(uname -m).rpm",
		remove:        "rpm -e --force-debian restartd",
		resume:        "systemctl restart restartd",
		zshCompletion: "/usr/share/zsh/site-functions/_restartd",
	}
)

func TestPackageLifeCycle(t *testing.T) {
	t.Parallel()
	for name, format := range map[string]packageFormat{"deb": deb, "rpm": rpm} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := bootMachine(t)

			t.Log("an install starts the service, before nerdctl was ever used")
			m.runShell(format.install, version)
			m.assertEqual("the service", m.getServiceProperty("ActiveState")+" "+m.getServiceProperty("UnitFileState"), "active enabled")
			for _, completion := range []string{"/usr/share/bash-completion/completions/restartd", "/usr/share/fish/vendor_completions.d/restartd.fish", format.zshCompletion} {
				m.runCommand("grep", "-q", "restartd", completion)
			}
			web := m.runContainer("web", "always")
			stopped := m.runContainer("stopped", "unless-stopped")
			web.assertRestartByRestartd(1)
			web.assertRemovalLockUsed()
			m.runCommand("restartd", "doctor")
			m.runCommand("nerdctl", "stop", stopped.id)

			t.Log("an upgrade that rejects the settings leaves the old daemon running")
			m.configure("RESTARTD_MAX_DELAY=soon")
			output := m.runShell(format.upgrade+" || true", nextVersion)
			m.assertContains("the upgrade's output", output, "soon")
			m.assertContains("the upgrade's output", output, "old daemon was left running")
			m.assertDaemonVersion(version)
			web.assertRestartByRestartd(2)
			m.configure("")
			m.runShell(format.resume)
			m.assertDaemonVersion(nextVersion)

			t.Log("an upgrade replaces the daemon, keeps settings and counts, and releases nothing")
			const settings = "RESTARTD_MAX_DELAY=soon\n# The last one counts.\n RESTARTD_MAX_DELAY = \"30s\" \nRESTARTD_NO_RESTART_CODES=2, 64-78\nRESTARTD_NODE_NAME=a&b"
			m.configure(settings)
			m.runShell(format.upgrade, nextVersion)
			m.assertEqual("the settings", m.runCommand("cat", "/etc/restartd/restartd.env"), settings)
			m.assertContains("the daemon's environment", m.runCommand("cat", "/proc/"+m.getServiceProperty("MainPID")+"/environ"), "RESTARTD_MAX_DELAY=30s\x00")
			m.assertContains("the stopped container's log URI, which a release would restore", stopped.getLabel(logURILabel), disabledLogURIPrefix)
			web.assertRestartByRestartd(3)

			t.Log("an upgrade goes through while containerd is down")
			m.runCommand("systemctl", "stop", "containerd")
			before := m.getServiceProperty("MainPID")
			m.runShell(format.upgrade, nextVersion)
			if m.getServiceProperty("MainPID") == before {
				t.Fatal("the daemon was not restarted")
			}
			m.runCommand("systemctl", "start", "containerd")
			web.assertRestartByRestartd(4)
			web.assertEveryRunLogged()

			t.Log("a removal releases containers, in every namespace")
			m.configure("RESTARTD_NAMESPACE=another")
			m.runCommand("cp", "/usr/bin/restartd", "/root/")
			m.runShell(format.remove)
			m.assertEqual("the service", m.getServiceProperty("ActiveState")+" "+m.getServiceProperty("LoadState"), "inactive not-found")
			web.assertRestartByContainerd()
			assertAllStayStopped(stopped)

			t.Log("an install after a removal starts the service again, once a manually started daemon has exited")
			m.runShell("mkdir -p /etc/restartd")
			m.configure("")
			m.runCommand("systemd-run", "--unit", "by-hand", "/root/restartd", "run")
			m.waitForOutput("running, with", "/root/restartd", "doctor")
			m.assertContains("the install's output", m.runShell(format.install, nextVersion), "has not started yet")
			m.runCommand("systemctl", "stop", "by-hand")
			m.waitForOutput("ActiveState=active", "systemctl", "show", "-p", "ActiveState", "restartd")
			m.assertEqual("the service", m.getServiceProperty("UnitFileState"), "enabled")
			web.waitUntilTakenOver()

			t.Log("a removal that cannot release reports that")
			m.runCommand("systemctl", "stop", "containerd")
			m.assertContains("the removal's output", m.runShell(format.remove), "not handed back")
		})
	}
}

func TestServiceUnderSystemd(t *testing.T) {
	t.Parallel()
	m := bootMachine(t)
	m.runShell(deb.install, version)
	web := m.runContainer("web", "unless-stopped")

	t.Log("the sandbox allows metrics and webhooks")
	receiver := m.startWebhookReceiver()
	m.runShell("echo http://localhost:$1 | { "+readDocumentedScript(t, "webhooks.md", "webhook-url)")+"}", webhookPort)
	m.configure("RESTARTD_LISTEN=127.0.0.1:9479\nRESTARTD_WEBHOOK_URL_FILE=/etc/restartd/webhook-url")
	m.runCommand("systemctl", "restart", "restartd")
	web.assertRestartByRestartd(1)
	requireNoError(t, receiver.WaitForLog("container.restarted"))
	metrics, err := m.node.Run("busybox", "wget", "-qO-", "http://127.0.0.1:9479/metrics")
	requireNoError(t, err)
	m.assertContains("the metrics", metrics, "process_resident_memory_bytes")

	t.Log("the hardening is in force")
	m.runCommand("systemd-analyze", "verify", "--recursive-errors=no", "restartd.service")
	m.runCommand("systemd-analyze", "security", "--threshold=30", "--offline=true", "/usr/lib/systemd/system/restartd.service")
	pid := m.getServiceProperty("MainPID")
	m.assertNoPrivileges("/proc/" + pid)
	m.assertReadOnly("/proc/"+pid, "/etc", "/usr/bin", "/var/lib/containerd", "/run/systemd/system")
	// Only the setting: a node without CAP_SYS_RESOURCE cannot apply it.
	m.assertEqual("OOMScoreAdjust", m.getServiceProperty("OOMScoreAdjust"), "-999")

	t.Log("the daemon survives a restart of containerd")
	m.runCommand("systemctl", "restart", "containerd")
	web.assertRestartByRestartd(2)
	m.assertEqual("the daemon's process", m.getServiceProperty("MainPID"), pid)

	t.Log("the daemon notifies the watchdog, which replaces a frozen daemon")
	m.runShell(`mkdir -p /run/systemd/system/restartd.service.d
		printf '[Service]\nWatchdogSec=12s\nRestartSec=100ms\nTimeoutAbortSec=1s\n' >/run/systemd/system/restartd.service.d/hurry.conf
		systemctl daemon-reload && systemctl restart restartd && sleep 19`)
	m.assertEqual("restarts of a healthy daemon", m.getServiceProperty("NRestarts"), "0")
	m.runCommand("systemctl", "kill", "--signal", "STOP", "restartd")
	m.waitForServiceRestarts(1)
	m.waitUntil(func() error {
		_, err := m.tryCommand("sh", "-c", "journalctl --unit restartd | grep 'Watchdog timeout'")
		return err
	})

	t.Log("systemd's default start limit of 5 starts in 10 s is disabled")
	m.assertEqual("the start limit's interval", m.getServiceProperty("StartLimitIntervalUSec"), "0")
	for restarts := 2; restarts <= 8; restarts++ {
		m.runCommand("systemctl", "kill", "--signal", "KILL", "restartd")
		m.waitForServiceRestarts(restarts)
	}
	web.assertRestartByRestartd(3)

	t.Log("containers return after a reboot")
	m.reboot()
	web.waitForCurrentRun(5)
	web.assertRestartByRestartd(1)

	t.Log("and after one in which containerd and its directory appear after restartd starts")
	m.runCommand("systemctl", "disable", "containerd")
	m.reboot()
	m.assertEqual("the service", m.getServiceProperty("ActiveState"), "active")
	m.runCommand("test", "!", "-e", "/run/containerd")
	m.runCommand("systemctl", "start", "containerd")
	web.waitForCurrentRun(7)
	m.runCommand("test", "-s", "/run/containerd/restartd.lock")
	m.assertEqual("restarts of the daemon", m.getServiceProperty("NRestarts"), "0")
}

func (m *machine) waitForServiceRestarts(n int) {
	m.Helper()
	m.waitForOutput(fmt.Sprintf("NRestarts=%d\nActiveState=active", n), "systemctl", "show", "-p", "NRestarts,ActiveState", "restartd")
}

func TestBinaryInstalledAsDocumented(t *testing.T) {
	t.Parallel()
	m := bootMachine(t)
	_, err := m.node.Shell(`mkdir -p $1/src/dist && cp -r $2 $1/src && cp $3 $1/src/dist/restartd-linux-amd64`,
		machineRoot, getCheckoutPath("deploy"), getDistPath(t, "restartd-linux-"+runtime.GOARCH))
	requireNoError(t, err)

	m.runShell("cd /src\n" + readDocumentedScript(t, "install-systemd.md", "enable --now"))
	m.assertGracefulReboot()
	web := m.runContainer("web", "always")
	web.assertRestartByRestartd(1)

	m.runShell("cd /src\n" + readDocumentedScript(t, "install-systemd.md", "restartd.new"))
	web.assertRestartByRestartd(2)

	m.runShell(readDocumentedScript(t, "install-systemd.md", "disable --now"))
	web.assertRestartByContainerd()
}
