// Package deploy_test checks the files in this directory without a cluster. e2e/deploy tests them on a node.
package deploy_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPrometheusRuleMatchesAlertRules(t *testing.T) {
	// Read the file here too, so that a change invalidates Go's test cache.
	if _, err := os.ReadFile("prometheus/alerts.yaml"); err != nil {
		t.Fatal(err)
	}
	expected, err := exec.Command("../hack/prometheusrule.sh").Output()
	if err != nil {
		t.Fatal(err)
	}
	actual, err := os.ReadFile("kubernetes/overlays/monitoring/prometheusrule.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(expected), string(actual)); diff != "" {
		t.Errorf("the PrometheusRule is out of date: run `make prometheusrule` (-expected +actual)\n%s", diff)
	}
}
