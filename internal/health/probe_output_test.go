package health

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// endlessOutput is a check that prints until its deadline.
type endlessOutput struct {
	deadline  time.Time
	byteCount int
}

func (o *endlessOutput) Read(buffer []byte) (int, error) {
	if !time.Now().Before(o.deadline) || o.byteCount > 1<<30 {
		return 0, io.EOF
	}
	o.byteCount += len(buffer)
	return copy(buffer, strings.Repeat("y", len(buffer))), nil
}

func TestEndlessProbeOutputIsThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		output := &endlessOutput{deadline: time.Now().Add(10 * time.Second)}
		if text := readProbeOutput(output); len(text) != 1024 {
			t.Errorf("kept %d bytes, expected 1024", len(text))
		}
		if mebibytes := output.byteCount >> 20; mebibytes != 66 {
			t.Errorf("read %d MiB in 10 s, expected 66", mebibytes)
		}
	})
}
