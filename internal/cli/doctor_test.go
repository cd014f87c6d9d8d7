package cli

import (
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/status/statustest"
	"github.com/restartd/restartd/store"
)

func TestDoctorReportsContainersThatNeedAttention(t *testing.T) {
	node := statustest.New(t)
	node.Run("healthy", "always")
	node.Run("typo", "always", "restartd/dealy=1s")
	node.Run("looping", "always").Exit(1)
	node.Run("missing-dependency", "always", "restartd/after=nobody")
	node.Run("hung", "always", `nerdctl/healthcheck={"Test":["CMD","true"]}`).
		Save(func(state *store.State) { state.Run.Health.Status = model.HealthUnhealthy })
	for name, expected := range map[string]string{
		"healthy":            "",
		"typo":               "FAIL labels typo: label restartd/dealy",
		"looping":            "note containers looping needs attention (restarting)",
		"missing-dependency": "FAIL containers missing-dependency: after:",
		"hung":               "note containers hung needs attention (unhealthy)",
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			checkContainers([]*status.Item{node.Find(name)}, &doctorReport{out: &out})
			actual := strings.Join(strings.Fields(out.String()), " ")
			if !strings.Contains(actual, expected) || strings.Contains(actual, name) != (expected != "") {
				t.Errorf("got %q, expected %q", actual, expected)
			}
		})
	}
}
