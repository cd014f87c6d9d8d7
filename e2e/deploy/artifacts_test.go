//go:build deploy

// Package deploy installs restartd with each supported method on a temporary test node, and checks that it restarts
// containers there. Run it with `make test-deploy`.
package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

const (
	version     = "1.0.0"
	nextVersion = "1.0.1"
)

// artifactDirectory contains everything that the tests build.
var artifactDirectory string

func TestMain(m *testing.M) {
	var err error
	artifactDirectory, err = os.MkdirTemp("", "restartd-artifacts-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(artifactDirectory)
	m.Run()
}

func getCheckoutPath(path string) string { return filepath.Join(testnode.GetCheckoutPath(), path) }

func getTestdataPath(name string) string { return getCheckoutPath("e2e/deploy/testdata/" + name) }

// tryOnHost runs argv in the checkout, outside any node.
func tryOnHost(argv ...string) (string, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = testnode.GetCheckoutPath()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = &testnode.CommandError{Argv: argv, Stderr: stderr.String(), Err: err}
	}
	return strings.TrimSpace(string(out)), err
}

func runOnHost(t *testing.T, argv ...string) string {
	t.Helper()
	out, err := tryOnHost(argv...)
	requireNoError(t, err)
	return out
}

var buildDist = sync.OnceValue(func() error {
	_, err := tryOnHost("hack/dist.sh", version, filepath.Join(artifactDirectory, version))
	if err == nil {
		_, err = tryOnHost("hack/dist.sh", nextVersion, filepath.Join(artifactDirectory, nextVersion), runtime.GOARCH)
	}
	return err
})

// getDistPath returns the path of the output file name of `make dist`.
func getDistPath(t *testing.T, name string) string {
	t.Helper()
	requireNoError(t, buildDist())
	return filepath.Join(artifactDirectory, version, name)
}

// buildImage builds the Dockerfile in the node and returns the path of an OCI archive.
func (h host) buildImage(goarch string) string {
	h.Helper()
	requireNoError(h.T, buildDist()) // It fills the build cache, which the image's build shares.
	runOnHost(h.T, "go", "mod", "download")
	goDirectories := strings.Split(runOnHost(h.T, "go", "env", "GOROOT", "GOMODCACHE", "GOCACHE"), "\n")
	archive := filepath.Join(h.node.Dir, "restartd-"+goarch+".tar")
	h.runCommand(getTestdataPath("build-image.sh"), testnode.GetCheckoutPath(), goDirectories[0], goDirectories[1], goDirectories[2], goarch, version, archive)
	return archive
}
