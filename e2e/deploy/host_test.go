//go:build deploy

package deploy

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
)

// host is where commands run: a test node, or a machine inside one.
type host struct {
	*testing.T
	node *testnode.Node
	// enterPrefix is the command prefix that enters the machine from the node.
	enterPrefix []string
	// workloadDirectory is the path of the node's workload directory on this host.
	workloadDirectory string
	network           string
}

func newHost(t *testing.T, options testnode.Options) host {
	t.Helper()
	node := testnode.StartForTest(t, options)
	return host{T: t, node: node, workloadDirectory: node.Dir + "/workloads", network: "bridge"}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (h host) tryCommand(argv ...string) (string, error) {
	return h.node.Run(slices.Concat(h.enterPrefix, argv)...)
}

func (h host) runCommand(argv ...string) string {
	h.Helper()
	out, err := h.tryCommand(argv...)
	if err != nil {
		h.Fatalf("%v\n%s", err, out)
	}
	return out
}

// runShell runs script with args as its positional parameters, and returns its combined output.
func (h host) runShell(script string, args ...string) string {
	h.Helper()
	return h.runCommand(append([]string{"sh", "-euc", "exec 2>&1\n" + script, "sh"}, args...)...)
}

func (h host) startProcess(argv ...string) *testnode.Process {
	h.Helper()
	process, err := h.node.Start(argv...)
	requireNoError(h.T, err)
	return process
}

const webhookPort = "8099"

// startWebhookReceiver logs the first request that it receives, and never responds.
func (h host) startWebhookReceiver() *testnode.Process {
	h.Helper()
	return h.startProcess("sh", "-c", "sleep 3600 | busybox nc -l -p "+webhookPort)
}

func (h host) assertEqual(description, actual, expected string) {
	h.Helper()
	if actual != expected {
		h.Fatalf("%s: got %q, expected %q", description, actual, expected)
	}
}

func (h host) assertContains(description, actual, expected string) {
	h.Helper()
	if !strings.Contains(actual, expected) {
		h.Fatalf("%s: got %q, expected it to contain %q", description, actual, expected)
	}
}

var waitOptions = testnode.WaitOptions{Timeout: 3 * time.Minute, Interval: 300 * time.Millisecond}

// waitUntil calls attempt until it returns nil, and fails the test with its last error on a timeout.
func (h host) waitUntil(attempt func() error) {
	h.Helper()
	_, err := testnode.WaitUntil("a successful attempt", waitOptions, func() (error, bool) {
		err := attempt()
		return err, err == nil
	})
	requireNoError(h.T, err)
}

// waitForOutput waits until argv succeeds and its output contains expected.
func (h host) waitForOutput(expected string, argv ...string) {
	h.Helper()
	h.waitUntil(func() error {
		out, err := h.tryCommand(argv...)
		if err == nil && !strings.Contains(out, expected) {
			err = fmt.Errorf("%q printed %q, expected %q", argv, out, expected)
		}
		return err
	})
}

var shellBlockPattern = regexp.MustCompile("(?s)```sh\n(.*?)```")

// readDocumentedScript returns the only shell block of docs/page that contains text.
func readDocumentedScript(t *testing.T, page, text string) string {
	t.Helper()
	content, err := os.ReadFile(getCheckoutPath("docs/" + page))
	requireNoError(t, err)
	var scripts []string
	for _, block := range shellBlockPattern.FindAllStringSubmatch(string(content), -1) {
		if strings.Contains(block[1], text) {
			scripts = append(scripts, block[1])
		}
	}
	if len(scripts) != 1 {
		t.Fatalf("%s has %d shell blocks with %q, expected 1", page, len(scripts), text)
	}
	return scripts[0]
}
