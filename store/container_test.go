package store_test

import (
	"fmt"
	"maps"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

type labels = map[string]string

const (
	policyLabel = "containerd.io/restart.policy"
	statusLabel = "containerd.io/restart.status"
)

var createdAt = time.Unix(1700000000, 123456789)

func newRecord(containerLabels labels) store.ContainerRecord {
	return store.ContainerRecord{Namespace: "default", ID: "id", CreatedAt: createdAt, Labels: containerLabels}
}

func parseLabels(containerLabels labels) *store.Container {
	return new(store.ParseContainer(newRecord(containerLabels), store.DefaultSettings()))
}

func parseNerdctlLabels(containerLabels labels) *store.Container {
	record := newRecord(containerLabels)
	record.Annotations = map[string]string{"nerdctl/state-dir": "/state"}
	return new(store.ParseContainer(record, store.DefaultSettings()))
}

// applyPatch returns the container after a write, as containerd would store it.
func applyPatch(t testing.TB, c *store.Container, patch store.Patch) *store.Container {
	t.Helper()
	after := labels{}
	maps.Copy(after, c.Labels)
	for key, value := range patch {
		if value == "" {
			delete(after, key)
			continue
		}
		if len(key)+len(value) > 4096 {
			t.Fatalf("label %s has %d bytes, expected at most 4096", key, len(key)+len(value))
		}
		after[key] = value
	}
	return parseLabels(after)
}

func TestExclusion(t *testing.T) {
	always := labels{policyLabel: "always"}
	for name, test := range map[string]struct {
		record   store.ContainerRecord
		expected store.Exclusion
	}{
		"valid policy":         {newRecord(always), store.Included},
		"invalid policy":       {newRecord(labels{policyLabel: "allways"}), store.Included},
		"only status running":  {newRecord(labels{statusLabel: "running"}), store.Included},
		"only status restartd": {newRecord(labels{statusLabel: "restartd"}), store.Included},
		"no labels":            {newRecord(nil), store.NoPolicy},
		"policy no":            {newRecord(labels{policyLabel: "no", statusLabel: "running"}), store.NoPolicy},
		"Kubernetes label":     {newRecord(labels{policyLabel: "always", "io.cri-containerd.kind": "container"}), store.Kubernetes},
		"Docker label":         {newRecord(labels{policyLabel: "always", "com.docker/engine.bundle.path": "/x"}), store.Docker},
		"Kubernetes namespace": {store.ContainerRecord{Namespace: "k8s.io", Labels: always}, store.Included},
		"Docker namespace":     {store.ContainerRecord{Namespace: "moby", Labels: always}, store.Docker},
		"BuildKit namespace":   {store.ContainerRecord{Namespace: "buildkit", Labels: always}, store.BuildKit},
		"--rm": {
			store.ContainerRecord{Labels: always, Annotations: labels{"nerdctl/auto-remove": "true"}}, store.AutoRemove,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if actual := store.ParseContainer(test.record, store.DefaultSettings()).Excluded; actual != test.expected {
				t.Errorf("excluded = %q, expected %q", actual, test.expected)
			}
		})
	}
}

func TestHostPathsAndProvidersComeOnlyFromAnnotations(t *testing.T) {
	values := labels{
		"nerdctl/log-uri": "binary:///bin/logger", "nerdctl/state-dir": "/state", "nerdctl/pid-container": "a",
		"nerdctl/networks": `["container:b"]`, "nerdctl/ipc": `{"mode":"container","victimContainerId":"c"}`,
	}
	if c := parseLabels(values); c.LogURI != "" || c.StateDir != "" || len(c.NamespaceProviders) != 0 {
		t.Errorf("labels were trusted: %q %q %v", c.LogURI, c.StateDir, c.NamespaceProviders)
	}
	c := store.ParseContainer(store.ContainerRecord{Annotations: values}, store.DefaultSettings())
	expected := map[model.NamespaceKind]string{model.PIDNamespace: "a", model.NetworkNamespace: "b", model.IPCNamespace: "c"}
	if c.LogURI != "binary:///bin/logger" || c.StateDir != "/state" || !maps.Equal(c.NamespaceProviders, expected) {
		t.Errorf("annotations were not read: %q %q %v", c.LogURI, c.StateDir, c.NamespaceProviders)
	}
}

func TestGetPersistentLogURI(t *testing.T) {
	for name, test := range map[string]struct{ stdout, expected string }{
		"file URI":  {"file:///log", "file:///log"},
		"none":      {"none", ""},
		"FIFO path": {"/run/fifo/x-stdout", ""},
		"FIFO URI":  {"fifo:///x", ""},
		"empty":     {"", ""},
	} {
		t.Run(name, func(t *testing.T) {
			if actual := store.GetPersistentLogURI(test.stdout); actual != test.expected {
				t.Errorf("GetPersistentLogURI(%q) = %q, expected %q", test.stdout, actual, test.expected)
			}
		})
	}
}

func TestStopSignalAndTimeout(t *testing.T) {
	c := parseNerdctlLabels(labels{"io.containerd.image.config.stop-signal": "SIGQUIT", "nerdctl/stop-timeout": "0"})
	if c.StopSignal != syscall.SIGQUIT || c.StopTimeout != 0 {
		t.Errorf("got %v and %v, expected SIGQUIT and 0", c.StopSignal, c.StopTimeout)
	}
	c = parseNerdctlLabels(labels{"io.containerd.image.config.stop-signal": "?", "nerdctl/stop-timeout": "-1"})
	if c.StopSignal != syscall.SIGTERM || c.StopTimeout != 10*time.Second {
		t.Errorf("got %v and %v, expected the defaults", c.StopSignal, c.StopTimeout)
	}
}

func TestNerdctlLabelsAreIgnoredOnOtherContainers(t *testing.T) {
	c := parseLabels(labels{
		"nerdctl/name":         "db",
		"nerdctl/stop-timeout": "2000000000",
		"nerdctl/healthcheck":  `{"Test":["CMD","check"]}`,
		"nerdctl/error":        "cannot delete running task",
	})
	if c.Name != "id" || c.StopTimeout != 10*time.Second || c.HealthCheck != nil || c.HasRemovalFailed() {
		t.Errorf("name %q, stop timeout %s, health check %v, removal failed %t; expected the defaults",
			c.Name, c.StopTimeout, c.HealthCheck, c.HasRemovalFailed())
	}
}

func TestProblemCountIsBounded(t *testing.T) {
	invalidLabels := labels{policyLabel: "allways"}
	for i := range 100 {
		invalidLabels[fmt.Sprint("restartd/unknown", i)] = "x"
	}
	problems := parseLabels(invalidLabels).Problems
	if len(problems) != 10 || problems[0].Label != policyLabel ||
		!strings.HasSuffix(problems[9].Reason, "91 more labels cannot be used either") {
		t.Errorf("problems are %v; expected the policy, nine others, and a count of 91", problems)
	}
}

func TestMisspeltLabelPrefixGetsASuggestion(t *testing.T) {
	for key, expected := range map[string]string{
		"restartd.unhealthy": "restartd/unhealthy",
		"Restartd_max_delay": "restartd/max-delay",
		"restartd-after":     "restartd/after",
		"restartd.version":   "",
		"restartdelay":       "",
	} {
		t.Run(key, func(t *testing.T) {
			var suggestion string
			for _, problem := range parseLabels(labels{key: "x"}).Problems {
				_, suggestion, _ = strings.Cut(strings.TrimSuffix(problem.Reason, "?"), "did you mean ")
			}
			if suggestion != expected {
				t.Errorf("the suggestion is %q, expected %q", suggestion, expected)
			}
		})
	}
}

func TestHealthCheck(t *testing.T) {
	const label = `{"Test":["CMD-SHELL","a && b"],"Interval":1,"Retries":-1}`
	actual := parseNerdctlLabels(labels{"nerdctl/healthcheck": label}).HealthCheck
	expected := &model.HealthCheck{
		Args: []string{"/bin/sh", "-c", "a && b"}, Interval: 100 * time.Millisecond, Timeout: 30 * time.Second,
		StartInterval: 5 * time.Second, Retries: 3,
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
}

func TestUnhealthyRestartWithoutHealthCheckIsReported(t *testing.T) {
	for name, label := range map[string]string{
		"no label":     "",
		"NONE":         `{"Test":["NONE"]}`,
		"no arguments": `{"Test":["CMD"]}`,
		"invalid JSON": "{",
	} {
		t.Run(name, func(t *testing.T) {
			c := parseNerdctlLabels(labels{"nerdctl/healthcheck": label, "restartd/unhealthy": "restart"})
			if c.HealthCheck != nil || len(c.Problems) != 1 || !strings.Contains(c.Problems[0].Error(), "health check") {
				t.Errorf("health check %v, problems %v; expected no health check and one problem", c.HealthCheck, c.Problems)
			}
		})
	}
}

const logURILabel = "containerd.io/restart.loguri"

func TestTakeOverMakesRestartPluginLogURIUnparsable(t *testing.T) {
	for name, logURI := range map[string]string{
		"empty":    "",
		"file":     "file:///log",
		"binary":   "binary:///bin/nerdctl?a=b#c",
		"too long": strings.Repeat("x", 4090),
	} {
		t.Run(name, func(t *testing.T) {
			c := parseLabels(labels{policyLabel: "always", statusLabel: "running", logURILabel: "binary:///from/the/image"})
			c = applyPatch(t, c, c.TakeOver(store.StatusRunning, logURI))
			_, err := url.Parse(c.Labels[logURILabel])
			if err == nil || !c.IsTakenOver() || strings.Contains(c.Labels[logURILabel], "image") {
				t.Errorf("labels = %.200v, expected an unparsable log URI that replaces the image's", c.Labels)
			}
			c = applyPatch(t, c, c.EnablePlugin(logURI))
			if !c.IsTakenOver() {
				t.Error("EnablePlugin ended the takeover")
			}
		})
	}
}

func TestTakeOverAddsNoStatusToCtrContainer(t *testing.T) {
	c := parseLabels(labels{policyLabel: "always"})
	if patch := c.TakeOver(store.StatusRunning, ""); len(patch) > 0 {
		t.Errorf("patch = %v, expected none", patch)
	}
}

func TestHandBack(t *testing.T) {
	for name, takenOverLabels := range map[string]labels{
		"taken over by status":  {policyLabel: "always", statusLabel: "restartd", logURILabel: "binary:///from/the/image"},
		"taken over by log URI": {policyLabel: "always", statusLabel: "running", logURILabel: "%restartd:binary:///from/the/image"},
	} {
		t.Run(name, func(t *testing.T) {
			c := parseLabels(takenOverLabels)
			running := applyPatch(t, c, c.HandBack(true, "file:///log"))
			if running.Status != store.StatusRunning || running.Labels[logURILabel] != "file:///log" || !running.Released {
				t.Errorf("a container that should run has the labels %v", running.Labels)
			}
			down := applyPatch(t, c, c.HandBack(false, ""))
			if down.Status != store.StatusNone || down.IsTakenOver() {
				t.Errorf("a container that is down has the labels %v", down.Labels)
			}
		})
	}
	t.Run("no status", func(t *testing.T) {
		c := parseLabels(labels{policyLabel: "always"})
		if actual := applyPatch(t, c, c.HandBack(true, "")).Status; actual != store.StatusNone {
			t.Errorf("status = %q, expected none", actual)
		}
	})
}
