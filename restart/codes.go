package restart

import (
	"fmt"
	"strconv"
	"strings"
)

const maxExitCode = 255

// CodeSet is a set of exit codes. The zero value is empty.
type CodeSet struct {
	bits [(maxExitCode + 1) / 64]uint64
}

// ParseCodes parses text as a list of codes and ranges, such as "2, 64-78", or "none".
func ParseCodes(text string) (CodeSet, error) {
	var set CodeSet
	if strings.EqualFold(strings.TrimSpace(text), "none") {
		return set, nil
	}
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		firstText, lastText, isRange := strings.Cut(item, "-")
		if !isRange {
			lastText = firstText
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(firstText), 10, 8)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(lastText), 10, 8)
		if firstErr != nil || lastErr != nil || first > last {
			return CodeSet{}, fmt.Errorf("%.20q is not a code from 0 to %d or an ascending range of them", item, maxExitCode)
		}
		for code := first; code <= last; code++ {
			set.bits[code/64] |= 1 << (code % 64)
		}
	}
	return set, nil
}

// Contains reports whether code is in the set.
func (s CodeSet) Contains(code uint32) bool {
	return code <= maxExitCode && s.bits[code/64]&(1<<(code%64)) != 0
}

// String returns the shortest text that ParseCodes parses as this set.
func (s CodeSet) String() string {
	var items []string
	for code := uint32(0); code <= maxExitCode; code++ {
		if !s.Contains(code) {
			continue
		}
		item := fmt.Sprint(code)
		if s.Contains(code + 1) {
			for s.Contains(code + 1) {
				code++
			}
			item += fmt.Sprint("-", code)
		}
		items = append(items, item)
	}
	if len(items) == 0 {
		return "none"
	}
	return strings.Join(items, ",")
}
