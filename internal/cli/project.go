package cli

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/semaphore"

	"github.com/restartd/restartd/internal/depgraph"
	"github.com/restartd/restartd/internal/status"
)

func newProjectFlag() cli.Flag {
	return newStringFlag("project", "", "the containers of the compose project `NAME`", "p")
}

func getSelection(c *cli.Context) status.Selection {
	return status.Selection{Project: getFlagValue(c, "project"), Names: c.Args().Slice()}
}

// evaluateSelection evaluates the selected containers, and fails if any does not exist.
func (s *session) evaluateSelection(ctx context.Context, selection status.Selection) ([]*status.Item, error) {
	if selection.IsEverything() {
		return s.evaluateAll(ctx)
	}
	scan, err := s.listContainers(ctx)
	if err != nil {
		return nil, err
	}
	items, failures := scan.Select(ctx, selection)
	return items, failuresError(failures).errorOrNil()
}

// batch is a set of containers that are stopped or started together: a project, or else a single one.
type batch struct {
	*session
	scan      *status.Scan
	isProject bool
	// items holds the containers for which no step has failed.
	items    []*status.Item
	failures []error
	// warn may be called from any goroutine.
	warn func(format string, args ...any)
}

// forEachBatch applies change to the selected containers, prints the name of each that succeeded, and returns every failure.
func forEachBatch(change func(context.Context, *batch)) cli.ActionFunc {
	run := withSession(func(c *cli.Context, s *session) error { return runBatches(c, s, change) })
	return func(c *cli.Context) error {
		if getSelection(c).IsEverything() {
			return newUsageError("name a container, or a project with --project: %s %s", c.Command.HelpName, c.Command.ArgsUsage)
		}
		return run(c)
	}
}

func runBatches(c *cli.Context, s *session, change func(context.Context, *batch)) error {
	scan, err := s.listContainers(c.Context)
	if err != nil {
		return err
	}
	var printMutex sync.Mutex
	warn := func(format string, args ...any) {
		printMutex.Lock()
		defer printMutex.Unlock()
		printLine(c.App.ErrWriter, "restartd: warning: "+format, args...)
	}
	items, failures := scan.Select(c.Context, getSelection(c))
	isProject := getFlagValue(c, "project") != ""
	batchSize := 1
	if isProject {
		batchSize = max(len(items), 1)
	}
	for batchItems := range slices.Chunk(items, batchSize) {
		b := &batch{session: s, scan: scan, isProject: isProject, items: batchItems, warn: warn}
		b.applyChange(c, change)
		failures = append(failures, b.failures...)
	}
	return failuresError(failures).errorOrNil()
}

// applyChange runs change without the containers of other supervisors, and prints the name of each that succeeded.
func (b *batch) applyChange(c *cli.Context, change func(context.Context, *batch)) {
	b.runEach(nil, refuseForeign)
	manageable := b.items
	change(c.Context, b)
	for _, item := range b.items {
		printLine(c.App.Writer, "%s", item.Container.Name)
	}
	if len(manageable) > 0 {
		b.warnIfUnsupervised(c, manageable...)
	}
}

// runEach runs action concurrently for all items, as far as order allows.
// It keeps the items for which action has succeeded, in order of completion.
func (b *batch) runEach(order depgraph.Order, action func(*status.Item) error) {
	items := b.items
	b.items = nil
	var mu sync.Mutex
	depgraph.RunInOrder(status.ListContainers(items), order, func(index int) {
		item := items[index]
		err := action(item)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			b.failures = append(b.failures, fmt.Errorf("%s: %w", item.Container.Name, err))
			return
		}
		b.items = append(b.items, item)
	})
}

// runWithSlot runs work once slots has a free one, unless ctx has ended by then.
func runWithSlot(ctx context.Context, slots *semaphore.Weighted, work func() error) error {
	if err := slots.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer slots.Release(1)
	return work()
}
