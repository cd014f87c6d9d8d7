package status_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/status/statustest"
)

func TestFindServicesWithoutPolicy(t *testing.T) {
	node := statustest.New(t)
	runService := func(name, policy string, labels ...string) {
		parts := strings.Split(name, "-")
		node.Run(name, policy, append(labels, "com.docker.compose.project="+parts[0], "com.docker.compose.service="+parts[1])...)
	}
	runService("shop-app-1", "always", "restartd/after=migrate:completed,shop-seed-1:completed,broker:healthy")
	runService("shop-broker-1", "")
	runService("shop-broker-2", "")
	runService("shop-migrate-1", "")
	runService("shop-seed-1", "")
	runService("shop-tool-1", "", "restartd/ignore=true")
	runService("shop-shell-run-0123456789ab", "")
	runService("blog-web-1", "always")
	runService("blog-migrate-1", "")
	runService("lab-web-1", "")
	runService("lab-web-run-0123456789ab", "always")
	node.Run("plain", "always")
	node.Run("bare", "")

	items := node.EvaluateAll()
	var actual []string
	for _, finding := range status.FindServicesWithoutPolicy(items) {
		subject, _, _ := strings.Cut(finding, " has no restart policy")
		actual = append(actual, subject)
	}
	if expected := []string{"service migrate of project blog", "service broker of project shop"}; !slices.Equal(actual, expected) {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}
