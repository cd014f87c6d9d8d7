package nerdctl

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/restartd/restartd/internal/hostfile"
)

// LogEntry is a line of a json-file log.
type LogEntry struct {
	Log, Stream string
	Time        time.Time
}

const (
	// maxTailBytes bounds the text that is searched for the last lines of one file.
	maxTailBytes = 256 << 10
	// maxEntryBytes bounds a line that is read for its time.
	maxEntryBytes = 64 << 10
	// maxScanBytes bounds one search for an entry among NUL bytes or overlong lines.
	maxScanBytes = 16 << 20
)

// ReadLastLines returns the last lineCount lines that the container wrote between from and until. It returns none under any log driver but json-file.
func (c *Container) ReadLastLines(lineCount int, from, until time.Time) (entries []LogEntry, err error) {
	files, err := c.listLogFiles()
	for _, file := range files {
		var older []LogEntry
		var reachesFrom bool
		older, reachesFrom, err = tailLog(file, from, until)
		entries = append(older, entries...)
		if err != nil || reachesFrom || len(entries) >= lineCount {
			break
		}
	}
	if errors.Is(err, fs.ErrNotExist) { // There is no driver, or the file has just been rotated away.
		err = nil
	}
	return entries[max(len(entries)-lineCount, 0):], err
}

const jsonFileDriver = "json-file"

type logConfig struct {
	Driver string
	Opts   map[string]string
}

func (c *Container) readLogConfig() (config logConfig, err error) {
	err = hostfile.ReadJSON(filepath.Join(c.StateDir, "log-config.json"), &config)
	return config, err
}

func (c *Container) getDefaultLogPath() string { return filepath.Join(c.StateDir, c.ID+"-json.log") }

// listLogFiles lists the log and those rotated out of it, newest first.
func (c *Container) listLogFiles() ([]string, error) {
	config, err := c.readLogConfig()
	if err != nil || config.Driver != jsonFileDriver {
		return nil, err
	}
	directory, name := filepath.Split(cmp.Or(config.Opts["log-path"], c.getDefaultLogPath()))
	entries, err := os.ReadDir(directory)
	type logFile struct {
		fs.FileInfo
		number int
	}
	var found []logFile
	for _, entry := range entries {
		suffix, rotated := strings.CutPrefix(entry.Name(), name+".")
		number, err := strconv.Atoi(suffix)
		if entry.Name() != name && (!rotated || err != nil) {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			found = append(found, logFile{info, number})
		}
	}
	// The numbers restart with each run, so they only break a tie.
	slices.SortFunc(found, func(a, b logFile) int {
		return cmp.Or(cmp.Compare(min(a.number, 1), min(b.number, 1)), b.ModTime().Compare(a.ModTime()), cmp.Compare(b.number, a.number))
	})
	var files []string
	for _, file := range found {
		files = append(files, filepath.Join(directory, file.Name()))
	}
	return files, err
}

// tailLog returns the last entries of a file between two times, and whether no older file can add to them.
func tailLog(path string, from, until time.Time) (entries []LogEntry, reachesFrom bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, false, err
	}
	text, err := readTextBefore(file, seekLog(file, size, until))
	for line := range bytes.Lines(text) {
		entry, isValid := parseEntry(line)
		switch {
		case !isValid || entry.Time.After(until):
		case entry.Time.Before(from):
			reachesFrom = true
		default:
			entries = append(entries, entry)
		}
	}
	return entries, reachesFrom || len(text) >= maxTailBytes, err
}

// seekLog bisects a log for an offset just after its last line up to until. Later runs may have written gigabytes.
func seekLog(log io.ReaderAt, size int64, until time.Time) int64 {
	reader := bufio.NewReaderSize(nil, maxEntryBytes)
	low, high := int64(0), size
	for high-low > maxEntryBytes {
		middle := (low + high) / 2
		reader.Reset(io.NewSectionReader(log, middle, size-middle))
		if end, entryTime := findNextEntry(reader, min(high-middle, maxScanBytes)); entryTime.IsZero() || entryTime.After(until) {
			high = middle
		} else {
			low = middle + end
		}
	}
	return min(max(low, high)+maxEntryBytes, size) // A line may span high.
}

// findNextEntry returns the end and the time of the first valid entry that begins within limit bytes.
func findNextEntry(reader *bufio.Reader, limit int64) (end int64, entryTime time.Time) {
	for end < limit {
		line, err := reader.ReadSlice('\n')
		end += int64(len(line))
		if entry, isValid := parseEntry(line); isValid {
			return end, entry.Time
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			break
		}
	}
	return end, time.Time{}
}

// readTextBefore reads backwards from the offset end, and omits the NUL bytes that a power cut leaves instead of lines.
func readTextBefore(log io.ReaderAt, end int64) (text []byte, err error) {
	block := make([]byte, maxEntryBytes)
	for limit := max(end-maxScanBytes, 0); end > limit && len(text) < maxTailBytes; {
		block = block[:min(int64(len(block)), end)]
		end -= int64(len(block))
		if _, err := log.ReadAt(block, end); err != nil {
			return nil, err
		}
		if kept := bytes.ReplaceAll(block, []byte{0}, nil); len(kept) > 0 {
			text = append(kept, text...)
		}
	}
	return text, nil
}

// parseEntry skips any truncated entry before the one that ends the line.
func parseEntry(line []byte) (entry LogEntry, isValid bool) {
	start := bytes.LastIndex(line, []byte(`{"log":"`)) // Within an entry, those quotes would be escaped.
	if start < 0 || json.Unmarshal(line[start:], &entry) != nil {
		return LogEntry{}, false
	}
	entry.Log = strings.TrimRight(entry.Log, "\r\n")
	return entry, !entry.Time.IsZero()
}
