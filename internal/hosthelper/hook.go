// Package hosthelper holds the code that runs on the host as an OCI hook, outside restartd's own
// mount namespace and privileges, and builds the hooks that invoke it.
package hosthelper

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

//go:embed hook.sh
var hookSource string

// hookScript has no comments or indentation, because each spec contains it twice.
var hookScript = regexp.MustCompile(`(?m)^\s*#.*\n|^\s+`).ReplaceAllString(hookSource, "")

// HookName is the argument that identifies a wrapped hook.
const HookName = "restartd-hook"

// The arguments of a wrapped hook are: sh -c SCRIPT restartd-hook STATE_DIR EVENT, then nerdctl's without the event.
const (
	nameArgIndex  = 3
	eventArgIndex = 5
)

// Wrap returns hook wrapped in hook.sh, and true, if it is nerdctl's. Otherwise it returns hook unchanged.
// That includes the hooks of rootless nerdctl, whose network is in namespaces that restartd cannot access.
func Wrap(hook specs.Hook, stateDir string) (_ specs.Hook, isWrapped bool) {
	original := Unwrap(hook)
	if !isNerdctlHook(original) || isRootless(original) {
		return hook, false
	}
	lastIndex := len(original.Args) - 1
	wrapperArgs := []string{"sh", "-c", hookScript, HookName, stateDir, original.Args[lastIndex]}
	hook.Path = "/bin/sh"
	hook.Args = slices.Concat(wrapperArgs, original.Args[:lastIndex])
	return hook, true
}

// Unwrap returns hook as nerdctl wrote it.
func Unwrap(hook specs.Hook) specs.Hook {
	if len(hook.Args) > eventArgIndex+1 && hook.Args[nameArgIndex] == HookName {
		hook.Args = slices.Concat(hook.Args[eventArgIndex+1:], []string{hook.Args[eventArgIndex]})
		hook.Path = hook.Args[0]
	}
	return hook
}

// isNerdctlHook matches: nerdctl [FLAG...] internal oci-hook EVENT.
func isNerdctlHook(hook specs.Hook) bool {
	args, count := hook.Args, len(hook.Args)
	return count >= 4 && args[0] == hook.Path && args[count-3] == "internal" && args[count-2] == "oci-hook"
}

func isRootless(hook specs.Hook) bool {
	return slices.ContainsFunc(hook.Env, func(variable string) bool {
		return strings.HasPrefix(variable, "ROOTLESSKIT_STATE_DIR=")
	})
}

// BuildTeardownHook returns a variant of the wrapped hook that only runs a pending network teardown.
func BuildTeardownHook(wrapped specs.Hook) specs.Hook {
	wrapped.Args = slices.Clone(wrapped.Args)
	wrapped.Args[eventArgIndex] = "settle"
	return wrapped
}
