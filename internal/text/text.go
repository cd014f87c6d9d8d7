// Package text parses the values that users type, and escapes, formats, truncates and colors output.
package text

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
)

// Escape replaces each non-printable character of s, including newlines and tabs, with its Go escape sequence.
func Escape(s string) string {
	return escapeNonPrintable(s, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

// FormatJSON encodes value on one line. Unlike encoding/json, it also escapes non-printable characters outside ASCII.
func FormatJSON(value any) (string, error) {
	encoded, err := json.Marshal(value)
	return escapeNonPrintable(string(encoded), func(r rune) (escaped string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	}), err
}

func escapeNonPrintable(s string, escape func(rune) string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(escape(r))
		}
	}
	return out.String()
}

// FormatDuration rounds d to a precision that depends on its magnitude: 350ms, 4.2s, 3m10s, 5h2m, 12d.
func FormatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	unit := time.Minute
	switch {
	case d < time.Second:
		unit = time.Millisecond
	case d < 10*time.Second:
		unit = 100 * time.Millisecond
	case d < time.Hour:
		unit = time.Second
	case d >= 3*day:
		return fmt.Sprintf("%dd", d/day)
	}
	return FormatExactDuration(max(d, 0).Round(unit))
}

// FormatCount returns count followed by noun, pluralized if necessary: "1 restart", "2 restarts".
func FormatCount(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// Color is an ANSI SGR parameter.
type Color string

// The supported styles. All codes have the same length, so that columns stay aligned.
const (
	Bold   Color = "01"
	Red    Color = "31"
	Green  Color = "32"
	Yellow Color = "33"
	Plain  Color = "39"
)

// Painter is true if ANSI styles are enabled.
type Painter bool

// Paint wraps s in the escape sequences for color, or returns s unchanged if p is false.
func (p Painter) Paint(color Color, s string) string {
	if !p {
		return s
	}
	return "\x1b[" + string(color) + "m" + s + "\x1b[0m"
}

// ShortenID cuts a generated container ID to 12 characters, as nerdctl does. It keeps an ID that a user chose.
func ShortenID(id string) string {
	const generatedLength, shortLength = 64, 12
	if len(id) == generatedLength {
		return id[:shortLength]
	}
	return id
}
