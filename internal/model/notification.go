package model

// NotificationType is the type of a webhook.
type NotificationType string

// The notification types.
const (
	NotifyRestarted      NotificationType = "container.restarted"
	NotifyCrashLooping   NotificationType = "container.crash_looping"
	NotifyUnhealthy      NotificationType = "container.unhealthy"
	NotifyStartFailed    NotificationType = "container.start_failed"
	NotifyGaveUp         NotificationType = "container.gave_up"
	NotifyNeedsAttention NotificationType = "container.needs_attention"
	NotifyRecovered      NotificationType = "container.recovered"
	NotifyBooted         NotificationType = "node.booted"
)

// DeliveryOutcome is the result of an attempt to deliver a webhook.
type DeliveryOutcome string

// The delivery outcomes.
const (
	DeliverySucceeded DeliveryOutcome = "delivered"
	DeliveryRetried   DeliveryOutcome = "retried"
	DeliveryRejected  DeliveryOutcome = "rejected"
	DeliveryDropped   DeliveryOutcome = "dropped"
)

// ListDeliveryOutcomes returns every DeliveryOutcome.
func ListDeliveryOutcomes() []DeliveryOutcome {
	return []DeliveryOutcome{DeliverySucceeded, DeliveryRetried, DeliveryRejected, DeliveryDropped}
}
