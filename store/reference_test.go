package store_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/restartd/restartd/store"
)

var update = flag.Bool("update", false, "write the table of settings into the manual")

func TestDocumentedSettingsMatchDefinitions(t *testing.T) {
	const (
		path        = "../docs/labels.md"
		beginMarker = "writes this table. -->\n"
		endMarker   = "<!-- End of the table. -->"
	)
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	expected := "| Label | Meaning | Default | Takes | Example |\n|---|---|---|---|---|\n"
	for _, setting := range store.ListSettings() {
		defaultValue, _ := setting.GetValue(store.DefaultSettings())
		expected += fmt.Sprintf("| `%s` | %s | %s | %s | `%s` |\n",
			setting.GetLabelKey(), setting.Help, cmp.Or(defaultValue, "none"), setting.DescribeValues(), setting.Example)
	}
	before, rest, _ := strings.Cut(string(page), beginMarker)
	actual, after, _ := strings.Cut(rest, endMarker)
	if *update {
		if err := os.WriteFile(path, []byte(before+beginMarker+expected+endMarker+after), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	if actual != expected {
		t.Errorf("%s is out of date; run go test ./store -update", path)
	}
}
