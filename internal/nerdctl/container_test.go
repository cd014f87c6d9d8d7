package nerdctl

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/restartd/restartd/store"
)

func TestOpenRequiresNerdctlLayout(t *testing.T) {
	dataStore := t.TempDir()
	stateDir := filepath.Join(dataStore, "containers/ns/id")
	otherDir := filepath.Join(dataStore, "etchosts/ns/id")
	for _, directory := range []string{stateDir, otherDir} {
		if err := os.MkdirAll(directory, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for name, test := range map[string]struct {
		stateDir     string
		expectedOpen bool
	}{
		"state directory": {stateDir, true},
		"empty":           {"", false},
		"relative":        {"containers/ns/id", false},
		"data store":      {dataStore, false},
		"trailing slash":  {stateDir + "/", false},
		"other directory": {otherDir, false},
	} {
		t.Run(name, func(t *testing.T) {
			annotations := map[string]string{"nerdctl/state-dir": test.stateDir, "nerdctl/networks": `["none"]`}
			isOpen := Open(store.ContainerRecord{Namespace: "ns", ID: "id", Annotations: annotations}) != nil
			if isOpen != test.expectedOpen {
				t.Errorf("Open succeeded: %t, expected %t", isOpen, test.expectedOpen)
			}
		})
	}
}
