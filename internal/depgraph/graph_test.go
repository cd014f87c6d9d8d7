package depgraph_test

import (
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/depgraph"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

func newContainer(name, project, service string, after ...string) *store.Container {
	c := &store.Container{Name: name, Project: project, Service: service}
	for _, entry := range after {
		name, condition, _ := strings.Cut(entry, ":")
		c.Settings.After = append(c.Settings.After, store.Dependency{Name: name, Condition: store.DependencyCondition(condition)})
	}
	c.ID = "id-" + name
	return c
}

func TestResolve(t *testing.T) {
	consumer := newContainer("consumer", "", "")
	consumer.NamespaceProviders = map[model.NamespaceKind]string{model.NetworkNamespace: "id-provider"}
	graph := depgraph.NewGraph()
	for _, c := range []*store.Container{
		newContainer("db", "", ""), newContainer("shop-db-1", "shop", "db"), newContainer("shop-db-2", "shop", "db"),
		newContainer("shop-app", "shop", "app", "db:healthy"), newContainer("blog-app", "blog", "app", "db"),
		newContainer("by-id", "", "", "id-db", "gone"), newContainer("gone", "", ""),
		newContainer("a", "", "", "b", "db"), newContainer("b", "", "", "a:completed"), newContainer("outsider", "", "", "a"),
		newContainer("self", "", "", "self"), newContainer("provider", "", "", "consumer"), consumer,
	} {
		graph.Put(c)
		graph.Put(c)
	}
	graph.Remove(model.ContainerKey{ID: "id-gone"})

	for name, expected := range map[string][2]string{
		"shop-app": {"shop-db-1:healthy shop-db-2:healthy", ""}, "blog-app": {"db", ""}, "by-id": {"db", `named "gone"`},
		"a": {"db", "cycle"}, "b": {"", "cycle"}, "outsider": {"a", ""}, "self": {"", "cycle"}, "provider": {"", "cycle"},
	} {
		t.Run(name, func(t *testing.T) {
			dependencies, problems := graph.Resolve(model.ContainerKey{ID: "id-" + name})
			var names []string
			for _, dependency := range dependencies {
				names = append(names, store.Dependencies{{Name: dependency.Name, Condition: dependency.Condition}}.String())
			}
			problemText := strings.Join(problems, "\n")
			if strings.Join(names, " ") != expected[0] || !strings.Contains(problemText, expected[1]) || (expected[1] == "") != (problemText == "") {
				t.Errorf("dependencies %q, problems %q; expected %q", names, problemText, expected)
			}
		})
	}
}
