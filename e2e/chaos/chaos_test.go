//go:build e2e

// Package chaos runs rounds of random crashes, commands and faults on a test node. After each round it compares the
// workloads' records with a model of Docker's restart behavior.
package chaos

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/testnode"
)

var (
	seed           = flag.Uint64("seed", 1, "the random seed; timing is not reproducible")
	containerCount = flag.Int("containers", 12, "the number of containers")
	minActionCount = flag.Int("actions", 60, "the minimum number of faults and commands")
)

var daemonFlags = []string{"--max-delay", "1s", "--after-timeout", "3s", "--stale-stop-after", "24h", "--listen", "127.0.0.1:9479"}

type chaosTest struct {
	*testing.T
	node       *testnode.Node
	client     *containerd.Client
	containers []*containerModel
	// fault is the fault of the current round.
	fault fault
	// commandLock is read-locked during a user's command, and write-locked while containerd is down, because the outcome of an
	// interrupted command is undefined.
	commandLock sync.RWMutex

	mu         sync.Mutex
	statistics map[string]int
}

func (r *chaosTest) incrementStatistic(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.statistics[name]++
}

func (r *chaosTest) assertNoError(err error) {
	r.Helper()
	if err != nil {
		r.Error(err)
	}
}

func TestChaos(t *testing.T) {
	r := &chaosTest{T: t, node: testnode.StartForTest(t, testnode.Options{OwnDisk: true}), statistics: map[string]int{}}
	client, err := containerd.NewClient(r.node.GetSocketPath())
	if err != nil {
		t.Fatal(err)
	}
	r.client = client
	defer r.client.Close()
	if err := r.node.StartRestartd(daemonFlags...); err != nil {
		t.Fatal(err)
	}
	for i := range *containerCount {
		r.containers = append(r.containers, r.newContainerModel(i))
		r.containers[i].create()
	}
	r.checkRound(noFault)

	random := rand.New(rand.NewPCG(*seed, 0))
	startTime, actionCount, roundCount := time.Now(), 0, 0
	// The first rounds inject a fixed list of faults. The last rounds do not kill restartd, so that leaks can accumulate.
	initialFaults := []fault{killRestartd, killContainerd, powerCut, termBoth}
	for ; actionCount < *minActionCount*9/10 || roundCount < len(initialFaults); roundCount++ {
		f := faults[random.IntN(len(faults))]
		if roundCount < len(initialFaults) {
			f = initialFaults[roundCount]
		}
		actionCount += r.runRound(random, f)
	}
	actionCount += r.runRound(random, killContainerd)
	roundCount++
	for first := true; first || actionCount < *minActionCount; first, roundCount = false, roundCount+1 {
		actionCount += r.runRound(random, noFault)
	}
	r.checkTaskLeaks()
	r.checkGoroutineLeaks()
	r.checkEmptyNode()

	t.Logf("seed %d: %d containers, %d faults and commands in %d rounds, %s", *seed, *containerCount, actionCount, roundCount, time.Since(startTime).Round(time.Second))
	for _, kind := range violationKinds {
		r.statistics[kind] += 0
	}
	for _, name := range slices.Sorted(maps.Keys(r.statistics)) {
		t.Logf("%6d %s", r.statistics[name], name)
	}
}

// runRound acts on half of the containers, injects f at a random index among those actions, and checks the result. It
// returns the number of actions and faults.
func (r *chaosTest) runRound(random *rand.Rand, f fault) (actionCount int) {
	r.fault = f
	var steps []func()
	for _, i := range random.Perm(len(r.containers))[:len(r.containers)/2] {
		c := r.containers[i]
		if actions := c.listActions(); len(actions) > 0 {
			a, delay := actions[random.IntN(len(actions))], time.Duration(random.IntN(300))*time.Millisecond
			steps = append(steps, func() {
				r.incrementStatistic("action: " + a.name)
				c.lastAction = a.name
				a.execute(c, delay)
			})
		}
	}
	if f != noFault {
		delay := time.Duration(random.IntN(400)) * time.Millisecond
		steps = slices.Insert(steps, random.IntN(len(steps)+1), func() { r.injectFault(f, delay) })
	}
	var group errgroup.Group
	group.SetLimit(5)
	for _, step := range steps {
		group.Go(func() error {
			step()
			return nil
		})
	}
	_ = group.Wait() // The actions report errors through testing.T.
	if f == powerCut {
		r.injectPowerCut(random)
	}
	r.checkRound(f)
	return len(steps)
}

type fault string

const (
	noFault        fault = ""
	killRestartd   fault = "SIGKILL of restartd, three times"
	killContainerd fault = "SIGKILL of containerd"
	killBoth       fault = "SIGKILL of both"
	termContainerd fault = "SIGTERM of containerd"
	termBoth       fault = "SIGTERM of containerd, and SIGKILL of restartd"
	powerCut       fault = "power cut"
)

var faults = []fault{killRestartd, killRestartd, killRestartd, killContainerd, termContainerd, killBoth, termBoth, powerCut, noFault}

func (r *chaosTest) injectFault(f fault, delay time.Duration) {
	r.incrementStatistic("fault: " + string(f))
	restartRestartd := func(whileStopped func()) {
		r.assertNoError(r.node.StopRestartd(syscall.SIGKILL))
		whileStopped()
		r.assertNoError(r.node.StartRestartd(daemonFlags...))
	}
	containerdSignal := syscall.SIGKILL
	if f == termContainerd || f == termBoth {
		containerdSignal = syscall.SIGTERM
	}
	restartContainerd := func() {
		r.assertNoError(r.node.StopContainerd(containerdSignal))
		time.Sleep(delay)
		r.assertNoError(r.node.StartContainerd())
	}
	time.Sleep(delay)
	switch f {
	case killRestartd:
		for range 3 {
			restartRestartd(func() { time.Sleep(delay) })
			time.Sleep(delay / 2)
		}
	case killContainerd, killBoth, termContainerd, termBoth:
		r.commandLock.Lock()
		defer r.commandLock.Unlock()
		r.waitForSavedStops()
		if f == killBoth || f == termBoth {
			restartRestartd(restartContainerd)
		} else {
			restartContainerd()
		}
	default: // runRound injects a power cut after all actions.
	}
}

func (r *chaosTest) injectPowerCut(random *rand.Rand) {
	for _, c := range r.containers {
		c.waitUntilSafeForPowerCut()
	}
	// Crash some containers, so that restarts are in progress at the power cut.
	for _, c := range r.containers {
		if random.IntN(4) == 0 && c.state == stateRunning && c.provider == nil && c.policy != limitedPolicy && c.workload.IsRunning() {
			c.exit(1)
		}
	}
	time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
	if err := r.node.PowerCut(); err != nil {
		r.Fatal(err)
	}
	for _, c := range r.containers {
		c.expectReboot()
	}
	r.assertNoError(r.node.PowerOn())
	r.assertNoError(r.node.StartRestartd(daemonFlags...))
}
