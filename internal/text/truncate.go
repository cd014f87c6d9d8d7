package text

import (
	"slices"
	"strings"
)

const ellipsis = "..."

// Truncate returns at most maxRunes of s, of which the last three are an ellipsis if s is longer.
func Truncate(s string, maxRunes int) string {
	return TruncateMiddle(s, maxRunes, maxRunes-len(ellipsis))
}

// TruncateMiddle is Truncate with the ellipsis after headRunes, followed by the end of s.
func TruncateMiddle(s string, maxRunes, headRunes int) string {
	return string(replaceMiddle([]rune(s), maxRunes, headRunes, []rune(ellipsis)))
}

// TruncateBytes is TruncateMiddle for a limit in bytes, with marker as the ellipsis. It drops a character that it would split.
func TruncateBytes(s string, maxBytes, headBytes int, marker string) string {
	if len(s) <= maxBytes {
		return s
	}
	return strings.ToValidUTF8(string(replaceMiddle([]byte(s), maxBytes, headBytes, []byte(marker))), "")
}

func replaceMiddle[T any](elements []T, maxLength, headLength int, marker []T) []T {
	if len(elements) <= maxLength {
		return elements
	}
	tailLength := maxLength - headLength - len(marker)
	return slices.Concat(elements[:headLength], marker, elements[len(elements)-tailLength:])
}
