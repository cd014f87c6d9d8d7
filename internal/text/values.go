package text

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ParseBool parses a boolean in its common spellings: "true", "Yes", "off" or "0".
func ParseBool(value string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "true", "t", "yes", "on", "1":
		return true, nil
	case "false", "f", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("neither true nor false")
}

var (
	// spaceBesideUnit does not match a space between digits, since "1 5s" is not 15s.
	spaceBesideUnit = regexp.MustCompile(`\s*([a-zµ]+)\s*`)
	unitSpellings   = map[string]string{
		"msec": "ms", "millisecond": "ms", "sec": "s", "second": "s", "min": "m", "minute": "m", "hr": "h", "hour": "h",
	}
)

// ParseDuration parses a Go duration in its common spellings: "1m30s", "5 S" or "2 minutes".
func ParseDuration(value string) (time.Duration, error) {
	value = spaceBesideUnit.ReplaceAllStringFunc(strings.ToLower(strings.TrimSpace(value)), func(unit string) string {
		unit = strings.TrimSpace(unit)
		if short, known := unitSpellings[strings.TrimSuffix(unit, "s")]; known {
			return short
		}
		return unit
	})
	parsed, err := time.ParseDuration(value)
	if err == nil {
		return parsed, nil
	}
	if _, err := strconv.ParseFloat(value, 64); err == nil {
		return 0, errors.New("no unit")
	}
	return 0, errors.New("not a duration")
}

// FormatExactDuration formats d without rounding and without zero components: 1m, not 1m0s.
func FormatExactDuration(d time.Duration) string {
	value := d.String()
	if strings.HasSuffix(value, "m0s") {
		value = strings.TrimSuffix(value, "0s")
	}
	if strings.HasSuffix(value, "h0m") {
		value = strings.TrimSuffix(value, "0m")
	}
	return value
}
