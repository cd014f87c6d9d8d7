package store

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/restartd/restartd/internal/model"
)

func TestFormat1AlertRoundTripsAndIsBoundToItsContainer(t *testing.T) {
	sample, err := os.ReadFile("testdata/format1-alert.json")
	if err != nil {
		t.Fatal(err)
	}
	record := ContainerRecord{
		CreatedAt: time.Unix(1, 0),
		Labels:    map[string]string{policyKey: "always", alertKey: strings.TrimSpace(string(sample))},
	}
	c := ParseContainer(record, DefaultSettings())
	if alert := c.LoadAlert(); len(alert.Unsent) != 1 || len(c.SaveAlert(alert)) > 0 || len(c.Problems) > 0 {
		t.Errorf("alert %+v, patch %v, problems %v; expected one unsent message, no patch and no problems",
			alert, c.SaveAlert(alert), c.Problems)
	}
	c.CreatedAt = time.Unix(2, 0)
	if diff := cmp.Diff(Alert{}, c.LoadAlert()); diff != "" {
		t.Errorf("another container's alert was loaded:\n%s", diff)
	}
}

func TestLargestAlertFitsInLabel(t *testing.T) {
	message := Message{
		ID:        strings.Repeat("m", 40),
		Topic:     model.NotifyNeedsAttention,
		At:        time.Now(),
		State:     model.StateRunning,
		Count:     math.MaxInt32,
		Total:     math.MaxInt32,
		ExitCode:  new(uint32(math.MaxUint32)),
		ExitCause: model.CauseUnhealthy,
		Cause:     model.CauseUnhealthy,
		Detail:    TruncateMessage(strings.Repeat(`"`, 9999)),
	}
	c := Container{ContainerRecord: ContainerRecord{CreatedAt: time.Now()}}
	alert := Alert{
		Open:          true,
		NotifiedTypes: slices.Repeat([]model.NotificationType{model.NotifyNeedsAttention}, 5),
		Problems:      math.MaxInt32,
		Unsent:        []Message{message, message, message},
	}
	minSize := 3 * len(message.Detail)
	if size := len(alertKey + c.SaveAlert(alert)[alertKey]); size > maxLabelBytes || size < minSize {
		t.Errorf("label has %d bytes, expected %d to %d", size, minSize, maxLabelBytes)
	}
}
