package hosthelper_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/restartd/restartd/internal/hosthelper"
)

func buildNerdctlHook(env ...string) specs.Hook {
	const path = "/usr/local/bin/nerdctl"
	return specs.Hook{Path: path, Args: []string{path, "--data-root=/a b", "internal", "oci-hook", "postStop"}, Env: env}
}

func TestWrapIsIdempotentAndReversible(t *testing.T) {
	original := buildNerdctlHook("PATH=/bin")
	current, isWrapped := hosthelper.Wrap(original, "/state")
	if !isWrapped || current.Path != "/bin/sh" {
		t.Fatalf("Wrap returned %v, %t; expected a shell hook", current, isWrapped)
	}
	outdated, _ := hosthelper.Wrap(original, "/state")
	outdated.Args[2] = "the script of another version"
	for name, wrapped := range map[string]specs.Hook{"current script": current, "outdated script": outdated} {
		t.Run(name, func(t *testing.T) {
			rewrapped, _ := hosthelper.Wrap(wrapped, "/state")
			if diff := cmp.Diff(current, rewrapped) + cmp.Diff(original, hosthelper.Unwrap(wrapped)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWrapIgnoresOtherHooks(t *testing.T) {
	gpuArgs := []string{"/usr/bin/containerd", "oci-hook", "--", "nvidia-container-cli", "configure", "--utility", "--pid=1"}
	for name, hook := range map[string]specs.Hook{
		"no arguments": {Path: "/bin/true"},
		"GPU":          {Path: "/usr/bin/containerd", Args: gpuArgs},
		"rootless":     buildNerdctlHook("ROOTLESSKIT_STATE_DIR=/run/user/1000/containerd-rootless"),
	} {
		t.Run(name, func(t *testing.T) {
			wrapped, isWrapped := hosthelper.Wrap(hook, "/state")
			if diff := cmp.Diff(hook, wrapped) + cmp.Diff(hook, hosthelper.Unwrap(hook)); isWrapped || diff != "" {
				t.Errorf("isWrapped = %t, expected false\n%s", isWrapped, diff)
			}
		})
	}
}
