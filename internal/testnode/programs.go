package testnode

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// Version names a containerd, with its shim and ctr. nerdctl is the same for all.
type Version string

const (
	// Latest is the containerd that restartd is built against.
	Latest Version = ""
	// V17 is containerd 1.7.
	V17 Version = "containerd-1.7"
	// Debian is the host release's package: 1.6 on Debian 12.
	Debian Version = "containerd-debian"
)

// GetCheckoutPath returns the root of the source tree.
func GetCheckoutPath() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// GetToolDirectory returns the directory of the pinned tool name, as hack/tool does.
func GetToolDirectory(name string) (string, error) { return runScript("tool", name) }

// BuildRestartd builds restartd from the checkout, once per process, and returns its path.
// From then on it is on every node's PATH. If TESTNODE_RELEASE names a commit, the binary is
// that of the commit instead, which shows whether a test fails on an earlier version.
func BuildRestartd() (string, error) {
	if commit := os.Getenv(releaseVariable); commit != "" {
		return GetReleasedBinary(commit)
	}
	return buildBinary(".", "restartd")
}

const releaseVariable = "TESTNODE_RELEASE"

// GetReleasedBinary returns the path of restartd as of a commit, which it builds on first use.
func GetReleasedBinary(commit string) (string, error) {
	directory, err := runScript("released", commit)
	return filepath.Join(directory, "restartd"), err
}

// runScript runs a script of the hack directory once per argument, and returns its output.
func runScript(script, argument string) (string, error) {
	return memoize(script+" "+argument, func() (string, error) {
		cmd := exec.Command(filepath.Join(GetCheckoutPath(), "hack", script), argument)
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("hack/%s %s: %w", script, argument, err)
		}
		return strings.TrimSpace(string(out)), nil
	})
}

func getBuildDirectory() string { return filepath.Join(GetCheckoutPath(), "bin", "test") }

func buildBinary(pkg, name string) (string, error) {
	return memoize("build "+name, func() (string, error) {
		if err := os.MkdirAll(getBuildDirectory(), 0o755); err != nil {
			return "", err
		}
		binary := filepath.Join(getBuildDirectory(), name)
		// The tests of several packages build at the same time.
		cmd := exec.Command("flock", getBuildDirectory(), "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", binary, pkg)
		cmd.Dir = GetCheckoutPath()
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build %s: %w\n%s", name, err, out)
		}
		return binary, nil
	})
}

func listProgramDirectories(version Version) ([]string, error) {
	toolNames := []string{"containerd", "runc"}
	if version != Latest {
		toolNames = append([]string{string(version)}, toolNames...)
	}
	directories := []string{getBuildDirectory()}
	if commit := os.Getenv(releaseVariable); commit != "" {
		binary, err := GetReleasedBinary(commit)
		if err != nil {
			return nil, err
		}
		directories = slices.Insert(directories, 0, filepath.Dir(binary))
	}
	for _, toolName := range toolNames {
		directory, err := GetToolDirectory(toolName)
		if err != nil {
			return nil, err
		}
		directories = append(directories, directory)
	}
	return directories, nil
}

var memoizedResults sync.Map

// memoize calls produce on the first call with key, and returns the cached result on later calls.
func memoize(key string, produce func() (string, error)) (string, error) {
	result, _ := memoizedResults.LoadOrStore(key, sync.OnceValues(produce))
	return result.(func() (string, error))()
}
