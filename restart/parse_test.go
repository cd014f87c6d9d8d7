package restart_test

import (
	"fmt"
	"testing"

	"github.com/restartd/restartd/restart"
)

// The maps associate an input with its canonical form, or with "" if parsing must fail.
var policyCases = map[string]string{
	"": "no", "no": "no", " Always\n": "always", "UNLESS-STOPPED": "unless-stopped",
	"on-failure": "on-failure", "on-failure:0": "on-failure", "On-Failure : 3": "on-failure:3",
	"allways": "", "always:3": "", "no:0": "", ":3": "", "on-failure:": "", "on-failure:-1": "",
	"on-failure:1.5": "", "on-failure:3:4": "", "on-failure:2147483648": "",
}

var codeSetCases = map[string]string{
	"": "none", "None": "none", "78": "78", " 2 , 64 - 78 ,": "2,64-78", "3,1,2,255,0": "0-3,255",
	"256": "", "-1": "", "78-64": "", "1 2": "", "1;2": "", "SIGTERM": "", "1-2-3": "",
}

type comparableStringer interface {
	comparable
	String() string
}

func runParseTests[T comparableStringer](t *testing.T, cases map[string]string, parse func(string) (T, error)) {
	t.Helper()
	for text, expected := range cases {
		t.Run(fmt.Sprintf("%q", text), func(t *testing.T) {
			if actual, err := parse(text); (err != nil) != (expected == "") || (err == nil && actual.String() != expected) {
				t.Errorf("parse(%q) = %q, %v; expected %q", text, actual, err, expected)
			}
		})
	}
}

func fuzzRoundTrip[T comparableStringer](f *testing.F, seeds map[string]string, parse func(string) (T, error)) {
	f.Helper()
	for text := range seeds {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parse(text)
		if err != nil && parsed != *new(T) {
			t.Fatalf("parse(%q) = %v, %v; expected the zero value with an error", text, parsed, err)
		}
		if reparsed, err := parse(parsed.String()); err != nil || reparsed != parsed {
			t.Fatalf("parse(%q) = %q, but its round trip = %q, %v", text, parsed, reparsed, err)
		}
	})
}

func TestParsePolicy(t *testing.T) { runParseTests(t, policyCases, restart.ParsePolicy) }
func TestParseCodes(t *testing.T)  { runParseTests(t, codeSetCases, restart.ParseCodes) }
func FuzzPolicy(f *testing.F)      { fuzzRoundTrip(f, policyCases, restart.ParsePolicy) }
func FuzzCodes(f *testing.F)       { fuzzRoundTrip(f, codeSetCases, restart.ParseCodes) }
