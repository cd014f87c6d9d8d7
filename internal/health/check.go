package health

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/errortext"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/store"
)

// checker probes one run, and reuses the results of nerdctl's health timer if that is active.
type checker struct {
	model.Target
	execute   func(context.Context, model.HealthCheck) (failure string, _ error)
	startedAt time.Time
	// lastReusedProbeEnd is the end time of the latest probe of nerdctl's that was reused.
	lastReusedProbeEnd time.Time
	// isProgramFound is set once lookUpFirstProgram has succeeded.
	isProgramFound bool
}

var errNoNewResult = errors.New("nerdctl's next probe is imminent")

func (c *checker) probe(ctx context.Context, isExtra bool) (string, error) {
	if last, found := c.findRecentNerdctlProbe(); found {
		isNew := !last.End.Equal(c.lastReusedProbeEnd)
		if isNew && (last.ExitCode == 0 || (!isExtra && !c.isEarly(last))) {
			c.lastReusedProbeEnd = last.End
			return c.checkForMissingProgram(ctx, last.DescribeFailure(), nil)
		}
		if !isExtra {
			return "", errNoNewResult
		}
	}
	failure, err := c.execute(ctx, c.Check)
	isShellMissing := errors.Is(err, ErrCannotProbe) && errortext.IsExecFailureOf(err.Error(), store.Shell)
	if args := splitShellCommand(c.Check.Args); args != nil && isShellMissing {
		c.Check.Args = args
		failure, err = c.execute(ctx, c.Check)
	}
	return c.checkForMissingProgram(ctx, failure, err)
}

// findRecentNerdctlProbe finds nothing unless nerdctl's timer is probing this run. Like Docker, that
// timer waits one interval from the end of a probe to the start of the next.
func (c *checker) findRecentNerdctlProbe() (_ nerdctl.Probe, found bool) {
	last, found := nerdctl.ReadLastProbe(c.StateDir)
	age := time.Since(last.End)
	return last, found && last.Start.After(c.startedAt) && age >= 0 && age < c.Check.Interval*3/2+time.Second
}

// isEarly reports whether a probe of nerdctl's began before the first that Docker would count.
func (c *checker) isEarly(probe nerdctl.Probe) bool {
	return probe.Start.Sub(c.startedAt) < max(c.Check.Interval, c.Check.StartPeriod)
}

// checkForMissingProgram returns failure and err, or ErrCannotProbe if a missing program caused the failure.
func (c *checker) checkForMissingProgram(ctx context.Context, failure string, err error) (string, error) {
	if failure == "" {
		return "", err
	}
	reason := describeMissingProgram(c.Check.Args, failure)
	if reason == "" {
		reason = c.lookUpFirstProgram(ctx)
	}
	if reason != "" {
		return "", fmt.Errorf("%w: %s", ErrCannotProbe, reason)
	}
	return failure, err
}

// lookUpFirstProgram is describeMissingProgram for a check that discards the shell's diagnostic. It asks the container's shell.
func (c *checker) lookUpFirstProgram(ctx context.Context) string {
	program := getSilencedProgram(c.Check.Args)
	if program == "" || c.isProgramFound {
		return ""
	}
	lookup := c.Check
	lookup.Args = []string{store.Shell, "-c", `command -v "$0" >/dev/null || exit 127`, program}
	failure, err := c.execute(ctx, lookup)
	if isNotFoundFailure(failure) {
		return describeNoExecutable(program)
	}
	c.isProgramFound = failure == "" && err == nil
	return ""
}

// splitShellCommand restores the exec form of a check that nerdctl compose has joined, unquoted,
// into a shell command. It returns nil for a command that needs a shell.
func splitShellCommand(args []string) []string {
	if len(args) != 3 || args[0] != store.Shell || strings.ContainsAny(args[2], "|;<>$`\"'\\\n") || strings.Contains(args[2], " &") {
		return nil
	}
	fields := strings.Fields(args[2])
	if len(fields) == 0 || strings.Contains(fields[0], "=") { // An assignment needs a shell, and runc's error would quote its value.
		return nil
	}
	return fields
}
