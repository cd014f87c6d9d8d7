//go:build vm

package vm

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

var (
	cutCount      = flag.Int("cuts", 10, "how many times TestPowerCuts cuts the power")
	seed          = flag.Uint64("seed", 1, "the random seed for the timing of the power cuts")
	diskDirectory = flag.String("disks", "", "a directory in which TestPowerCuts keeps the guest's disks, so that the next run checks the last cut and continues")
)

// The test appends these event kinds to a workload's record.
const (
	userStopped = "user-stopped"
	userStarts  = "user-starts"
)

// powerCutScenario is a guest with few containers, so that it boots quickly. Their expected state follows from their
// records.
type powerCutScenario struct {
	*guest
	random *rand.Rand
	// fixed and web must always serve. toggled is stopped and started between cuts. stopped and finished must never run again.
	fixed, web, toggled, stopped, finished testContainer
	// bootDuration is the time that the last boot took until every container served.
	bootDuration time.Duration
	failures     failureCounts
}

type failureCounts struct{ downContainers, lostStops, leakedAddresses, changedAddresses int }

// cutWindow is a situation in which the power is cut. enter produces it, and returns its duration.
type cutWindow struct {
	name  string
	enter func(*powerCutScenario) time.Duration
}

var cutWindows = []cutWindow{
	{"while idle", func(*powerCutScenario) time.Duration { return 10 * time.Second }},
	{"after a crash", func(s *powerCutScenario) time.Duration {
		s.pickServer().program.sendCommand("exit 1")
		return 6 * time.Second
	}},
	{"in a crash loop", func(s *powerCutScenario) time.Duration { s.pickServer().startCrashLoop(); return 20 * time.Second }},
	{"after a stop or start", func(s *powerCutScenario) time.Duration { s.toggleContainer(); return 2 * time.Second }},
	{"during a shutdown", func(s *powerCutScenario) time.Duration { s.beginReboot(); return 6 * time.Second }},
}

// Containers start in the second half of a boot, so two thirds of the cuts fall in that half.
var bootWindow = cutWindow{"during a boot", func(s *powerCutScenario) time.Duration {
	s.powerOn()
	if s.random.IntN(3) > 0 {
		time.Sleep(s.bootDuration / 2)
	}
	return s.bootDuration / 2
}}

// Each boot checks the previous cut and sets up the next, unless the next cut interrupts it.
func TestPowerCuts(t *testing.T) {
	s := openPowerCutScenario(t)
	cutCounts := map[string]int{}
	for cut := 1; cut <= *cutCount; cut++ {
		next := bootWindow
		if s.qemu != nil {
			next = cutWindows[s.random.IntN(len(cutWindows))]
		}
		startTime := time.Now()
		time.Sleep(s.getRandomDuration(next.enter(s)))
		s.cutPower()
		cutCounts[next.name]++
		t.Logf("cut %d: %s, %.1f s in", cut, next.name, time.Since(startTime).Seconds())
		switch last := cut == *cutCount; {
		case last && *diskDirectory != "":
			t.Log("the next run on these disks checks that cut")
		case last || s.random.IntN(3) > 0:
			s.bootAndCheck()
		}
	}
	t.Logf("seed %d, %d cuts %v: %d containers down, %d stops lost, %d addresses leaked, %d addresses changed",
		*seed, *cutCount, cutCounts, s.failures.downContainers, s.failures.lostStops, s.failures.leakedAddresses, s.failures.changedAddresses)
}

func openPowerCutScenario(t *testing.T) *powerCutScenario {
	g := newGuest(t, cmp.Or(*diskDirectory, t.TempDir()))
	s := &powerCutScenario{
		guest: g, random: rand.New(rand.NewPCG(*seed, 0)), bootDuration: 30 * time.Second,
		fixed: g.newContainer("fixed", 8001), web: g.newContainer("web", 8002),
		toggled: g.newContainer("toggled", 0), stopped: g.newContainer("stopped", 8003), finished: g.newContainer("finished", 0),
	}
	if _, err := os.Stat(filepath.Join(g.dir, "record.img")); err != nil {
		g.install()
		s.createContainers()
		g.cutPower()
	}
	s.bootAndCheck()
	return s
}

func (s *powerCutScenario) createContainers() {
	s.finished.run("on-failure").Exit(0)
	s.finished.recordEvent(userStopped)
	s.stopped.run("unless-stopped")
	s.runShell("nerdctl stop stopped")
	s.stopped.recordEvent(userStopped)
	s.fixed.run("always", "--ip 10.4.0.200")
	s.web.run("on-failure")
	s.toggled.run("unless-stopped")
	s.runShell("sync")
}

func (s *powerCutScenario) getRandomDuration(limit time.Duration) time.Duration {
	return time.Duration(s.random.Float64() * float64(limit))
}

func (s *powerCutScenario) pickServer() testContainer {
	return []testContainer{s.fixed, s.web}[s.random.IntN(2)]
}

func (s *powerCutScenario) toggleContainer() {
	program := []string{"nerdctl", "restartd"}[s.random.IntN(2)]
	if expected, _ := s.toggled.readDesiredState(); expected {
		s.runShell("%s stop toggled", program)
		s.toggled.recordEvent(userStopped)
	} else {
		s.toggled.recordEvent(userStarts)
		s.runShell("%s start toggled", program)
	}
}

func (container testContainer) recordEvent(kind string) {
	container.runShell("echo %s 0 %s >>/record/%s/events", container.bootID, kind, container.Name)
}

// readDesiredState reports whether the container should be running, and whether it ever started while it should not.
func (container testContainer) readDesiredState() (expected, startedWhileStopped bool) {
	expected = true
	for _, e := range container.program.readEvents("start", userStopped, userStarts) {
		if e.kind == "start" {
			startedWhileStopped = startedWhileStopped || !expected
		} else {
			expected = e.kind == userStarts
		}
	}
	return expected, startedWhileStopped
}

func (s *powerCutScenario) bootAndCheck() {
	startTime, before := time.Now(), s.failures
	s.boot()
	expectedRunning := []testContainer{s.fixed, s.web}
	if expected, _ := s.toggled.readDesiredState(); expected {
		expectedRunning = append(expectedRunning, s.toggled)
	}
	for _, container := range expectedRunning {
		if err := container.waitUntilServing(waitTimeout - time.Since(startTime)); err != nil {
			s.failures.downContainers++
			s.Error(err)
		}
	}
	if s.failures == before {
		s.bootDuration = time.Since(startTime)
	}

	for _, container := range []testContainer{s.fixed, s.web} {
		if address := container.ReadRuns()[0].detail; container.isServing() && !container.respondsAt(address, 8080) {
			s.failures.changedAddresses++
			s.Errorf("%s no longer responds at %s", container.Name, address)
		}
	}
	if leaked := s.listLeakedAddresses(s.fixed, s.web); len(leaked) > 0 {
		s.failures.leakedAddresses += len(leaked)
		s.Errorf("leaked IP addresses: %v", leaked)
	}
	for _, container := range []testContainer{s.toggled, s.stopped, s.finished} {
		if _, startedWhileStopped := container.readDesiredState(); startedWhileStopped || (!slices.Contains(expectedRunning, container) && container.IsRunning()) {
			s.failures.lostStops++
			s.Errorf("%s has run, expected it to stay stopped", container.Name)
		}
	}
	s.Logf("checked %.0f s after power-on", time.Since(startTime).Seconds())
	if s.failures != before {
		s.Log(s.collectDiagnostics())
		s.recreateContainers()
	}
}

// recreateContainers prevents one failure from being counted again at every later boot.
func (s *powerCutScenario) recreateContainers() {
	s.runShell("nerdctl rm -f fixed web toggled stopped finished; cd /record; rm -rf fixed web toggled stopped finished /var/lib/cni/networks/bridge")
	s.createContainers()
}

// The power cut precedes any sync of the image, the network configuration and the IP allocation.
func TestPowerCutSoonAfterAFirstStart(t *testing.T) {
	g := newGuest(t, t.TempDir()).install()
	web := g.newContainer("web", 8001).run("always", "--ip 10.4.0.200")
	time.Sleep(5 * time.Second)
	g.cutPower()
	g.boot()
	web.assertRunning(2)
}
