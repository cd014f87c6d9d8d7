package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/restartd/restartd/internal/text"
)

// table prints aligned columns and escapes their text. Only the STATE column is colored.
type table struct {
	out     *tabwriter.Writer
	painter text.Painter
	headers []string
}

func newTable(out io.Writer, headers ...string) *table {
	t := &table{out: tabwriter.NewWriter(out, 0, 0, 3, ' ', 0), painter: newPainter(out), headers: headers}
	t.addRow(headers...)
	return t
}

func (t *table) addRow(cells ...string) { t.addColoredRow(text.Plain, cells...) }

func (t *table) addColoredRow(color text.Color, cells ...string) {
	escapedCells := make([]string, len(cells))
	for i, cell := range cells {
		escapedCells[i] = text.Escape(cell)
		if t.headers[i] == "STATE" {
			escapedCells[i] = t.painter.Paint(color, escapedCells[i])
		}
	}
	_, _ = fmt.Fprintln(t.out, strings.Join(escapedCells, "\t")) // Buffered; flush returns the error.
}

func (t *table) flush() error { return t.out.Flush() }
