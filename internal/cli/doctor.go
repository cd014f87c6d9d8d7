package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/standby"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/store"
)

func newDoctorCommand() *cli.Command {
	return &cli.Command{
		Name:   "doctor",
		Usage:  "Check the socket, the daemon and every container's labels",
		Flags:  []cli.Flag{newFormatFlag()},
		Action: runDoctor,
	}
}

func runDoctor(c *cli.Context) error {
	asJSON, err := isJSONFormat(c)
	if err != nil {
		return err
	}
	report := &doctorReport{out: c.App.Writer, asJSON: asJSON}
	err = withSession(func(c *cli.Context, s *session) error { return runChecks(c, s, report) })(c)
	if errors.As(err, new(usageError)) {
		return err
	}
	if err != nil {
		report.printFailure("socket", "%v", err)
	}
	if report.failureCount > 0 {
		return fmt.Errorf("found %s", text.FormatCount(report.failureCount, "problem"))
	}
	return nil
}

// doctorFinding is one line of doctor --format json.
type doctorFinding struct {
	Grade   string `json:"grade"`
	Topic   string `json:"topic"`
	Message string `json:"message"`
}

// doctorReport prints each finding immediately, so that it is visible even if a later check hangs.
type doctorReport struct {
	out          io.Writer
	asJSON       bool
	failureCount int
}

func (r *doctorReport) printFinding(color text.Color, grade, topic, format string, args ...any) {
	if r.asJSON {
		finding := doctorFinding{Grade: strings.ToLower(strings.TrimSpace(grade)), Topic: topic, Message: fmt.Sprintf(format, args...)}
		_ = printJSON(r.out, finding) // On a closed pipe, SIGPIPE ends the process.
		return
	}
	_, _ = fmt.Fprintf(r.out, "%s  %-10s  ", newPainter(r.out).Paint(color, grade), topic)
	printLine(r.out, format, args...)
}

func (r *doctorReport) printOK(topic, format string, args ...any) {
	r.printFinding(text.Green, "ok  ", topic, format, args...)
}

func (r *doctorReport) printNote(topic, format string, args ...any) {
	r.printFinding(text.Yellow, "note", topic, format, args...)
}

func (r *doctorReport) printFailure(topic, format string, args ...any) {
	r.failureCount++
	r.printFinding(text.Red, "FAIL", topic, format, args...)
}

func runChecks(c *cli.Context, s *session, report *doctorReport) error {
	report.printOK("socket", "containerd answers on %s", s.socket)
	checkVersion(s.version, report)
	items, err := s.evaluateAll(c.Context)
	if err != nil {
		return err
	}
	supervised := filterSupervised(items)
	checkDaemon(s, supervised, report)
	checkDaemonConfig(s, report)
	checkLocks(supervised, report)
	checkContainers(items, report)
	for _, finding := range status.FindServicesWithoutPolicy(items) {
		report.printNote("compose", "%s", finding)
	}
	return nil
}

func checkVersion(version model.ContainerdVersion, report *doctorReport) {
	switch {
	case version.IsAtLeast(1, 7):
		report.printOK("version", "containerd %s", version)
	case version.IsAtLeast(1, 6):
		report.printNote("version",
			"containerd %s lets nerdctl set only --restart=always; use restartd set NAME policy=..., or upgrade to 1.7", version)
	default:
		report.printFailure("version",
			"containerd %s is older than any that restartd is tested with; upgrade to 1.6 or later", version)
	}
}

func checkDaemonConfig(s *session, report *doctorReport) {
	if s.daemon == nil {
		return
	}
	for _, configError := range s.daemon.ConfigErrors {
		report.printFailure("settings", "the daemon uses a default, since it %s", configError)
	}
	for _, warning := range s.daemon.ConfigWarnings {
		report.printNote("settings", "in the daemon's environment, %s", warning)
	}
}

func checkDaemon(s *session, supervised []*status.Item, report *doctorReport) {
	if reason := s.getUnsupervisedReason(supervised...); reason != "" {
		report.printFailure("daemon", "%s (to uninstall, run restartd release)", reason)
		return
	}
	if s.daemon.IsStandby {
		report.printNote("daemon", "%s; its log is %s", s.describeSupervisor(), standby.GetLogPath(s.socket))
		return
	}
	report.printOK("daemon", "running, with %s to supervise", text.FormatCount(len(supervised), "container"))
	if !s.daemon.KeepsStandby {
		return
	}
	if !control.StandbyAlive.IsHeld(s.socket) {
		report.printFailure("standby",
			"it is not running, so nothing is restarted while the daemon is away; the daemon's log says why")
		return
	}
	report.printOK("standby", "%s", s.describeSupervisor())
}

func checkLocks(items []*status.Item, report *doctorReport) {
	writableCount := 0
	for _, item := range items {
		stateDirectory := item.Container.StateDir
		if stateDirectory == "" {
			continue
		}
		if err := unix.Access(stateDirectory, unix.W_OK); err != nil {
			report.printFailure("lock", "cannot write to %s (%v), so a restart can collide with nerdctl rm; "+
				"give restartd nerdctl's data directory, read-write", stateDirectory, err)
			return
		}
		writableCount++
		if !item.Container.HasRemovalLock() {
			report.printNote("lock", "%s is of a nerdctl that may remove it without a lock, so some restarts are slower; "+
				"upgrade nerdctl and make it again", item.Container.Name)
		}
	}
	report.printOK("lock", "nerdctl's removal lock is within reach of this process, for %s",
		text.FormatCount(writableCount, "container"))
}

func checkContainers(items []*status.Item, report *doctorReport) {
	checkLabels(items, report)
	for _, item := range items {
		checkContainer(item, report)
	}
}

func checkLabels(items []*status.Item, report *doctorReport) {
	previousFailureCount := report.failureCount
	for _, item := range items {
		for _, problem := range item.Problems {
			if isLabelProblem(item, problem) {
				report.printFailure("labels", "%s: %s", item.Container.Name, problem)
			}
		}
	}
	if report.failureCount == previousFailureCount {
		report.printOK("labels", "every policy and setting is valid")
	}
}

func checkContainer(item *status.Item, report *doctorReport) {
	const topic = "containers"
	name := item.Container.Name
	for _, problem := range item.Problems {
		if !isLabelProblem(item, problem) {
			report.printFailure(topic, "%s: %s", name, problem)
		}
	}
	switch event := item.GetStatusEvent(); event.Condition {
	case model.ConditionStartFailing:
		report.printFailure(topic, "%s cannot start: %s; fix that, and it is started", name, event.ConditionMessage)
	case model.ConditionGaveUp:
		report.printNote(topic, "%s is down, since %s; restartd start resets the restart count", name, event.ConditionMessage)
	case model.ConditionFinalCode:
		report.printNote(topic, "%s is down after exit code %d, since %s; restartd start starts it",
			name, *event.ExitCode, event.ConditionMessage)
	case "":
	default:
		report.printNote(topic, "%s needs attention (%s), so ps --check fails; restartd explain says more", name, event.Condition)
	}
	if item.LacksPolicy() {
		report.printNote(topic,
			"%s has restartd/ labels but no restart policy, so it is not restarted; restartd set gives it one", name)
	}
	if item.IsShmOnDisk() {
		report.printNote(topic, "%s: %s", name, status.ShmOnDiskMessage)
	}
}

func isLabelProblem(item *status.Item, problem string) bool {
	return slices.ContainsFunc(item.Container.Problems, func(labelProblem store.Problem) bool {
		return labelProblem.Error() == problem
	})
}
