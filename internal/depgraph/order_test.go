package depgraph_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/restartd/restartd/internal/depgraph"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

func TestRunInOrder(t *testing.T) {
	consumer := newContainer("consumer", "", "")
	consumer.Excluded = store.NoPolicy
	consumer.NamespaceProviders = map[model.NamespaceKind]string{model.NetworkNamespace: "id-provider", model.PIDNamespace: "id-gone"}
	otherNamespace := newContainer("other", "", "", "db")
	otherNamespace.Namespace = "other"
	containers := []*store.Container{
		newContainer("db", "", ""), newContainer("cycle-a", "", "", "cycle-b", "db"), newContainer("cycle-b", "", "", "cycle-a"),
		newContainer("provider", "", "", "consumer", "db"), consumer, otherNamespace,
	}
	for name, test := range map[string]struct {
		order depgraph.Order
		// expected lists the containers that run in each second.
		expected [][]string
	}{
		"start": {depgraph.GetStartOrder(containers), [][]string{{"cycle-b", "db", "other"}, {"cycle-a", "provider"}, {"consumer"}}},
		"stop":  {depgraph.GetStopOrder(containers), [][]string{{"consumer", "cycle-a", "cycle-b", "other"}, {"provider"}, {"db"}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				actual := make([][]string, len(test.expected))
				beganAt := time.Now()
				depgraph.RunInOrder(containers, test.order, func(index int) {
					second := time.Since(beganAt) / time.Second
					mu.Lock()
					actual[second] = append(actual[second], containers[index].Name)
					slices.Sort(actual[second])
					mu.Unlock()
					time.Sleep(time.Second)
				})
				if diff := cmp.Diff(test.expected, actual); diff != "" {
					t.Errorf("order (-expected +actual):\n%s", diff)
				}
			})
		})
	}
}
