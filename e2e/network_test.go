//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
	"github.com/restartd/restartd/internal/testnode/workload"
)

// nginx resolves a host name once, at startup. It uses the node's libraries through bind mounts.
const (
	proxyConfig = `daemon off; user root; pid /tmp/pid; error_log stderr; events {}
http {
	access_log off;
	client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
	server { listen 80; location / { proxy_pass http://app:8080; } }
}`
	proxyProject = `services:
  app:
    image: %[1]s
    restart: always
    environment: [ANSWER=app]
    volumes: [%[2]q]
  proxy:
    image: %[1]s
    restart: always
    depends_on: [app]
    labels: {restartd/after: app}
    command: [/nginx/nginx, -c, /nginx.conf]
    ports: ["8081:80"]
    volumes: ["%[3]s:/nginx:ro", "/opt/nginx.conf:/nginx.conf:ro", "/etc/passwd:/etc/passwd:ro", "/etc/group:/etc/group:ro", "/usr/lib:/lib:ro"%[4]s]
`
)

func TestProxyReachesUpstreamAfterUpstreamRestart(t *testing.T) {
	h := startNode(t)
	nginx, err := testnode.GetToolDirectory("nginx-debian")
	h.requireNoError(err)
	a, loader := h.newContainer("site-app-1"), ""
	if _, err := os.Stat("/lib64"); err == nil {
		loader = `, "/lib64:/lib64:ro"`
	}
	h.runShell(`echo "$1" >/opt/nginx.conf; echo "$2" >/opt/compose.yaml; nerdctl compose -p site -f /opt/compose.yaml up -d --pull never`,
		proxyConfig, fmt.Sprintf(proxyProject, testnode.Image, a.VolumeFlag, nginx, loader))
	assertSiteResponds := func() { h.waitForAnswer("tcp", "127.0.0.1", 8081, "app") }
	assertSiteResponds()
	for range 3 {
		a.Crash()
		assertSiteResponds()
	}
	if restarts := h.runCommand("nerdctl", "inspect", "-f", `{{index .Config.Labels "`+countLabel+`"}}`, "site-proxy-1"); restarts != "" && restarts != "0" {
		t.Errorf("the proxy was restarted %s times, so it may have looked the name up again", restarts)
	}
	h.reboot(h.node.PowerCut)
	assertSiteResponds()
	server{testContainer: a}.assertSameAddresses()
}

func TestRestartKeepsEndpointOnOneNetwork(t *testing.T) {
	h := startNode(t)
	h.runCommand("nerdctl", "network", "create", "--ipv6", "--subnet", "10.9.0.0/24", "--subnet", "fd00:9::/64", "--opt", "mtu=1400", "six")
	plain, six := h.runServer("plain", 8081, "always"), h.runServer("six", 8082, "always", "--network", "six")
	for _, s := range []server{plain, six} {
		const inside = `ip route; ip link show eth0 | grep -o 'mtu [0-9]*'; grep -v ^# /etc/hosts | sort`
		getStartTime := func() string { return h.runCommand("nerdctl", "inspect", "-f", "{{.State.StartedAt}}", s.Name) }
		before := h.runCommand("nerdctl", "exec", s.Name, "sh", "-c", inside)
		for _, setup := range []setupKind{fastSetup, fullSetup, fastSetup} {
			h.runCommand("nerdctl", "exec", "--privileged", s.Name, "ip", "route", "add", "192.0.2.0/24", "dev", "eth0") // The next run must not find it.
			started := getStartTime()
			s.crashAndAssertSetup(setup)
			s.assertServing()
			s.assertSameLinks()
			if after := h.runCommand("nerdctl", "exec", s.Name, "sh", "-c", inside); after != before {
				t.Errorf("after %s, %s has\n%s\nexpected\n%s", setup, s.Name, after, before)
			}
			if getStartTime() == started {
				t.Errorf("after %s, nerdctl inspect shows the old start of %s", setup, s.Name)
			}
		}
	}
	h.assertNetworkResources(plain.getExpectedEndpoint(), six.getExpectedEndpoint())

	h.runCommand("truncate", "--size", "0", "/var/lib/cni/networks/six/"+six.getLastRun().Addresses()[0]) // A real power cut truncates a new IP allocation file.
	h.reboot(h.node.PowerCut)
	for _, s := range []server{plain, six} {
		s.WaitForRuns(5)
		s.assertServing()
		s.assertSameAddresses()
	}
	// containerd tears the network down before restartd receives the exit event.
	plain.waitUntilSupervised()
	h.runCommand("pkill", "-KILL", "-f", "containerd-shim.* -id "+plain.key.ID)
	plain.WaitForRuns(6)
	plain.assertServing()
	plain.assertSameLinks()
	h.assertNetworkResources(plain.getExpectedEndpoint(), six.getExpectedEndpoint())
	h.runCommand("nerdctl", "rm", "-f", "plain", "six")
	h.assertNetworkResources()
}

func TestRestartKeepsEndpointsOnSeveralNetworks(t *testing.T) {
	h := startNode(t, "--max-delay", "200ms")
	h.runCommand("nerdctl", "network", "create", "--ipv6", "--subnet", "10.9.0.0/24", "--subnet", "fd00:9::/64", "six")
	var servers []server
	for i, name := range []string{"one", "two"} {
		servers = append(servers, h.runServer(name, 8081+i, "always", "--network", "bridge", "--network", "six"))
	}
	servers[0].crashAndAssertSetup(fastSetup)
	servers[0].assertSameLinks()
	for _, s := range servers {
		s.StartCrashLoop(1)
	}
	for _, s := range servers {
		s.WaitForRuns(5)
		s.SetPlan(workload.Plan{})
	}
	for _, s := range servers {
		s.assertServing()
		s.assertSameAddresses()
	}
	h.assertNetworkResources(servers[0].getExpectedEndpoint(), servers[1].getExpectedEndpoint())
}

func TestFastSetupRequiresSupportedConfiguration(t *testing.T) {
	h := startNode(t)
	h.runShell(`mkdir -p /etc/cni/net.d; echo '{"cniVersion": "1.0.0", "name": "tuned", "plugins": [
		{"type": "bridge", "bridge": "tuned0", "isGateway": true, "ipMasq": true, "ipam": {"type": "host-local", "subnet": "10.8.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}},
		{"type": "portmap", "capabilities": {"portMappings": true}},
		{"type": "tuning", "sysctl": {"net.core.somaxconn": "77"}}]}' >/etc/cni/net.d/tuned.conflist`)
	tuned := h.runServer("tuned", 8081, "always", "--network", "tuned")
	tuned.crashAndAssertSetup(fullSetup)
	tuned.assertServing()
	tuned.assertSameAddresses()
	h.assertContains(h.runCommand("nerdctl", "exec", "tuned", "cat", "/proc/sys/net/core/somaxconn"), "77")

	pidFile := h.runContainer("pidfile", "always", "--pidfile", "/run/app.pid")
	pidFile.crashAndAssertSetup(fullSetup)
	h.assertContains(h.runCommand("cat", "/run/app.pid"), fmt.Sprint(pidFile.getTask().Pid))

	withSysctl := h.runServer("sysctl", 8082, "always", "--sysctl", "net.ipv4.conf.eth0.rp_filter=2")
	withSysctl.crashAndAssertSetup(fastSetup)
	withSysctl.assertServing()

	none, onHost := h.runContainer("none", "always", "--add-host", "db:192.0.2.9"), h.runContainer("host", "always", "--network", "host")
	none.crashAndAssertSetup(fastSetup)
	onHost.crashAndAssertSetup(fastSetup)
	none.crashAndAssertSetup(fullSetup)
	tuned.crashAndAssertSetup(fullSetup) // This writes every hosts file anew.
	h.assertContains(h.runCommand("nerdctl", "exec", "none", "cat", "/etc/hosts"), "192.0.2.9 db")
	h.assertNetworkResources(tuned.getExpectedEndpoint(), withSysctl.getExpectedEndpoint(), pidFile.getReleasedEndpoint(), none.getReleasedEndpoint(), onHost.getReleasedEndpoint())
}

func TestFullSetupRepairsNetwork(t *testing.T) {
	h := startNode(t)
	s := h.runServer("app", 8081, "always")
	s.crashAndAssertSetup(fastSetup)
	h.runShell(`iptables -t nat -F; iptables -t nat -X`)
	if answer, err := h.node.SendRequest("tcp", "127.0.0.1", s.port); err == nil {
		t.Fatalf("with no rules, the port answered %q", answer)
	}
	s.crashAndAssertSetup(fullSetup)
	s.assertServing()

	// Only the fast network setup needs this plugin.
	h.runShell(`mount --bind /bin/false /usr/lib/cni/static`)
	s.crashAndAssertSetup(fullSetup)
	s.assertServing()
	s.assertSameAddresses()
	h.assertNetworkResources(s.getExpectedEndpoint())
}

func TestRestartDoesNotReuseAddressOfAnotherContainer(t *testing.T) {
	h := startNode(t, "--stale-stop-after", "1s")
	s := h.runServer("app", 8081, "always", "--stop-timeout", "1")
	address := s.getLastRun().Addresses()[0]
	h.runCommand("nerdctl", "kill", "-s", "HUP", "app") // This releases the IP allocation.
	h.runCommand("restartd", "start", "app")
	s.waitUntilSupervised()
	other := h.runServer("other", 8082, "always", "--ip", address)
	s.crashAndAssertSetup(fullSetup)
	if actual := s.getLastRun().Addresses()[0]; actual == address {
		t.Fatalf("both containers are at %s", actual)
	}
	h.assertContains(s.explain(), "gave up its old address")
	s.assertServing()
	other.assertServing()
	h.assertNetworkResources(s.getExpectedEndpoint(), other.getExpectedEndpoint())
}

func TestRestartRemovesLinksOfPreviousNamespace(t *testing.T) {
	h := startNode(t)
	s := h.runServer("app", 8081, "always")
	var endpoints []testnode.ExpectedEndpoint
	for i, setup := range []setupKind{fastSetup, fullSetup} {
		// With no policy, it stays in the old namespace.
		name := fmt.Sprint("sharer", i)
		id := h.runCommand("nerdctl", "run", "-d", "--name", name, "--network", "container:app", testnode.Image, "sleep", "1h")
		endpoints = append(endpoints, testnode.ExpectedEndpoint{ID: id, Name: name})
		s.crashAndAssertSetup(setup)
		s.assertServing()
		h.assertNetworkResources(append(endpoints, s.getExpectedEndpoint())...)
	}
	s.assertSameAddresses()
}

func TestHookScriptRunsUnderEachShell(t *testing.T) {
	h := startNode(t)
	h.runShell(`mkdir /run/bin{,.work}; mount -t overlay -o lowerdir=/usr/bin,upperdir=/run/bin,workdir=/run/bin.work overlay /usr/bin`)
	for i, shell := range []string{"dash", "bash", "busybox"} {
		h.runCommand("ln", "-sf", shell, "/bin/sh")
		s := h.runServer(shell, 8081+i, "always")
		s.crashAndAssertSetup(fastSetup)
		s.crashAndAssertSetup(fullSetup)
		s.assertServing()
		s.assertSameLinks()
		h.runCommand("restartd", "stop", shell)
		h.assertNetworkResources(s.getReleasedEndpoint())
		h.runCommand("nerdctl", "rm", shell)
	}
}

func TestStopCommandReleasesPortsAndKeepsName(t *testing.T) {
	h := startNode(t)
	s := h.runServer("app", 8081, "always")
	h.runCommand("restartd", "stop", "app")
	h.assertNetworkResources(s.getReleasedEndpoint())
	h.assertContains(h.runCommand("nerdctl", "ps", "-a"), "Exited (0)")
	other := h.runServer("other", 8081, "no")
	other.assertServing()
	h.runCommand("nerdctl", "rm", "-f", "other")

	h.runCommand("restartd", "start", "app")
	s.WaitForRuns(2)
	s.assertServing()
	s.assertSameAddresses()
	h.runCommand("restartd", "stop", "app")
	s.start("start")
	s.assertServing()
	h.assertNetworkResources(s.getExpectedEndpoint())
	h.runCommand("restartd", "stop", "app")
	h.runCommand("nerdctl", "rm", "app")
	h.assertNetworkResources()
	if left := h.runShell(`ctr namespaces ls -q | grep -vx default || true; find /run/containerd -name 'hook-runner-*'`); left != "" {
		t.Errorf("leaked resources: %s", left)
	}
}

func TestFailedStartReleasesNetworkAndKeepsName(t *testing.T) {
	h := startNode(t, "--max-delay", "1s")
	h.runCommand("mkdir", "/opt/data")
	s := h.runServer("app", 8081, "always", "--mount", "type=bind,src=/opt/data,dst=/data")
	h.runCommand("mv", "/opt/data", "/opt/away")
	s.Exit(1)
	h.waitForText("/opt/data", func() string { return s.getReport().StartError })
	h.assertNetworkResources(s.getReleasedEndpoint())
	time.Sleep(time.Second) // Let several backoff delays expire, each with a failed start.
	h.runCommand("mv", "/opt/away", "/opt/data")
	s.WaitForRuns(2)
	s.assertServing()
	s.assertSameAddresses()
	h.assertNetworkResources(s.getExpectedEndpoint())
}
