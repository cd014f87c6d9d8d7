package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"
	"text/template"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/internal/text"
)

const maxCellRunes = 48

// summaryPrinter prints the output of ps in one format.
type summaryPrinter func([]status.Summary) error

func newPsCommand() *cli.Command {
	return &cli.Command{
		Name:      "ps",
		Aliases:   []string{"ls", "status"},
		Usage:     "List the containers that have a restart policy",
		ArgsUsage: "[NAME...]",
		Flags: []cli.Flag{
			newProjectFlag(),
			newStringFlag("format", "table",
				"`FORMAT`: table, json (an object per line), or a Go template such as '{{.Name}} {{.State}}'"),
			newBoolFlag("quiet", "print only IDs", "q"),
			newBoolFlag("no-trunc", "do not shorten IDs and text"),
			newBoolFlag("check", "exit 1 if a container needs attention or nothing is supervising"),
		},
		Action: func(c *cli.Context) error {
			printer, err := newPsPrinter(c)
			if err != nil {
				return err
			}
			return withSession(func(c *cli.Context, s *session) error { return runPs(c, s, printer) })(c)
		},
	}
}

func runPs(c *cli.Context, s *session, printSummaries summaryPrinter) error {
	selection := getSelection(c)
	items, err := s.evaluateSelection(c.Context, selection)
	if err != nil {
		return err
	}
	if !selection.IsEverything() {
		if err := reportUnsupervised(c, items); err != nil {
			return err
		}
	}
	supervised := filterSupervised(items)
	var summaries []status.Summary
	for _, item := range supervised {
		summaries = append(summaries, status.Summarize(item))
	}
	if err := printSummaries(summaries); err != nil {
		return err
	}
	printProblemWarnings(c, items)
	if s.getUnsupervisedReason(supervised...) == "" {
		printSupervisor(c, s)
	}
	if c.Bool("check") {
		return getCheckError(s, supervised)
	}
	s.warnIfUnsupervised(c, supervised...)
	return nil
}

// printSupervisor reports that the standby is supervising. It reports a daemon only if that has a standby and the output is a table.
func printSupervisor(c *cli.Context, s *session) {
	isHumanReadable := strings.EqualFold(getFlagValue(c, "format"), "table") && !c.Bool("quiet") && !c.Bool("check")
	if s.daemon.IsStandby || (s.daemon.KeepsStandby && isHumanReadable) {
		printLine(c.App.ErrWriter, "restartd: %s", s.describeSupervisor())
	}
}

// getCheckError returns the result of ps --check for items.
func getCheckError(s *session, items []*status.Item) error {
	if reason := s.getUnsupervisedReason(items...); reason != "" {
		return errors.New(reason)
	}
	var failingNames []string
	for _, item := range items {
		if item.NeedsAttention() {
			failingNames = append(failingNames, item.Container.Name)
		}
	}
	if len(failingNames) > 0 {
		return fmt.Errorf("attention needed: %.200s; see restartd explain NAME", strings.Join(failingNames, ", "))
	}
	return nil
}

// reportUnsupervised reports the items that ps omits: as failures if they were selected by name, otherwise on stderr.
func reportUnsupervised(c *cli.Context, items []*status.Item) error {
	var failures failuresError
	for _, item := range items {
		if item.Container.IsSupervised() {
			continue
		}
		if c.NArg() > 0 {
			failures = append(failures, fmt.Errorf("%s is not supervised; restartd explain says why", item.Container.Name))
			continue
		}
		printLine(c.App.ErrWriter, "restartd: %s is not supervised, and so not listed", item.Container.Name)
	}
	return failures.errorOrNil()
}

// newTemplateError wraps err in a usage error that lists the fields available to a template.
func newTemplateError(err error) error {
	var fields []string
	for field := range reflect.TypeFor[status.Summary]().Fields() {
		if field.IsExported() {
			fields = append(fields, "."+field.Name)
		}
	}
	return newUsageError("--format: %w; the fields are %s", err, strings.Join(fields, " "))
}

func newPsPrinter(c *cli.Context) (summaryPrinter, error) {
	formatID := text.ShortenID
	formatCell := truncateCell
	if c.Bool("no-trunc") {
		identity := func(value string) string { return value }
		formatID = identity
		formatCell = identity
	}
	out := c.App.Writer
	switch format := getFlagValue(c, "format"); {
	case c.Bool("quiet"):
		return newLinePrinter(out, func(summary status.Summary) (string, error) { return formatID(summary.ID), nil }), nil
	case strings.EqualFold(format, "json") || format == "{{json .}}":
		return newLinePrinter(out, func(summary status.Summary) (string, error) { return text.FormatJSON(summary) }), nil
	case strings.Contains(format, "{{"):
		return newTemplatePrinter(out, format)
	case strings.EqualFold(format, "table"):
		return newTablePrinter(out, formatID, formatCell), nil
	default:
		return nil, newUsageError("--format %.40q: use table, json, or a Go template such as '{{.Name}}'", format)
	}
}

func newTablePrinter(out io.Writer, formatID, formatCell func(string) string) summaryPrinter {
	return func(summaries []status.Summary) error {
		table := newTable(out, "NAMESPACE", "NAME", "ID", "POLICY", "STATE", "RESTARTS", "LAST EXIT", "STATUS")
		for _, summary := range summaries {
			table.addColoredRow(summary.Color(),
				summary.Namespace, formatCell(summary.Name), formatID(summary.ID), formatCell(summary.Policy),
				string(summary.State), strconv.Itoa(summary.RestartCount), summary.LastExit(), formatCell(summary.Status))
		}
		return table.flush()
	}
}

func truncateCell(cell string) string { return text.Truncate(cell, maxCellRunes) }

func newTemplatePrinter(out io.Writer, format string) (summaryPrinter, error) {
	format = strings.ReplaceAll(format, `\t`, "\t") // As in nerdctl.
	parsedTemplate, err := template.New("format").Funcs(template.FuncMap{"json": text.FormatJSON}).Parse(format)
	if err != nil {
		return nil, newTemplateError(err)
	}
	return newLinePrinter(out, func(summary status.Summary) (string, error) {
		for _, field := range []*string{&summary.Name, &summary.Policy, &summary.StartError, &summary.Status} {
			*field = text.Escape(*field)
		}
		for i, problem := range summary.Problems {
			summary.Problems[i] = text.Escape(problem)
		}
		var rendered strings.Builder
		if err := parsedTemplate.Execute(&rendered, summary); err != nil {
			return "", newTemplateError(err)
		}
		return rendered.String(), nil
	}), nil
}

func newLinePrinter(out io.Writer, render func(status.Summary) (string, error)) summaryPrinter {
	return func(summaries []status.Summary) error {
		buffered := bufio.NewWriter(out)
		for _, summary := range summaries {
			rendered, err := render(summary)
			if err != nil {
				return err
			}
			_, _ = fmt.Fprintln(buffered, rendered) // Flush returns the error.
		}
		return buffered.Flush()
	}
}
