package store

import (
	"fmt"
	"slices"
)

// Problem is a label that could not be used.
type Problem struct {
	Label  string `json:"label"`
	Value  string `json:"value"`
	Reason string `json:"reason"`
}

// Error names the label, the value and the reason, in one line of bounded length.
func (p Problem) Error() string {
	const maxRunes = 60
	ellipsis := ""
	if len([]rune(p.Value)) > maxRunes {
		ellipsis = "..."
	}
	return fmt.Sprintf("label %.*s=%.*q%s: %s", maxRunes, p.Label, maxRunes, p.Value, ellipsis, p.Reason)
}

// maxProblems bounds what an image with many invalid labels adds to the log and to each report.
const maxProblems = 10

func (c *Container) limitProblems() {
	if extraCount := len(c.Problems) - maxProblems; extraCount > 0 {
		last := &c.Problems[maxProblems-1]
		last.Reason += fmt.Sprintf("; %d more labels cannot be used either", extraCount)
		c.Problems = slices.Clone(c.Problems[:maxProblems])
	}
}
