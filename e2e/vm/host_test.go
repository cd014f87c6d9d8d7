//go:build vm

package vm

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// restartPluginPeriod exceeds the default poll interval of containerd's restart plugin, which is 10 s.
const restartPluginPeriod = 15 * time.Second

func TestCoreScenario(t *testing.T) {
	g := newGuest(t, t.TempDir()).install()
	if controllers := g.runShell("cat /sys/fs/cgroup/cgroup.controllers"); !strings.Contains(controllers, "memory") {
		t.Fatalf("cgroup v2 has only the controllers %q", controllers)
	}
	web := g.newContainer("web", 8001).run("always")
	job := g.newContainer("job", 0).run("on-failure:2")
	finished := g.newContainer("finished", 0).run("on-failure")
	stopped := g.newContainer("stopped", 0).run("unless-stopped")
	waiting := g.newContainer("waiting", 0).run("unless-stopped", "--label restartd/delay=1h")

	t.Log("a limit, a clean exit, and a stop while running and during a backoff delay")
	job.startCrashLoop()
	job.WaitForRuns(3)
	finished.Exit(0)
	waiting.Exit(1)
	g.runShell("nerdctl stop stopped waiting; restartd set waiting delay=")
	web.Crash()
	web.assertRunning(2)

	t.Log("a crash while containerd is down, and one after restartd was killed")
	g.runShell("systemctl stop containerd")
	web.Exit(1)
	g.runShell("systemctl start containerd")
	web.assertRunning(3)
	g.runShell("systemctl kill --signal KILL restartd")
	web.Crash()
	web.assertRunning(4)

	t.Log("a power cut")
	g.runShell("sync")
	g.cutPower()
	g.boot()
	web.assertRunning(5)

	t.Log("removing the package stops no container, and releases them to containerd")
	g.runShell("dpkg -r restartd")
	web.assertRunning(5)
	web.Crash()
	g.requireNoWaitError(web.waitUntilServing(waitTimeout))
	job.assertNotRunning(3)
	for _, container := range []testContainer{finished, stopped, waiting} {
		container.assertNotRunning(1)
	}
}

func TestOutOfMemory(t *testing.T) {
	g := newGuest(t, t.TempDir()).install()
	hog := g.newContainer("hog", 8001).run("on-failure", "--memory 16m")
	const kills = 3
	for run := 2; run <= kills+1; run++ {
		hog.exceedMemoryLimit()
		hog.assertRunning(run)
	}
	if output := g.runShell("dmesg | grep 'Memory cgroup out of memory: Killed process .*(tail)'"); strings.Count(output, "(tail)") != kills {
		t.Errorf("the kernel did not kill it %d times:\n%s", kills, output)
	}
	// containerd loses about 5% of the OOM events.
	if output := g.runShell("restartd explain hog"); !strings.Contains(output, "out of memory") {
		t.Errorf("explain does not name the cause:\n%s", output)
	}
	if score := g.runShell("cat /proc/$(systemctl show --value -p MainPID restartd)/oom_score_adj"); score != "-999" {
		t.Errorf("the daemon's oom_score_adj is %s", score)
	}
}

func TestOrderlyReboot(t *testing.T) {
	g := newGuest(t, t.TempDir()).install()
	db := g.newContainer("db", 8001).run("on-failure:1", "--stop-signal QUIT --stop-timeout 30 -e DRAIN=12 -e STOP_CODE=3")
	// At its stop, api sends a request through the host's firewall to db's published port.
	api := g.newContainer("api", 8002).run("on-failure", "--label restartd/after=db -e DRAIN=2 -e NEEDS=http://10.4.0.1:8001/")
	slowStopper := g.newContainer("stubborn", 0).run("unless-stopped", "--stop-timeout 1 -e DRAIN=60")
	stopped, finished := g.newContainer("stopped", 0).run("unless-stopped"), g.newContainer("finished", 0).run("on-failure")
	finished.Exit(0)
	g.runShell("nerdctl stop stopped")

	g.runShell("systemctl restart containerd restartd; systemctl stop restartd; systemctl restart restartd-shutdown; systemctl start restartd")
	for _, container := range []testContainer{db, api, slowStopper} {
		container.assertStopEvents()
	}

	g.reboot()
	dbSignalled := db.assertStopEvents("signal QUIT", "end 3")[0]
	apiEnded := api.assertStopEvents("signal TERM", "answer db", "end 0")[2]
	slowStopper.assertStopEvents("signal TERM")
	if dbSignalled.uptime < apiEnded.uptime {
		t.Errorf("db was signalled at %v, and api ended at %v", dbSignalled.uptime, apiEnded.uptime)
	}
	for _, container := range []testContainer{db, api, slowStopper} {
		container.assertRunning(2)
	}
	if leaked := g.listLeakedAddresses(db, api); len(leaked) > 0 {
		t.Errorf("leaked IP addresses: %v", leaked)
	}

	t.Log("db still has its one retry")
	db.Crash()
	db.assertRunning(3)
	time.Sleep(restartPluginPeriod)
	stopped.assertNotRunning(1)
	finished.assertNotRunning(1)
}

func TestHostAddressAndDNSServerChange(t *testing.T) {
	g := newGuest(t, t.TempDir()).install()
	g.runShell("ip link add lan type bridge; ip address add 192.0.2.10/24 dev lan") // The link exists only until the reboot.
	web := g.newContainer("web", 8001).run("always", "--add-host hub:host-gateway")
	assertFilesContain := func(substrings ...string) {
		t.Helper()
		files := strings.Join(strings.Fields(g.runShell("nerdctl exec web cat /etc/hosts /etc/resolv.conf")), " ")
		for _, expected := range substrings {
			if !strings.Contains(files, expected) {
				t.Errorf("%q is missing from %q", expected, files)
			}
		}
	}
	assertFilesContain("192.0.2.10 hub", "nameserver 192.0.2.53")
	g.runShell("echo nameserver 198.51.100.53 >/etc/resolv.conf")
	g.reboot()
	web.assertRunning(2)
	assertFilesContain("10.4.0.1 hub", "nameserver 198.51.100.53")
}

// assertStopEvents checks that the events recorded during stops equal expected, and returns them.
func (container testContainer) assertStopEvents(expected ...string) []event {
	container.Helper()
	events := container.program.readEvents("signal", "answer", "end")
	var actual []string
	for _, e := range events {
		actual = append(actual, e.kind+" "+e.detail)
	}
	if !slices.Equal(actual, expected) {
		container.Fatalf("%s recorded %q, expected %q", container.Name, actual, expected)
	}
	return events
}
