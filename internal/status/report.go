package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/restartd/restartd/internal/text"
	"github.com/restartd/restartd/store"
)

// Report is the output of explain. Its JSON is part of restartd's interface.
type Report struct {
	Summary
	Supervised    bool               `json:"supervised"`
	DaemonRunning bool               `json:"daemonRunning"`
	Why           string             `json:"why"`
	Next          string             `json:"next"`
	Actions       []SuggestedCommand `json:"actions"`
	Settings      []SettingValue     `json:"settings"`
	Timeline      []TimelineEntry    `json:"timeline"`
	// LastOutput holds the last log lines of the last ended run, unless a user stopped that run.
	LastOutput []OutputLine `json:"lastOutput"`

	maxRetries int
	now        time.Time
}

// SettingValue is the effective value of a setting, with its source.
type SettingValue struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

// Explain returns the report on a container.
func Explain(item *Item, daemonRunning bool) Report {
	explanation := buildExplanation(item, daemonRunning)
	// The slices are not nil, so that they are arrays in JSON.
	report := Report{
		Summary:       Summarize(item),
		Supervised:    item.Container.IsSupervised(),
		DaemonRunning: daemonRunning,
		Why:           explanation.why,
		Next:          explanation.next,
		Actions:       append([]SuggestedCommand{}, explanation.actions...),
		Settings:      []SettingValue{},
		Timeline:      []TimelineEntry{},
		LastOutput:    []OutputLine{},
		maxRetries:    item.Container.Policy.MaxRetries(),
		now:           item.Now.Wall,
	}
	if !item.Container.IsSupervised() {
		return report
	}
	if !daemonRunning {
		report.Next = "Nothing, since no restartd daemon is supervising it. With one: " + report.Next
		report.Actions = slices.Insert(report.Actions, 0, SuggestedCommand{"systemctl start restartd", "start the daemon"})
	}
	if item.IsShmOnDisk() {
		report.Problems = append(report.Problems, ShmOnDiskMessage)
	}
	for _, setting := range store.ListSettings() {
		value, origin := setting.GetValue(item.Container.Settings)
		report.Settings = append(report.Settings, SettingValue{Name: setting.Name, Value: value, Source: origin.String()})
	}
	report.Timeline = buildTimeline(item.State.Lifetime.History)
	if err := report.readOutput(item); err != nil {
		report.Problems = append(report.Problems, "its log cannot be read: "+err.Error())
	}
	return report
}

const (
	headingWidth = 10
	pageWidth    = 100
)

// Write prints the report to out as human-readable text.
func (r Report) Write(out io.Writer, painter text.Painter) error {
	var page strings.Builder
	writeSection := func(heading string, lines []string) {
		for _, line := range lines {
			if heading != "" {
				page.WriteString(painter.Paint(text.Bold, heading))
			}
			page.WriteString(strings.Repeat(" ", headingWidth-len(heading)) + strings.TrimRight(line, " ") + "\n")
			heading = ""
		}
	}
	state := cmp.Or(string(r.State), "not supervised")
	fmt.Fprintf(&page, "%s: %s\n", painter.Paint(text.Bold, text.Escape(r.Name)), painter.Paint(r.Color(), state))
	fmt.Fprintf(&page, "%s\n\n", text.Escape(r.formatSubtitle()))
	writeSection("Why", wrapText(r.Why))
	writeSection("Next", wrapText(r.Next))
	for _, problem := range r.Problems {
		writeSection("Problem", wrapText(problem))
	}
	writeSection("Try", r.formatActionLines())
	if r.Supervised {
		page.WriteString("\n")
	}
	writeSection("Timeline", r.formatTimelineLines())
	writeSection("Output", r.formatOutputLines())
	writeSection("Settings", r.formatSettingLines())
	_, err := io.WriteString(out, page.String())
	return err
}

func (r Report) formatActionLines() []string {
	var rows [][]string
	for _, action := range r.Actions {
		rows = append(rows, []string{action.Command, "# " + action.Purpose})
	}
	return alignColumns(rows)
}

func (r Report) formatTimelineLines() []string {
	var rows [][]string
	for _, entry := range r.Timeline {
		rows = append(rows, []string{r.formatTime(entry.Time), entry.formatShort(), entry.Decision})
	}
	return alignColumns(rows)
}

func (r Report) formatSubtitle() string {
	subtitle := fmt.Sprintf("namespace %s, id %s", r.Namespace, text.ShortenID(r.ID))
	if !r.Supervised {
		return subtitle
	}
	subtitle += fmt.Sprintf(", policy %.40s, %s", r.Policy, text.FormatCount(r.RestartCount, "restart"))
	if r.maxRetries > 0 {
		subtitle += fmt.Sprintf(" of %d", r.maxRetries)
	}
	if r.TotalRestarts != r.RestartCount {
		subtitle += fmt.Sprintf(" (%d in all)", r.TotalRestarts)
	}
	return subtitle
}

// formatTime adds the date only if the timeline goes back beyond today.
func (r Report) formatTime(timestamp time.Time) string {
	if len(r.Timeline) > 0 && r.Timeline[0].Time.Local().Format(time.DateOnly) == r.now.Local().Format(time.DateOnly) {
		return timestamp.Local().Format(time.TimeOnly)
	}
	return timestamp.Local().Format("Jan _2 " + time.TimeOnly)
}

// formatSettingLines groups the settings by source, the most specific first.
func (r Report) formatSettingLines() (lines []string) {
	for _, origin := range []store.Origin{store.FromLabel, store.FromFlag, store.FromDefault} {
		var pairs []string
		for _, setting := range r.Settings {
			if setting.Source == origin.String() && setting.Value != "" {
				pairs = append(pairs, setting.Name+"="+setting.Value)
			}
		}
		if len(pairs) > 0 {
			lines = append(lines, wrapText("by "+origin.String()+": "+strings.Join(pairs, " "))...)
		}
	}
	return lines
}

// formatShort truncates What so that the decision column fits. For a failed start it keeps the end, which has the cause.
func (e TimelineEntry) formatShort() string {
	const maxRunes, headRunes = 75, 30
	if e.Event == store.HistoryStartFailed {
		return text.TruncateMiddle(e.What, maxRunes, headRunes)
	}
	return text.Truncate(e.What, maxRunes)
}

func wrapText(paragraph string) (lines []string) {
	for word := range strings.FieldsSeq(text.Escape(paragraph)) {
		if lastIndex := len(lines) - 1; lastIndex >= 0 && len(lines[lastIndex])+len(word) < pageWidth-headingWidth {
			lines[lastIndex] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func alignColumns(rows [][]string) []string {
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = text.Escape(row[i])
		}
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")) // A Builder cannot fail.
	}
	_ = table.Flush()
	return strings.FieldsFunc(aligned.String(), func(r rune) bool { return r == '\n' })
}
