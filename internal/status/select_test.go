package status_test

import (
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/status/statustest"
)

// formatSelection returns the IDs that Select finds, then its failures, separated by spaces.
func formatSelection(t *testing.T, node *statustest.Node, project string, names ...string) string {
	items, failures := node.ListContainers().Select(t.Context(), status.Selection{Project: project, Names: names})
	var results []string
	for _, item := range items {
		results = append(results, item.Container.ID)
	}
	for _, failure := range failures {
		results = append(results, failure.Error())
	}
	return strings.Join(results, " ")
}

func TestSelectByProjectAndService(t *testing.T) {
	node := statustest.New(t)
	for id, name := range map[string]string{
		"1": "shop-web-1", "2": "shop-web-2", "3": "shop-db-1", "4": "blog-web-1", "5": "shop-db-run-0123456789ab",
	} {
		parts := strings.Split(name, "-")
		node.Run(id, "always", "nerdctl/name="+name, "com.docker.compose.project="+parts[0], "com.docker.compose.service="+parts[1])
	}
	node.Run("db7", "always")
	for _, test := range []struct{ name, project, names, expected string }{
		{"whole project", "shop", "", "3 1 2"},
		{"service and one of its containers", "shop", "web shop-web-1", "1 2"},
		{"service within a project", "blog", "web", "4"},
		{"service before ID prefix", "", "db", "3"},
		{
			"service of two projects", "", "web",
			`"web" could be any of default/blog-web-1 (4), default/shop-web-1 (1), default/shop-web-2 (2); give one of those`,
		},
		{
			"one unknown name", "blog", "database web",
			`4 no container is called "database"; those with a restart policy are default/blog-web-1 (4)`,
		},
		{
			"project given as a name", "", "shop",
			`no container is called "shop"; that is a compose project, so give it with --project, or name a service: db, web`,
		},
		{"misspelled service", "blog", "wwb", `no container is called "wwb"; did you mean default/blog-web-1 (4)?`},
		{"unknown project", "shpo", "", `no project is called "shpo"; the projects are blog, shop`},
	} {
		t.Run(test.name, func(t *testing.T) {
			if actual := formatSelection(t, node, test.project, strings.Fields(test.names)...); actual != test.expected {
				t.Errorf("got %q, expected %q", actual, test.expected)
			}
		})
	}
}
