package notify

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

func newContainerMessage(topic model.NotificationType, name, detail string) Message {
	return Message{
		Container: &ContainerInfo{Namespace: "default", ID: "4f2a", Name: name, Policy: "always"},
		Message: store.Message{
			Topic: topic, At: time.Date(2030, 1, 2, 4, 4, 5, 0, time.FixedZone("", 3600)), State: model.StateBackoff,
			Count: 2, Total: 7, Cause: model.CauseFailure, ExitCode: new(uint32(3)), Detail: detail,
		},
	}
}

func encodePayload(t rapid.TB, buildPayload func(Message, string) any, m Message) string {
	t.Helper()
	body, err := json.Marshal(buildPayload(m, "edge-1"))
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestPayloads(t *testing.T) {
	const slackText = `"2030-01-02 03:04:05 UTC Container default/web on edge-1 is unhealthy: \u0026lt;!here\u0026gt; a\u0026amp;b."`
	at := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	for name, test := range map[string]struct{ actual, expected string }{
		"node booted": {
			encodePayload(t, buildStandardPayload, Message{Message: store.Message{Topic: model.NotifyBooted, At: at}, Boot: &BootInfo{2, []string{"default/db"}}}),
			`{"type":"node.booted","timestamp":"2030-01-02T03:04:05Z","data":{"node":"edge-1",` +
				`"message":"Node edge-1 has booted, and 2 containers returned; 1 did not: default/db.","returned":2,"missing":["default/db"]}}`,
		},
		"start failed": {
			encodePayload(t, buildStandardPayload, newContainerMessage(model.NotifyStartFailed, "web", "no\nmount")),
			`{"type":"container.start_failed","timestamp":"2030-01-02T03:04:05Z","data":{"node":"edge-1",` +
				`"message":"Container default/web on edge-1 cannot start, and restartd keeps trying: no mount.",` +
				`"namespace":"default","id":"4f2a","name":"web","policy":"always","state":"backoff",` +
				`"restartCount":2,"totalRestarts":7,"lastExitCode":3,"reason":"failure","detail":"no\nmount"}}`,
		},
		"test message": {
			encodePayload(t, buildStandardPayload, Message{Message: store.Message{Topic: testTopic, At: at}}),
			`{"type":"restartd.test","timestamp":"2030-01-02T03:04:05Z","data":{"node":"edge-1","message":"restartd on edge-1 can reach this webhook."}}`,
		},
		"slack": {
			encodePayload(t, buildSlackPayload, newContainerMessage(model.NotifyUnhealthy, "web", "<!here> a&b")),
			`{"blocks":[{"text":{"emoji":false,"text":` + slackText + `,"type":"plain_text"},"type":"section"}],` +
				`"mrkdwn":false,"text":` + slackText + `,"unfurl_links":false,"unfurl_media":false}`,
		},
		"discord": {
			encodePayload(t, buildDiscordPayload, newContainerMessage(model.NotifyRestarted, "@everyone_1", "")),
			`{"allowed_mentions":{"parse":[]},"content":"2030-01-02 03\\:04\\:05 UTC Container default/\\@everyone\\_1 on edge-1 ` +
				`was restarted after exit code 3 (restart count 2).","flags":4}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if test.actual != test.expected {
				t.Errorf("\nactual   %s\nexpected %s", test.actual, test.expected)
			}
		})
	}
}

func TestChatMessagesStayPlainTextWithinTheLimits(t *testing.T) {
	fragment := rapid.OneOf(rapid.StringN(1, 4, -1), rapid.SampledFrom([]string{
		"&", "<", "<@U123>", "<!channel>", "@everyone", "```", "**", "\\", "[a](https://a.test)", "\n# ", "\x1b[2J", "\u202e", "\xff", "🙂",
	}))
	text := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(strings.Join(rapid.SliceOfN(fragment, 1, 4).Draw(t, "fragments"), ""), rapid.SampledFrom([]int{1, 50, 4000}).Draw(t, "times"))
	})
	services := []struct {
		format func(Message, string) any
		limit  int
		plain  *regexp.Regexp
	}{
		{buildSlackPayload, 3000, regexp.MustCompile(`^(&amp;|&lt;|&gt;|[^&<>])+$`)},
		{buildDiscordPayload, 2000, regexp.MustCompile("^(\\\\[[:punct:]]|[^\\\\*_~`|<>\\[\\]@:])+$")},
	}
	rapid.Check(t, func(t *rapid.T) {
		topic := rapid.SampledFrom(topics).Draw(t, "type")
		name := text.Draw(t, "name")
		detail := text.Draw(t, "detail")
		for _, service := range services {
			var chat struct{ Text, Content string }
			if err := json.Unmarshal([]byte(encodePayload(t, service.format, newContainerMessage(topic, name, detail))), &chat); err != nil {
				t.Fatal(err)
			}
			content := chat.Text + chat.Content
			if len(content) > service.limit || !service.plain.MatchString(content) || !strings.Contains(content, " on edge-1 ") ||
				strings.ContainsFunc(content, unicode.IsControl) || strings.Contains(content, "\u202e") {
				t.Fatalf("content has %d bytes, expected escaped text of at most %d with the node name: %q", len(content), service.limit, content)
			}
		}
	})
}
