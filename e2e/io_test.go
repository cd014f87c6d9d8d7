//go:build e2e

package e2e

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestOutputOfEveryRunIsLogged(t *testing.T) {
	h := startNode(t)
	terminal, plain, silent := h.runContainer("terminal", "always", "-t"), h.runContainer("plain", "always"), h.runContainer("silent", "always", "--log-driver", "none")
	toFile, toNowhere := h.runWithCtr("to-file", "always", "--log-uri", "file:///var/log/to-file"), h.runWithCtr("to-nowhere", "always")
	// The container used the terminal of ctr, which has exited.
	detached := h.newContainer("detached")
	h.runCommand("script", "-qec", "ctr run -d -t "+strings.Join(detached.BuildCtrArgs("always"), " "), "/dev/null")
	detached.WaitForRuns(1)
	detached.waitUntilSupervised()
	containers := []*testContainer{terminal, plain, silent, toFile, toNowhere, detached}
	for _, a := range containers {
		a.Crash()
	}
	h.reboot(h.node.PowerCut)
	for _, a := range containers {
		a.WaitForRuns(3)
	}

	h.killDaemon()
	// Output without a reader is discarded without an error.
	h.runCommand("nerdctl", "exec", "silent", "sh", "-c", "ls -l /proc/1/fd/1 | grep -q '^l.w'")
	h.runCommand("nerdctl", "exec", "terminal", "sh", "-c", "test -t 3 3>/proc/1/fd/1")
	for _, script := range []string{"nerdctl logs terminal", "nerdctl logs plain", "cat /var/log/to-file"} {
		if name, viaNerdctl := strings.CutPrefix(script, "nerdctl logs "); viaNerdctl {
			h.runCommand("nerdctl", "exec", name, "sh", "-c", "echo alone >/proc/1/fd/1")
		} else {
			h.runCommand("ctr", "tasks", "exec", "--exec-id", "say", "to-file", "sh", "-c", "echo alone >/proc/1/fd/1")
		}
		h.waitUntil(script+" to print the output of all runs", func() (any, bool) {
			output := h.runShell(script)
			return output, strings.Join(strings.Fields(output), " ") == "run 1 run 2 run 3 alone"
		})
	}
}

func (h *host) httpGet(url string) (status int, body string) {
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DialContext: h.node.DialContext, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body) // The caller checks the body.
	return response.StatusCode, string(content)
}

func TestPublishedPortWorksAfterRestartAndPowerCut(t *testing.T) {
	h := startNode(t)
	a := h.newContainer("web")
	a.key.ID = h.runCommand(append(append([]string{"nerdctl", "run", "-d"}, a.BuildRunArgs("always", "--network", "bridge", "-p", "8080:80")...),
		"sh", "-c", "echo served >/tmp/index.html; httpd -h /tmp; exec workload")...)
	waitForPage := func() {
		t.Helper()
		h.waitUntil("the page", func() (any, bool) {
			_, body := h.httpGet("http://127.0.0.1:8080/")
			return body, body == "served\n"
		})
	}
	a.WaitForRuns(1)
	a.waitUntilSupervised()
	waitForPage()
	a.Crash()
	waitForPage()
	// The power cut leaves a stale IP allocation.
	h.reboot(h.node.PowerCut)
	a.WaitForRuns(3)
	waitForPage()
}
