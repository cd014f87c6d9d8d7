package store_test

import (
	"testing"

	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

func TestComposeOneOffLosesItsPolicy(t *testing.T) {
	for name, test := range map[string]struct {
		createdName, composeName string
		isOneOff                 bool
	}{
		"generated name":             {"shop-app-run-0123456789ab", "", true},
		"named, with the override":   {"debug", "app:", true},
		"named, with container_name": {"debug", "app:web", true},
		"named, with no override":    {"debug", "", false},
		"replica":                    {"shop-app-12", "app:", false},
		"replica of an old nerdctl":  {"shop_app_1", "app:", false},
		"container_name":             {"web", "app:web", false},
		"label of another service":   {"debug", "base:", false},
	} {
		t.Run(name, func(t *testing.T) {
			record := newRecord(labels{
				policyLabel: "always", "nerdctl/name": "renamed", store.ComposeNameKey: test.composeName,
				"com.docker.compose.project": "shop", "com.docker.compose.service": "app",
			})
			record.Annotations = map[string]string{"nerdctl/state-dir": "/state", "nerdctl/name": test.createdName}
			c := store.ParseContainer(record, store.DefaultSettings())
			if (c.Policy.Mode() == restart.No) != test.isOneOff || (c.Service == "") != test.isOneOff || len(c.Problems) > 0 {
				t.Errorf("policy %s, service %q, problems %v; expected a one-off: %t", c.Policy, c.Service, c.Problems, test.isOneOff)
			}
		})
	}
}
