package text

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/internal/model"
)

// ExitDescription describes the end of a run in two grammatical forms.
type ExitDescription struct {
	// Predicate follows "it", and Noun follows "after".
	Predicate, Noun string
}

// DescribeExit describes an exit with code and cause.
func DescribeExit(code uint32, cause model.Cause) ExitDescription {
	exitCode := fmt.Sprintf("exit code %d", code)
	switch cause {
	case model.CauseOOM:
		return ExitDescription{fmt.Sprintf("ran out of memory (OOM kill, code %d)", code), "running out of memory"}
	case model.CauseHostDown:
		return ExitDescription{"ended when the host lost power or shut down", "the host went down"}
	case model.CauseLost:
		return ExitDescription{fmt.Sprintf("vanished with no exit seen (counted as code %d)", code), "losing its task"}
	case model.CauseUnhealthy:
		return ExitDescription{fmt.Sprintf("was stopped for being unhealthy (code %d)", code), "a failed health check"}
	case model.CauseProvider:
		return ExitDescription{fmt.Sprintf("ended to follow the container whose namespace it shares (code %d)", code), exitCode}
	default:
	}
	if signal := GetSignalName(code); signal != "" {
		return ExitDescription{fmt.Sprintf("was ended by %s (code %d)", signal, code), exitCode}
	}
	return ExitDescription{fmt.Sprintf("exited with code %d", code), exitCode}
}

// GetSignalName returns the name of the signal that exitCode represents, or "".
func GetSignalName(exitCode uint32) string {
	const signalBase = 128
	if exitCode <= signalBase {
		return ""
	}
	return unix.SignalName(syscall.Signal(exitCode - signalBase))
}
