// Package errortext holds all matching of other programs' error messages. These errors have no
// class or code, so a new version of containerd, runc, nerdctl or a CNI plugin can break a match.
package errortext

import (
	"regexp"
	"strings"
)

// IsTaskExists reports whether message is containerd's error for a Create that found a task or its bundle.
func IsTaskExists(message string) bool {
	return strings.HasSuffix(message, "already exists") || strings.HasSuffix(message, "file exists")
}

// IsTaskNotFound reports whether message is containerd's error for a call on a deleted task.
func IsTaskNotFound(message string) bool { return strings.HasSuffix(message, "not found") }

// IsShimWithoutTask reports whether a NotFound message comes from a shim that has no task, and not from containerd.
func IsShimWithoutTask(message string) bool {
	return strings.Contains(message, "container not created")
}

// IsDeleteOfRunningContainer reports whether message is containerd's refusal to delete a container that has a task.
func IsDeleteOfRunningContainer(message string) bool {
	return strings.HasPrefix(message, "cannot delete running task")
}

// IsTaskDeleteFailure reports whether message is containerd's error for a task that it could not delete.
func IsTaskDeleteFailure(message string) bool {
	return strings.HasPrefix(message, "failed to delete task")
}

var bundleExists = regexp.MustCompile(`\bmkdir (/.*/io\.containerd\.runtime\.v2\.task/[^/]+/[^/]+): file exists`)

// FindExistingBundle returns the bundle directory that made containerd's Create fail with message, or "".
func FindExistingBundle(message string) string { return findFirstGroup(bundleExists, message) }

// IsStaleExecPIDFile reports whether runc refused execID because its pid file exists. runc leaves
// that file when it runs out of disk space.
func IsStaleExecPIDFile(message, execID string) bool {
	return strings.HasSuffix(message, execID+".pid: file exists")
}

var missingProgramOrFullDisk = regexp.MustCompile(`exec: ".*(not found|no such file or directory|permission denied)|no space left on device`)

// IsMissingProgramOrFullDisk reports whether message is runc's error for either of these.
func IsMissingProgramOrFullDisk(message string) bool {
	return missingProgramOrFullDisk.MatchString(message)
}

// IsExecFailureOf reports whether runc's message for a failed exec names program.
func IsExecFailureOf(message, program string) bool { return strings.Contains(message, program) }

var shellNotFound = regexp.MustCompile(
	`sh: (?:(?:line )?\d+: )?(?:exec: )?([^\s:]+): (?:not found|command not found|No such file or directory|Permission denied)`)

// FindMissingProgram returns the program that dash, BusyBox or bash could not execute according to output, or "".
func FindMissingProgram(output string) string { return findFirstGroup(shellNotFound, output) }

// IsProbeTimeout reports whether output is nerdctl's message for a health check that timed out.
func IsProbeTimeout(output string) bool { return strings.Contains(output, "exceeded timeout") }

var corruptedLifecycleFile = regexp.MustCompile(`lifecycle-store error.*(unexpected end of JSON input|invalid character)`)

// IsLifecycleFileCorrupted reports whether nerdctl's hook failed with message because lifecycle.json is not valid JSON.
func IsLifecycleFileCorrupted(message string) bool {
	return corruptedLifecycleFile.MatchString(message)
}

var unavailableAddress = regexp.MustCompile(`requested IP address (\S+) is not available`)

// FindUnavailableAddress returns the IP address that the host-local plugin refused with message, or "".
func FindUnavailableAddress(message string) string {
	return findFirstGroup(unavailableAddress, message)
}

func findFirstGroup(pattern *regexp.Regexp, text string) string {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	return match[1]
}
