//go:build deploy

package deploy

import (
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode/workload"
)

// assertGracefulReboot requires that restartd is installed on the machine.
func (m *machine) assertGracefulReboot() {
	m.Helper()
	db := m.runContainer("db", "on-failure", "--stop-signal", "INT")
	api := m.runContainer("api", "on-failure", "--label", "restartd/after=db")
	api.SetPlan(workload.Plan{StopDelay: time.Second})
	api.waitForPhase("running")
	m.reboot()
	db.waitForCurrentRun(2)
	api.waitForCurrentRun(2)
	signals, apiEnd := db.ReadRuns()[0].Signals, api.ReadRuns()[0].End
	if len(signals) != 1 || signals[0].Signal != syscall.SIGINT || apiEnd.IsZero() || signals[0].Time.Before(apiEnd) {
		m.Fatalf("db got %v, expected one SIGINT after api's exit at %v", signals, apiEnd)
	}
}

func TestOnlyAShutdownStopsContainers(t *testing.T) {
	t.Parallel()
	m := bootMachine(t)
	m.runShell(deb.install, version)

	t.Log("an upgrade starts the unit, as from a version without it")
	m.runCommand("systemctl", "stop", "restartd-shutdown")
	m.runShell(deb.upgrade, nextVersion)
	m.runCommand("systemd-analyze", "verify", "--recursive-errors=no", "restartd-shutdown.service")
	m.assertGracefulReboot()

	web := m.runContainer("web", "always")
	web.waitForPhase("running")
	for _, step := range []string{
		"systemctl restart containerd", "systemctl restart restartd", deb.upgrade,
		"systemctl stop restartd; systemctl restart restartd-shutdown", "systemctl stop containerd; systemctl start containerd", deb.remove,
	} {
		m.runShell(step, nextVersion)
		if runs := web.ReadRuns(); len(runs) != 1 || len(runs[0].Signals) > 0 || !web.IsRunning() {
			t.Fatalf("%s signaled or restarted a container: %v", step, runs)
		}
	}
	m.assertEqual("the remaining units", m.runCommand("systemctl", "list-units", "--all", "--no-legend", "restartd*"), "")
}
