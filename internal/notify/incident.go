package notify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

const (
	// recoveryTime is how long a container must be free of conditions before its incident ends.
	recoveryTime = lifecycle.CrashLoopWindow
	// minConditionAge is how long a condition that can end by itself must persist before it is notified.
	minConditionAge = time.Minute
)

// incidentSource is what keeps an incident in memory.
type incidentSource int

const (
	// sourceCurrentScan and sourcePreviousScan: only scans report the container, so the first that omits it removes the incident.
	sourceCurrentScan incidentSource = iota
	sourcePreviousScan
	// sourceEvents: EventForgotten removes the incident.
	sourceEvents
)

// incident aggregates one container's events and deduplicates its notifications.
type incident struct {
	store.Alert
	// createdAt is that of the container.
	createdAt       time.Time
	source          incidentSource
	latestEvent     model.Event
	latestMessageID string
	// restartTimes holds the restarts within lifecycle.CrashLoopWindow, until they form a crash loop.
	restartTimes []model.Timestamp
	healthySince model.Timestamp
	// Scans have reported a condition since degradedSince, and problemCount problems since problemsSince.
	degradedSince, problemsSince model.Timestamp
	problemCount                 int
}

// notification is the part of a message that an incident determines.
type notification struct {
	topic  model.NotificationType
	cause  model.Cause
	detail string
}

func (i *incident) applyEvent(event model.Event, now model.Timestamp) (notifications []notification) {
	isCrash := event.Cause != "" && event.Cause.IsCrash()
	if isCrash || isDegraded(event) || isDegraded(i.latestEvent) {
		i.healthySince = now
	}
	i.latestEvent = event
	if event.Condition == "" {
		i.degradedSince = model.Timestamp{}
	}
	if event.Kind == model.EventUserStart { // The user needs to know whether the intervention has helped.
		i.NotifiedTypes = nil
		i.restartTimes = nil
	}
	if event.Kind == model.EventStarted && isCrash {
		notifications = i.countRestart(event.Cause, now)
	}
	switch event.Condition {
	case model.ConditionGaveUp, model.ConditionFinalCode:
		return append(notifications, i.notifyOnce(model.NotifyGaveUp, event.ExitCause, event.ConditionMessage)...)
	case model.ConditionStartFailing:
		return append(notifications, i.notifyOnce(model.NotifyStartFailed, event.Cause, event.ConditionMessage)...)
	case model.ConditionUnhealthy:
		return append(notifications, i.notifyOnce(model.NotifyUnhealthy, "", event.ConditionMessage)...)
	default:
		return notifications
	}
}

// isDegraded is false during a start that follows no crash, so that such a start does not delay a recovery.
func isDegraded(event model.Event) bool {
	isDown := event.State == model.StateStopped || event.State == model.StateExited || event.State == model.StateCreated
	return isDown || event.Condition.IsImmediate()
}

func (i *incident) countRestart(cause model.Cause, now model.Timestamp) []notification {
	if slices.Contains(i.NotifiedTypes, model.NotifyCrashLooping) {
		return nil
	}
	i.restartTimes = slices.DeleteFunc(i.restartTimes, func(restartTime model.Timestamp) bool {
		return now.Sub(restartTime) > lifecycle.CrashLoopWindow
	})
	i.restartTimes = append(i.restartTimes, now)
	if len(i.restartTimes) >= lifecycle.CrashLoopRestarts {
		i.restartTimes = nil
		detail := fmt.Sprintf("%d restarts within %.0f minutes", lifecycle.CrashLoopRestarts, lifecycle.CrashLoopWindow.Minutes())
		return i.notifyOnce(model.NotifyCrashLooping, cause, detail)
	}
	i.clearDownNotifications()
	return []notification{{topic: model.NotifyRestarted, cause: cause}}
}

// notifyOnce returns a notification unless topic has already been notified in this incident.
func (i *incident) notifyOnce(topic model.NotificationType, cause model.Cause, detail string) []notification {
	if slices.Contains(i.NotifiedTypes, topic) {
		return nil
	}
	i.clearDownNotifications()
	i.Open = true
	i.NotifiedTypes = append(i.NotifiedTypes, topic)
	return []notification{{topic: topic, cause: cause, detail: detail}}
}

// clearDownNotifications allows another notification that the container is down, because a newer one contradicts the last.
func (i *incident) clearDownNotifications() {
	i.NotifiedTypes = slices.DeleteFunc(i.NotifiedTypes, func(topic model.NotificationType) bool {
		return topic == model.NotifyGaveUp || topic == model.NotifyStartFailed
	})
}

// applyDiagnosis notifies only what consecutive scans agree on, because a scan also finds the transient states of any restart.
func (i *incident) applyDiagnosis(diagnosis model.Diagnosis, now model.Timestamp) []notification {
	conditionNotifications := i.applyCondition(diagnosis.Event, now)
	problemNotifications := i.applyProblems(diagnosis.Problems, now)
	recoveryNotifications := i.detectRecovery(diagnosis.Event, now)
	return slices.Concat(conditionNotifications, problemNotifications, recoveryNotifications)
}

func (i *incident) applyCondition(event model.Event, now model.Timestamp) []notification {
	if event.Condition == "" || event.Condition == model.ConditionProblem {
		i.degradedSince = model.Timestamp{}
		return nil
	}
	i.healthySince = now
	if i.degradedSince.IsZero() {
		i.degradedSince = now
	}
	if now.Sub(i.degradedSince) < minConditionAge || len(i.NotifiedTypes) > 0 {
		return nil
	}
	var cause model.Cause
	if event.Condition == model.ConditionRestarting {
		cause = event.ExitCause
	}
	return i.notifyOnce(model.NotifyNeedsAttention, cause, event.ConditionMessage)
}

// applyProblems compares only the number of problems, because their text can change, as with the duration of a stuck start.
func (i *incident) applyProblems(problems []string, now model.Timestamp) []notification {
	if len(problems) != i.problemCount {
		i.problemCount = len(problems)
		i.problemsSince = now
	}
	if !i.hasProblemCountLasted(minConditionAge, now) {
		return nil
	}
	hasIncreased := i.problemCount > i.Problems
	i.Problems = i.problemCount
	if !hasIncreased {
		return nil
	}
	i.Open = true
	return []notification{{topic: model.NotifyNeedsAttention, detail: strings.Join(problems, "; ")}}
}

func (i *incident) hasProblemCountLasted(duration time.Duration, now model.Timestamp) bool {
	return i.problemsSince.IsZero() || now.Sub(i.problemsSince) >= duration
}

func (i *incident) detectRecovery(event model.Event, now model.Timestamp) []notification {
	if isDegraded(event) || now.Sub(i.healthySince) < recoveryTime {
		return nil
	}
	i.NotifiedTypes = nil
	if !i.Open || i.problemCount > 0 || !i.hasProblemCountLasted(recoveryTime, now) {
		return nil
	}
	i.Open = false
	return []notification{{topic: model.NotifyRecovered, detail: fmt.Sprintf("no failure for %.0f minutes", recoveryTime.Minutes())}}
}

// saveUnsent adds message to the alert, which keeps the latest undelivered failure, the latest
// NeedsAttention, and a recovery after those. Restarted is not saved, to avoid a write per restart.
func (i *incident) saveUnsent(message store.Message) {
	i.latestMessageID = message.ID
	if message.Topic == model.NotifyRestarted {
		return
	}
	i.Unsent = slices.DeleteFunc(i.Unsent, func(older store.Message) bool {
		isSameCategory := (older.Topic == model.NotifyNeedsAttention) == (message.Topic == model.NotifyNeedsAttention)
		return older.Topic == model.NotifyRecovered || (message.Topic != model.NotifyRecovered && isSameCategory)
	})
	i.Unsent = append(i.Unsent, message)
}

// markDelivered removes message from the alert, and reports whether it was there.
func (i *incident) markDelivered(message store.Message) (isChanged bool) {
	index := slices.IndexFunc(i.Unsent, func(unsent store.Message) bool { return unsent.ID == message.ID })
	if index < 0 {
		return false
	}
	firstIndex := index
	if message.Topic == model.NotifyRecovered { // The messages before it were rejected, and would now be misleading.
		firstIndex = 0
	}
	i.Unsent = slices.Delete(i.Unsent, firstIndex, index+1)
	return true
}

// stripProbeOutput removes the output of a health check, which may contain secrets, from the undelivered messages.
func (i *incident) stripProbeOutput() (isChanged bool) {
	for index, message := range i.Unsent {
		if summary := store.StripProbeOutput(message.Detail); message.Topic == model.NotifyUnhealthy && summary != message.Detail {
			i.Unsent[index].Detail = summary
			isChanged = true
		}
	}
	return isChanged
}
