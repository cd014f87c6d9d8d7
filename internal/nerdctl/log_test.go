package nerdctl

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/restartd/restartd/store"
)

func logTime(second int) time.Time { return time.Unix(1e9+int64(second), 0).UTC() }

// logLines has one line for each second, which names it.
func logLines(first, last int) string {
	var lines strings.Builder
	for second := first; second <= last; second++ {
		fmt.Fprintf(&lines, `{"log":"%d\n","stream":"stdout","time":%q}`+"\n", second, logTime(second).Format(time.RFC3339Nano))
	}
	return lines.String()
}

func TestLastLines(t *testing.T) {
	const log, config = "id-json.log", "log-config.json"
	nuls := strings.Repeat("\x00", 1<<20)
	type file struct{ name, content string }
	for name, test := range map[string]struct {
		files       []file // Oldest first.
		from, until int
		expected    string
	}{
		"the end":                  {[]file{{log, logLines(1, 9)}}, 0, 99, "7 8 9"},
		"only that run":            {[]file{{log, logLines(1, 9)}}, 4, 5, "4 5"},
		"a run that wrote nothing": {[]file{{log, logLines(1, 3) + logLines(7, 9)}}, 4, 6, ""},
		"amid much":                {[]file{{log, logLines(1, 50000)}}, 0, 12345, "12343 12344 12345"},
		"NUL bytes at the end":     {[]file{{log, logLines(1, 9) + nuls}}, 0, 99, "7 8 9"},
		"NUL bytes before it":      {[]file{{log, logLines(1, 5) + nuls + logLines(6, 9)}}, 0, 7, "5 6 7"},
		"NUL bytes after it":       {[]file{{log, logLines(1, 5) + nuls + logLines(6, 9000)}}, 0, 5, "3 4 5"},
		"a truncated line":         {[]file{{log, logLines(1, 5) + `{"log":"tor` + nuls + logLines(6, 6)}}, 0, 9, "4 5 6"},
		"across a rotation":        {[]file{{log + ".1", logLines(1, 5)}, {log, logLines(6, 9)}}, 0, 6, "4 5 6"},
		"numbers that restarted":   {[]file{{log + ".2", logLines(1, 4)}, {log + ".1", logLines(5, 6)}, {log, logLines(7, 9)}}, 0, 6, "4 5 6"},
		"a path of its own":        {[]file{{config, `{"driver":"json-file","opts":{"log-path":"DIR/own"}}`}, {"own", logLines(1, 2)}}, 0, 9, "1 2"},
		"another driver":           {[]file{{config, `{"driver":"journald"}`}, {log, logLines(1, 2)}}, 0, 9, ""},
		"no log":                   {nil, 0, 9, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := &Container{ContainerRecord: store.ContainerRecord{ID: "id"}, StateDir: t.TempDir()}
			for i, f := range append([]file{{config, `{"driver":"json-file"}`}}, test.files...) {
				path := filepath.Join(c.StateDir, f.name)
				if err := os.WriteFile(path, []byte(strings.ReplaceAll(f.content, "DIR", c.StateDir)), 0o600); err != nil {
					t.Fatal(err)
				}
				if err := os.Chtimes(path, logTime(i), logTime(i)); err != nil {
					t.Fatal(err)
				}
			}
			entries, err := c.ReadLastLines(3, logTime(test.from), logTime(test.until))
			var actual []string
			for _, entry := range entries {
				actual = append(actual, entry.Log)
			}
			if strings.Join(actual, " ") != test.expected || err != nil {
				t.Errorf("got %q, %v; expected %q", actual, err, test.expected)
			}
		})
	}
}

type countingReader struct {
	io.ReaderAt
	read int
}

func (r *countingReader) ReadAt(into []byte, offset int64) (int, error) {
	r.read += len(into)
	return r.ReaderAt.ReadAt(into, offset)
}

func TestALargeLogIsNotReadWhole(t *testing.T) {
	lines := logLines(1, 300000)
	for _, second := range []int{1, 777, 150000, 299999} {
		log := &countingReader{ReaderAt: strings.NewReader(lines)}
		text, err := readTextBefore(log, seekLog(log, int64(len(lines)), logTime(second)))
		if err != nil || !strings.Contains(string(text), logLines(second, second)) || log.read > 1<<20 {
			t.Errorf("second %d: read %d of %d bytes and found %v (%v)", second, log.read, len(lines), strings.Contains(string(text), logLines(second, second)), err)
		}
	}
}
