package notify

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/store"
)

// testTopic is the topic of the message that Sender.Test sends.
const testTopic model.NotificationType = "restartd.test"

var topics = []model.NotificationType{
	model.NotifyRestarted, model.NotifyCrashLooping, model.NotifyRecovered, model.NotifyGaveUp, model.NotifyStartFailed, model.NotifyUnhealthy, model.NotifyNeedsAttention, model.NotifyBooted,
}

// ParseTopics parses list, such as "gave-up, Container.Recovered". An empty list selects all topics.
func ParseTopics(list string) ([]model.NotificationType, error) {
	var selected []model.NotificationType
	for _, word := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		name := strings.ReplaceAll(strings.ToLower(word), "-", "_")
		index := slices.IndexFunc(topics, func(t model.NotificationType) bool { return strings.HasSuffix("."+string(t), "."+name) })
		switch {
		case name == "all":
			selected = append(selected, topics...)
		case index >= 0:
			selected = append(selected, topics[index])
		default:
			return nil, fmt.Errorf("--webhook-events: unknown event %q: choose from %v", word, topics)
		}
	}
	if len(selected) == 0 {
		return topics, nil
	}
	return selected, nil
}

// Message is one webhook notification. It is immutable, so every attempt sends the same ID and body.
type Message struct {
	store.Message
	// Container is set for the topics of a container, and Boot for model.NotifyBooted.
	Container *ContainerInfo `json:",omitempty"`
	Boot      *BootInfo      `json:",omitempty"`
}

// NewMessage returns a Message for topic with the timestamp at and a unique ID.
func NewMessage(topic model.NotificationType, at time.Time) Message {
	return Message{Message: store.Message{ID: "msg_" + uuid.New().String(), Topic: topic, At: at}}
}

// ContainerInfo identifies the container that a message is about.
type ContainerInfo struct{ Namespace, ID, Name, Policy string }

// BootInfo summarizes the state of the containers after a boot.
type BootInfo struct {
	Returned int `json:"returned"`
	// Missing lists the containers that are down and need attention, as NAMESPACE/NAME.
	Missing []string `json:"missing"`
}

// maxNameBytes limits the length of names that come from users and images.
const maxNameBytes = 255

const ellipsis = "…"

// truncate shortens text to at most limit bytes, including an ellipsis, at a character boundary.
func truncate(value string, maxBytes int) string {
	return text.TruncateBytes(value, maxBytes, maxBytes-len(ellipsis), ellipsis)
}
