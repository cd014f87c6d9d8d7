package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/restart"
	"github.com/restartd/restartd/store"
)

// explanation holds the cause of a container's state, restartd's next action, and the commands to suggest.
type explanation struct {
	why, next string
	actions   []SuggestedCommand
}

// SuggestedCommand is a command that explain suggests to the user.
type SuggestedCommand struct {
	Command string `json:"command"`
	Purpose string `json:"purpose"`
}

type explainer struct {
	*Item
	// commandName identifies the container in a suggested command: its name if that is shell-safe, otherwise its short ID.
	commandName   string
	daemonRunning bool
}

func buildExplanation(item *Item, daemonRunning bool) explanation {
	e := explainer{Item: item, commandName: getCommandName(&item.Container), daemonRunning: daemonRunning}
	switch item.Peer.Status {
	case "":
		return e.explainUnsupervised()
	case model.StateInvalid:
		return explanation{
			why:     "Its restart policy cannot be read.",
			next:    "restartd leaves it alone until the policy is valid.",
			actions: []SuggestedCommand{e.suggestSet("policy=always", "give it a valid policy")},
		}
	case model.StateCreated:
		return explanation{
			why:     "It was created and never started.",
			next:    "Its policy applies once a user has started it.",
			actions: []SuggestedCommand{e.suggestStart("start it")},
		}
	case model.StateRunning, model.StatePaused:
		return e.explainRunning()
	case model.StateBackoff, model.StateWaiting:
		return e.explainPending()
	default:
		return e.explainDown()
	}
}

func getCommandName(container *store.Container) string {
	if store.IsName(container.Name) {
		return qualifyName(container.Namespace, container.Name)
	}
	return qualifyName(container.Namespace, text.ShortenID(container.ID))
}

// qualifyName returns namespace/name, or only name in the default namespace.
func qualifyName(namespace, name string) string {
	if namespace == "default" {
		return name
	}
	return namespace + "/" + name
}

func (e explainer) suggestStart(purpose string) SuggestedCommand {
	return SuggestedCommand{"restartd start " + e.commandName, purpose}
}

func (e explainer) suggestStop(purpose string) SuggestedCommand {
	return SuggestedCommand{"restartd stop " + e.commandName, purpose}
}

func (e explainer) suggestSet(assignment, purpose string) SuggestedCommand {
	return SuggestedCommand{"restartd set " + e.commandName + " " + assignment, purpose}
}

// prependLogsCommand prepends nerdctl logs to actions, if nerdctl stores the container's log and a run has ended.
func (e explainer) prependLogsCommand(actions ...SuggestedCommand) []SuggestedCommand {
	if e.Container.StateDir == "" || e.Container.LogURI == "" || e.State.Lifetime.LastExit == nil {
		return actions
	}
	command := "nerdctl logs --tail 20 " + e.commandName
	if namespace, name, isQualified := strings.Cut(e.commandName, "/"); isQualified {
		command = "nerdctl -n " + namespace + " logs --tail 20 " + name
	}
	return append([]SuggestedCommand{{command, "see what it last wrote"}}, actions...)
}

func (e explainer) explainUnsupervised() explanation {
	if e.Container.Excluded == store.Included {
		return e.explainIgnored()
	}
	result := explanation{why: fmt.Sprintf("It %s.", e.Container.Excluded), next: "restartd does not touch it."}
	if e.Container.Excluded != store.NoPolicy {
		return result
	}
	if e.LacksPolicy() {
		result.why = "It has no restart policy, so its restartd/ labels have no effect."
	}
	result.actions = []SuggestedCommand{e.suggestSet("policy=unless-stopped", "have it restarted")}
	if !e.Task.IsAlive() {
		result.why = joinSentences("It is not running.", result.why)
		result.actions = append(result.actions, e.suggestStart("start it, since a new policy does not"))
	}
	return result
}

func (e explainer) explainIgnored() explanation {
	result := explanation{
		why:     "It has the label restartd/ignore.",
		next:    "It is left to containerd's restart plugin.",
		actions: []SuggestedCommand{e.suggestSet("ignore=false", "have restartd supervise it")},
	}
	if e.Container.Status != store.StatusRunning {
		result.next = "Nothing restarts it, since containerd's restart plugin is not enabled for it either."
	}
	return result
}

// describeLastRun returns a sentence about subject that describes the last exit, or "" if no run has ended.
func (e explainer) describeLastRun(subject string) string {
	exit := e.State.Lifetime.LastExit
	if exit == nil {
		return ""
	}
	cause := exit.GetCause()
	if start := e.State.GetScheduledStart(); start != nil && start.Cause == model.CauseProvider {
		cause = start.Cause
	}
	sentence := subject + " " + text.DescribeExit(exit.Code, cause).Predicate
	ago := text.FormatDuration(e.Now.Wall.Sub(exit.At.Wall)) + " ago"
	precedingEntries := getEntriesBeforeLastEnd(e.State.Lifetime.History)
	switch {
	case exit.HostDown && !e.daemonRunning:
	case exit.HostDown:
		sentence += "; restartd was back " + ago
	case exit.Duration > 0:
		sentence += " " + ago + ", after running for " + formatRunDuration(precedingEntries, exit.Duration)
	default:
		sentence += " " + ago
	}
	runEntries := precedingEntries[findRunStart(precedingEntries)+1:]
	return joinSentences(sentence+".", describeChildOOM(runEntries, "In that run a process was"))
}

func joinSentences(parts ...string) string {
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

// describeCurrentRun describes who started the live run, its uptime, its OOM kills and the previous exit.
func (e explainer) describeCurrentRun() string {
	history := e.State.Lifetime.History
	startIndex := findRunStart(history)
	subject := "It"
	previousRun := e.describeLastRun("An earlier run")
	switch {
	case e.State.Run.ScheduledStart != nil:
		subject = "restartd started it, and it"
	case startIndex >= 0 && history[startIndex].IsRestart:
		subject = "A user restarted it, and it"
		previousRun = ""
	}
	currentRun := "It was already running when restartd found it."
	if uptime := formatUptime(e.Item); uptime != "" {
		currentRun = subject + " has been up for " + uptime + "."
	}
	return joinSentences(currentRun, describeChildOOM(history[startIndex+1:], "A process in it was"), previousRun)
}

// describeChildOOM returns a sentence about subject if entries has an OOM kill of a child process, and otherwise "".
func describeChildOOM(entries []store.HistoryEntry, subject string) string {
	if !slices.ContainsFunc(entries, func(entry store.HistoryEntry) bool { return entry.Event == store.HistoryChildOOM }) {
		return ""
	}
	return subject + " killed for lack of memory."
}

func (e explainer) explainRunning() explanation {
	result := explanation{why: e.describeCurrentRun(), actions: e.prependLogsCommand()}
	switch e.GetHealth() {
	case model.HealthHealthy:
		result.why = joinSentences(result.why, "It is healthy.")
	case model.HealthStarting:
		result.why = joinSentences(result.why, "Its health check has not passed yet.")
	case model.HealthUnhealthy:
		result.why = joinSentences("It is unhealthy: "+strings.TrimSuffix(e.State.Run.Health.Detail, ".")+".", result.why)
		if e.Container.Settings.Unhealthy != store.RestartUnhealthy {
			result.actions = append(result.actions,
				SuggestedCommand{"restartd restart " + e.commandName, "restart it now"},
				e.suggestSet("unhealthy=restart", "have it restarted when it is unhealthy"))
		}
	default:
	}
	next, canWithdrawStop := e.describeNextWhileRunning()
	result.next = next
	if canWithdrawStop {
		result.actions = append(result.actions, e.suggestStart("withdraw the stop"))
	}
	return result
}

// describeNextWhileRunning describes what happens next to a live task, and reports whether to suggest withdrawing a stop.
func (e explainer) describeNextWhileRunning() (next string, canWithdrawStop bool) {
	stop := e.State.GetStop()
	terminating, _ := e.State.Phase.(store.Terminating)
	switch {
	case stop != nil && stop.Explicit:
		return "A user is stopping it, so it stays down when it ends.", true
	case stop != nil:
		return joinSentences("A user has stopped or signalled it.", e.describeNextFailure(),
			"If it still runs after its stop timeout, as after kill -s HUP, restartd clears the stop flag."), false
	case terminating.Cause == model.CauseUnhealthy:
		return "It failed its health check, so restartd is stopping it. That counts as a failure.", false
	case terminating.Cause == model.CauseProvider:
		return "The container whose namespace it shares has restarted, so restartd is restarting this one too.", false
	case e.Peer.Status == model.StatePaused:
		return "It is paused. restartd leaves it alone until it is resumed.", false
	case e.GetSlowStopWindow() > 0:
		return joinSentences("It still runs after a stop or a signal from nerdctl. That stop may still be in progress, so for another",
			text.FormatDuration(e.GetSlowStopWindow()), "restartd does not stop it for any reason.", e.describeNextFailure()), true
	}
	return e.describeNextFailure(), false
}

func (e explainer) describeNextFailure() string {
	phase := e.PredictPhaseAfterFailure()
	if pending, isPending := phase.(store.Pending); isPending {
		return "If it fails now, it is restarted after " + text.FormatDuration(pending.ScheduledStart.Delay) + "."
	}
	down, _ := phase.(store.Down)
	if down.Reason == restart.NoPolicy {
		return "Its policy is no, so it stays down when it ends."
	}
	return "If it fails now, it stays down: " + model.DescribeReason(down.Reason) + "."
}

func (e explainer) explainPending() explanation {
	start := e.State.GetScheduledStart()
	result := explanation{why: e.describePendingCause(start), next: e.describeNextStart(start)}
	keepDown := e.suggestStop("keep it down")
	if start.FailureCount > 0 {
		result.actions = []SuggestedCommand{e.suggestStart("try now, once the cause is fixed"), keepDown}
	} else {
		result.actions = e.prependLogsCommand(e.suggestStart("start it now, and reset the restart count"), keepDown)
	}
	if job := e.FindAwaited(lifecycle.DependencyJobFailed); job != nil && store.IsName(job.Name) {
		rerunJob := SuggestedCommand{"restartd start " + qualifyName(e.Container.Namespace, job.Name), "run the failed job again"}
		result.actions = slices.Insert(result.actions, 0, rerunJob)
	}
	return result
}

// describePendingCause describes why start is scheduled.
func (e explainer) describePendingCause(start *store.ScheduledStart) string {
	lastExit := e.State.Lifetime.LastExit
	switch {
	case start.FailureCount > 0:
		return fmt.Sprintf("It could not be started, in %s. The last error was: %s",
			text.FormatCount(start.FailureCount, "attempt"), start.Error)
	case start.Cause == model.CauseUser:
		return "A user has started it, and restartd finishes that start."
	case start.Cause == model.CauseBoot && (lastExit == nil || !lastExit.HostDown):
		return "It should be running, and has not been started since the host booted or restartd was installed."
	case start.Cause != model.CauseBoot && e.State.Boot.ConsecutiveRestarts > 1:
		return fmt.Sprintf("%s That makes %d consecutive exits with no stable run of %s, so the backoff delay has grown to %s.",
			e.describeLastRun("It"), e.State.Boot.ConsecutiveRestarts,
			text.FormatDuration(e.Container.Settings.StableAfter), text.FormatDuration(start.Delay))
	}
	return e.describeLastRun("It")
}

// describeNextStart describes when start is performed.
func (e explainer) describeNextStart(start *store.ScheduledStart) string {
	if e.Peer.Status == model.StateWaiting {
		return e.describeDependencyWait(start)
	}
	if progress := describeStartProgress(e.Item); progress != "" {
		return "Its start is in progress: " + progress + "."
	}
	if start.FailureCount > 0 {
		return "restartd tries again " + formatDueTime(e.Item) + ", and for as long as it takes. Failed starts count toward no limit."
	}
	return "restartd starts it " + formatDueTime(e.Item) + "."
}

func (e explainer) describeDependencyWait(start *store.ScheduledStart) string {
	sentence := "restartd starts it once " + describeAwaited(start.WaitingFor)
	if len(e.Container.NamespaceProviders) > 0 || e.FindAwaitedJob() != nil {
		return sentence + "." // after-timeout does not apply.
	}
	remaining := start.GetDependencyDeadline(e.Container.Settings.AfterTimeout).Sub(e.Now)
	return sentence + ", or in " + text.FormatDuration(remaining) + " at the latest."
}

func (e explainer) explainDown() explanation {
	down, _ := e.State.Phase.(store.Down)
	result := explanation{
		why:     joinSentences(e.describeLastRun("It"), e.describeDownReason(down)),
		next:    "It stays down until a user starts it, even through a reboot.",
		actions: e.prependLogsCommand(e.suggestStart("start it, and reset the restart count")),
	}
	if down.Reason == restart.Stopped {
		result.why = joinSentences(e.describeDownReason(down), e.describeLastRun("Its last run"))
	}
	if down.Reason == restart.LimitReached {
		result.actions = append(result.actions, e.suggestSet("policy=on-failure", "lift the limit, for its next start"))
	}
	if e.WouldStartAtBoot() {
		result.next = "It stays down until a user starts it or the host reboots."
	}
	return result
}

func (e explainer) describeDownReason(down store.Down) string {
	switch down.Reason {
	case restart.Stopped:
		if down.Stop.Removal {
			return "A user tried to remove it, which failed; repeat the removal."
		}
		return "A user stopped it."
	case restart.LimitReached:
		return fmt.Sprintf("It has had the %s that its policy allows.", text.FormatCount(e.State.Boot.Count, "restart"))
	case restart.ConsecutiveLimitReached:
		return fmt.Sprintf("After %s with no stable run, give-up-after ended the tries.",
			text.FormatCount(e.State.Boot.ConsecutiveRestarts, "consecutive restart"))
	case model.ReasonUnknownExit:
		return "It was already down when restartd first saw it, and may have finished long ago."
	default:
		return "It was left down: " + model.DescribeReason(down.Reason) + "."
	}
}

// ShmOnDiskMessage describes a container with --ipc shareable that a client other than nerdctl has started.
const ShmOnDiskMessage = "its /dev/shm is a directory on disk, as only nerdctl can mount the tmpfs of --ipc shareable; " +
	"nerdctl restart fixes that"
