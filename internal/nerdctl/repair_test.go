package nerdctl

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRepairLogBlanksOnlyCorruptedBytes(t *testing.T) {
	const entry = `{"log":"a\n"}` + "\n"
	long, hole := strings.Repeat(entry, 2*unsyncedLogBytes/len(entry)), strings.Repeat("\x00", 3*unsyncedLogBytes)
	// A log is made of alternating intact and corrupted parts.
	for name, parts := range map[string][]string{
		"intact":                        {entry + entry},
		"empty":                         {""},
		"half an entry":                 {entry, `{"log":"a`},
		"a hole at the end":             {entry, `{"lo` + "\x00\x00"},
		"an entry after a hole":         {entry, `{"lo` + "\x00\x00", entry},
		"a hole within entries":         {entry, `{"lo` + "\x00\x00" + `\n"}` + "\n", entry},
		"a long log":                    {long, "\x00"},
		"a hole longer than is read":    {long, hole},
		"one that was repaired earlier": {entry + "   "},
	} {
		t.Run(name, func(t *testing.T) {
			var expected strings.Builder
			for i, part := range parts {
				if i%2 == 1 {
					part = strings.Repeat(" ", len(part))
				}
				expected.WriteString(part)
			}
			path := filepath.Join(t.TempDir(), "log")
			writeErr := os.WriteFile(path, []byte(strings.Join(parts, "")), 0o600)
			blankedBytes, repairErr := repairLog(path)
			actual, err := os.ReadFile(path)
			if err := errors.Join(writeErr, repairErr, err); err != nil || string(actual) != expected.String() || (blankedBytes > 0) != (len(parts) > 1) {
				t.Errorf("blanked %d bytes, and left %.80q: %v", blankedBytes, actual, err)
			}
		})
	}
}
