package nerdctl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const (
	// unsyncedLogBytes is how much of the end of a log a power cut is assumed to corrupt.
	unsyncedLogBytes = 1 << 20
	// maxLogRepairBytes bounds how much a repair reads, because a container controls the length of its lines.
	maxLogRepairBytes = 8 << 20
)

// RepairFiles repairs the files in the state directory that a power cut has corrupted, and describes
// each repair. Call it only while the container has no task, and therefore no logger.
func (c *Container) RepairFiles() (repairs []string) {
	if c.removeCorruptedLifecycleFile() {
		repairs = append(repairs, "removed nerdctl's lifecycle.json, which a power cut had corrupted")
	}
	blankedBytes, err := repairLog(c.getDefaultLogPath())
	if blankedBytes > 0 && err == nil {
		repairs = append(repairs, fmt.Sprintf("blanked %d bytes of its log that a power cut had corrupted", blankedBytes))
	}
	return repairs
}

// removeCorruptedLifecycleFile helps because nerdctl's hooks fail on invalid JSON, but recreate a missing file.
func (c *Container) removeCorruptedLifecycleFile() (isRemoved bool) {
	path := filepath.Join(c.StateDir, lifecycleFile)
	data, err := os.ReadFile(path)
	if err != nil || json.Valid(data) {
		return false
	}
	return os.Remove(path) == nil
}

// repairLog overwrites corrupted entries with spaces, which a JSON decoder skips.
func repairLog(path string) (blankedBytes int, _ error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	tail, offset, err := readUnsyncedTail(file)
	if err != nil {
		return 0, err
	}
	for line := range bytes.Lines(tail) {
		if length := getCorruptedLength(line); length > 0 {
			if _, err := file.WriteAt(bytes.Repeat([]byte{' '}, length), offset); err != nil {
				return blankedBytes, err
			}
			blankedBytes += length
		}
		offset += int64(len(line))
	}
	return blankedBytes, nil
}

// readUnsyncedTail returns the end of file and its offset. It reads further back until the tail starts after an intact entry.
func readUnsyncedTail(file *os.File) (tail []byte, offset int64, _ error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, 0, err
	}
	for length := int64(unsyncedLogBytes); ; length *= 2 {
		offset = max(size-length, 0)
		tail = make([]byte, size-offset)
		if _, err := file.ReadAt(tail, offset); err != nil {
			return nil, 0, err
		}
		if offset == 0 {
			return tail, 0, nil
		}
		firstLine, rest, hasNewline := bytes.Cut(tail, []byte("\n"))
		isFirstLineIntact := hasNewline && bytes.IndexByte(firstLine, 0) < 0
		if isFirstLineIntact || length >= maxLogRepairBytes {
			return rest, size - int64(len(rest)), nil
		}
	}
}

// getCorruptedLength returns the length of the corrupted prefix of line. A later run may have appended a valid entry to it.
func getCorruptedLength(line []byte) int {
	nulEnd := bytes.LastIndexByte(line, 0) + 1
	rest := line[nulEnd:]
	isCompleteLine := nulEnd == 0 && bytes.HasSuffix(line, []byte("\n"))
	if isCompleteLine || len(bytes.TrimSpace(rest)) == 0 || json.Valid(rest) {
		return nulEnd
	}
	return len(line)
}
