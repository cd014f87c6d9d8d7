package store

import (
	"encoding/json"
	"time"

	"github.com/restartd/restartd/internal/model"
)

// Alert records which notifications about a container have been created, and which are undelivered.
// The state cannot hold that, because a boot resets it.
type Alert struct {
	// Open is set from the first failure until the recovery.
	Open bool `json:"open,omitempty"`
	// NotifiedTypes holds the types that must not be notified again.
	NotifiedTypes []model.NotificationType `json:"told,omitempty"`
	// Problems is the number of problems that have been notified.
	Problems int `json:"problems,omitempty"`
	// Unsent is oldest first. Three fit in a label, if each Detail is a result of TruncateMessage.
	Unsent []Message `json:"unsent,omitempty"`
}

// Message holds the fields that are needed to send a webhook again.
type Message struct {
	ID        string                 `json:"id"`
	Topic     model.NotificationType `json:"type"`
	At        time.Time              `json:"at"`
	State     model.ContainerState   `json:"state,omitempty"`
	Count     int                    `json:"count,omitempty"`
	Total     int                    `json:"total,omitempty"`
	ExitCode  *uint32                `json:"code,omitempty"`
	ExitCause model.Cause            `json:"exit,omitempty"`
	Cause     model.Cause            `json:"cause,omitempty"`
	Detail    string                 `json:"detail,omitempty"`
}

type alertLabel struct {
	labelHeader
	Alert
}

// LoadAlert returns the container's alert. It is empty if the label is corrupted or comes from an image.
func (c *Container) LoadAlert() Alert {
	var label alertLabel
	err := json.Unmarshal([]byte(c.Labels[alertKey]), &label)
	if err != nil || label.labelHeader != c.getLabelHeader() {
		return Alert{}
	}
	return label.Alert
}

// SaveAlert returns the change that stores an alert, if any.
func (c *Container) SaveAlert(alert Alert) Patch {
	if !alert.Open && len(alert.Unsent) == 0 {
		return c.diffLabels(Patch{alertKey: ""})
	}
	return c.diffLabels(Patch{alertKey: marshalJSON(alertLabel{c.getLabelHeader(), alert})})
}
