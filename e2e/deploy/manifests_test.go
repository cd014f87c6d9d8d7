//go:build deploy

package deploy

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type object = map[string]any

// renderManifests returns the objects that kubectl reads from its -k or -f argument, by kind.
func renderManifests(t *testing.T, flag, path string) map[string]object {
	t.Helper()
	// Adding a label is the one way to have kubectl print JSON with no server.
	out := runOnHost(t, getKubernetesBinDirectory(t)+"/kubectl", "--kubeconfig", os.DevNull, "label", "--local", flag, getManifestPath(path), "rendered=true", "-o", "json")
	objects := map[string]object{}
	for decoder := json.NewDecoder(strings.NewReader(out)); decoder.More(); {
		var o object
		requireNoError(t, decoder.Decode(&o))
		objects[o["kind"].(string)] = o
	}
	return objects
}

// getField returns the value at the dotted path, and descends into the first element of each list.
func getField(t *testing.T, value any, path string) any {
	t.Helper()
	for key := range strings.SplitSeq(path, ".") {
		if list, ok := value.([]any); ok {
			value = list[0]
		}
		parent, _ := value.(object)
		value = parent[key]
		if value == nil {
			t.Fatalf("key %s of path %s does not exist", key, path)
		}
	}
	return value
}

func TestStaticPodMatchesDaemonSet(t *testing.T) {
	t.Parallel()
	template := getField(t, renderManifests(t, "-k", "")["DaemonSet"], "spec.template.spec")
	pod := getField(t, renderManifests(t, "-f", "static-pod/restartd.yaml")["Pod"], "spec")
	for _, path := range []string{
		"automountServiceAccountToken", "priorityClassName", "tolerations", "terminationGracePeriodSeconds", "volumes.hostPath",
		"containers.image", "containers.args", "containers.resources", "containers.securityContext",
	} {
		if diff := cmp.Diff(getField(t, template, path), getField(t, pod, path)); diff != "" {
			t.Errorf("%s (-DaemonSet +static pod)\n%s", path, diff)
		}
	}
}

func TestPodMonitorSelectsTheDaemonSetsPort(t *testing.T) {
	t.Parallel()
	daemonSet := renderManifests(t, "-k", "")["DaemonSet"]
	overlay := renderManifests(t, "-k", "overlays/monitoring")
	for monitorPath, daemonSetPath := range map[string]string{
		"metadata.namespace":            "metadata.namespace",
		"spec.selector.matchLabels":     "spec.template.metadata.labels",
		"spec.podMetricsEndpoints.port": "spec.template.spec.containers.ports.name",
	} {
		if diff := cmp.Diff(getField(t, daemonSet, daemonSetPath), getField(t, overlay["PodMonitor"], monitorPath)); diff != "" {
			t.Errorf("%s (-DaemonSet +PodMonitor)\n%s", monitorPath, diff)
		}
	}
	if expr := getField(t, overlay["PrometheusRule"], "spec.groups.rules.expr").(string); !strings.Contains(expr, "restartd") {
		t.Errorf("the first alert is %q, expected one about restartd", expr)
	}
}
