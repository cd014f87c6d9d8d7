package text_test

import (
	"testing"

	"github.com/restartd/restartd/internal/text"
)

func TestTruncate(t *testing.T) {
	for name, test := range map[string]struct{ actual, expected string }{
		"at the limit":    {text.Truncate("äöüäöü", 6), "äöüäöü"},
		"end":             {text.Truncate("äöüäöüä", 6), "äöü..."},
		"middle":          {text.TruncateMiddle("abcdefghij", 8, 2), "ab...hij"},
		"bytes":           {text.TruncateBytes("abcdefghij", 6, 2, "~"), "ab~hij"},
		"split character": {text.TruncateBytes("äöüäöü", 6, 3, "~"), "ä~ü"},
	} {
		t.Run(name, func(t *testing.T) {
			if test.actual != test.expected {
				t.Errorf("got %q, expected %q", test.actual, test.expected)
			}
		})
	}
}
