package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/restartd/restartd/internal/text"
)

// formatVersion is the version of the state and history labels.
const formatVersion = 1

// labelHeader ties a saved label to one container. An image cannot know the nanosecond
// at which its container will be created, so it cannot forge one.
type labelHeader struct {
	Version int   `json:"v"`
	Created int64 `json:"created"`
}

type historyLabel struct {
	labelHeader
	Entries []HistoryEntry `json:"entries"`
}

func (c *Container) getLabelHeader() labelHeader {
	return labelHeader{Version: formatVersion, Created: c.CreatedAt.UnixNano()}
}

// LoadState returns what restartd saved on the container, which is the zero State
// if nothing was. The error describes why saved state could not be used. State from
// an image or another container is ignored without an error.
func (c *Container) LoadState() (State, error) {
	input := c.Labels[stateKey]
	if input == "" {
		return State{}, nil
	}
	var saved format1
	unmarshalErr := json.Unmarshal([]byte(input), &saved)
	if saved.Version > formatVersion {
		reason := fmt.Sprintf("the saved state has format %d, from a newer restartd; this one reads %d", saved.Version, formatVersion)
		return State{}, Problem{Label: stateKey, Value: input, Reason: reason}
	}
	if saved.Version == formatVersion && saved.labelHeader != c.getLabelHeader() {
		return State{}, nil
	}
	state, decodeErr := saved.decode()
	if unmarshalErr != nil || decodeErr != nil || saved.Version < 1 {
		return State{}, Problem{Label: stateKey, Value: input, Reason: "the saved state is damaged"}
	}
	state.Lifetime.History = c.loadHistory()
	return state, nil
}

// loadHistory returns nil if the label is corrupted or belongs to another container. The history affects no decision.
func (c *Container) loadHistory() []HistoryEntry {
	var history historyLabel
	err := json.Unmarshal([]byte(c.Labels[historyKey]), &history)
	if err != nil || history.labelHeader != c.getLabelHeader() {
		return nil
	}
	return history.Entries
}

// MaxLogURIBytes is the maximum size of a log URI that fits in the state together with the other fields.
const MaxLogURIBytes = 1280

// CanSaveLogURI reports whether a log URI is short enough to be saved.
func CanSaveLogURI(logURI string) bool { return len(marshalJSON(logURI)) <= MaxLogURIBytes }

// TruncateMessage shortens an error or a list for saving. It keeps both ends, since runc
// puts the cause last, and leaves only characters that JSON stores in few bytes.
func TruncateMessage(input string) string {
	const maxBytes = 400
	input = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, input)
	return text.TruncateBytes(input, maxBytes, maxBytes/4, " ... ")
}

// encodeHistory drops the oldest entries until the rest fit in a label.
func (c *Container) encodeHistory(entries []HistoryEntry) string {
	for ; len(entries) > 0; entries = entries[1:] {
		label := historyLabel{c.getLabelHeader(), slices.Clone(entries)}
		for i := range label.Entries {
			label.Entries[i].At = label.Entries[i].At.Truncate(time.Millisecond)
		}
		encoded := marshalJSON(label)
		if len(historyKey)+len(encoded) <= maxLabelBytes {
			return encoded
		}
	}
	return ""
}

func marshalJSON(value any) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Only a year past 9999 fails. The empty result then removes the label.
	return strings.TrimSpace(out.String())
}
