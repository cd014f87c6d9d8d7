package notify

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/restartd/restartd/internal/model"
)

type format struct {
	// buildPayload returns the value to encode as the JSON body for m, sent from node.
	buildPayload func(m Message, node string) any
	// defaultQuery, if not empty, is a KEY=VALUE pair that is added to a URL that lacks KEY.
	defaultQuery string
	isDiscord    bool
}

func parseFormat(name string) (format, error) {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "", "json":
		return format{buildPayload: buildStandardPayload}, nil
	case "slack":
		return format{buildPayload: buildSlackPayload}, nil
	case "discord": // Without wait=true, Discord returns 204 even for a message that it did not save.
		return format{buildPayload: buildDiscordPayload, defaultQuery: "wait=true", isDiscord: true}, nil
	}
	return format{}, fmt.Errorf("--webhook-format: unknown format %q: use json, slack or discord", name)
}

type payload struct {
	Type      model.NotificationType `json:"type"`
	Timestamp time.Time              `json:"timestamp"`
	Data      payloadData            `json:"data"`
}

type payloadData struct {
	Node    string `json:"node"`
	Message string `json:"message"`
	*containerData
	*BootInfo
}

type containerData struct {
	Namespace     string               `json:"namespace"`
	ID            string               `json:"id"`
	Name          string               `json:"name"`
	Policy        string               `json:"policy"`
	State         model.ContainerState `json:"state"`
	RestartCount  int                  `json:"restartCount"`
	TotalRestarts int                  `json:"totalRestarts"`
	LastExitCode  *uint32              `json:"lastExitCode"`
	Reason        model.Cause          `json:"reason,omitempty"`
	Detail        string               `json:"detail,omitempty"`
}

func buildStandardPayload(m Message, node string) any {
	data := payloadData{Node: node, Message: formatMessage(m, node), BootInfo: m.Boot}
	if c := m.Container; c != nil {
		data.containerData = &containerData{
			Namespace: c.Namespace, ID: c.ID, Name: truncate(c.Name, maxNameBytes), Policy: truncate(c.Policy, maxNameBytes), State: m.State,
			RestartCount: m.Count, TotalRestarts: m.Total, LastExitCode: m.ExitCode, Reason: m.Cause, Detail: m.Detail,
		}
	}
	return payload{Type: m.Topic, Timestamp: m.At.UTC(), Data: data}
}

// Slack and Discord limit the number of characters. A limit in bytes is safe for any definition of a character.
const (
	slackTextLimit      = 3000
	discordContentLimit = 2000
)

func buildSlackPayload(m Message, node string) any {
	text := escapeAndTruncate(formatChatLine(m, node), slackTextLimit, strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace)
	return map[string]any{
		// Slack shows the block, and uses the text for notifications.
		"blocks": []any{map[string]any{
			"type": "section",
			"text": map[string]any{"type": "plain_text", "text": text, "emoji": false},
		}},
		"text":         text,
		"mrkdwn":       false,
		"unfurl_links": false,
		"unfurl_media": false,
	}
}

func buildDiscordPayload(m Message, node string) any {
	const suppressEmbeds = 1 << 2
	// Heading and list markers need no escape: they apply only at the start of a line, where user text never is.
	escape := func(char string) string {
		if strings.ContainsAny(char, "\\*_~`|<>[]@:") {
			return `\` + char
		}
		return char
	}
	return map[string]any{
		"content":          escapeAndTruncate(formatChatLine(m, node), discordContentLimit, escape),
		"allowed_mentions": map[string]any{"parse": []string{}},
		"flags":            suppressEmbeds,
	}
}

// escapeAndTruncate applies escape to each character of text, and truncates
// the result to limit bytes without splitting an escape sequence.
func escapeAndTruncate(text string, limit int, escape func(char string) string) string {
	var out strings.Builder
	for _, r := range text {
		escaped := escape(string(r))
		if out.Len()+len(escaped) > limit-len(ellipsis) {
			return out.String() + ellipsis
		}
		out.WriteString(escaped)
	}
	return out.String()
}

// formatChatLine prefixes the text of m with its timestamp, since delivery can be hours later.
func formatChatLine(m Message, node string) string {
	return m.At.UTC().Format("2006-01-02 15:04:05 UTC ") + formatMessage(m, node)
}

// toSingleLine replaces each run of whitespace, control and bidirectional control characters in text with one space.
func toSingleLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.In(r, unicode.Cc, unicode.Bidi_Control)
	}), " ")
}
