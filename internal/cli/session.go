package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/control"
	"github.com/restartd/restartd/internal/lifecycle"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/status"
	"github.com/restartd/restartd/store"
)

const defaultStaleStopAfter = 10 * time.Minute

// session is a command's connection to containerd, with the state of the daemon.
type session struct {
	target
	client  *containerd.Client
	version model.ContainerdVersion
	node    lifecycle.NodeConfig
	// daemon is nil if none runs.
	daemon       *control.DaemonInfo
	isDaemonHung bool
	hasWarned    bool
}

// connect opens a session with the containerd that the flags select. The caller must close it.
func connect(c *cli.Context) (*session, error) {
	target, err := readTarget(c)
	if err != nil {
		return nil, err
	}
	if err := target.checkSocket(c.Context); err != nil {
		return nil, err
	}
	s := &session{target: target}
	if err := s.readDaemonState(); err != nil {
		return nil, fmt.Errorf("%w; run restartd as the user who runs its daemon", err)
	}
	if err := s.openClient(c.Context); err != nil {
		return nil, err
	}
	return s, nil
}

// readDaemonState sets s.daemon and s.node. Without a daemon, s.node has the built-in defaults.
func (s *session) readDaemonState() (err error) {
	s.node = lifecycle.NodeConfig{Defaults: store.DefaultSettings(), StaleStopAfter: defaultStaleStopAfter}
	s.daemon, err = control.GetLockHolder(s.socket)
	if err != nil {
		return err
	}
	s.node.BootToken, err = control.ReadBootToken(s.socket)
	if err != nil {
		return err
	}
	if s.daemon == nil {
		return nil
	}
	// Ignore the error: a daemon of another version may have settings that this version cannot parse.
	if defaults, err := store.ParseNodeSettings(s.daemon.Settings); err == nil {
		s.node.Defaults = defaults
	}
	s.node.StaleStopAfter = cmp.Or(s.daemon.StaleStopAfter, defaultStaleStopAfter)
	return nil
}

// openClient sets s.client and s.version. After an error, no client is open.
func (s *session) openClient(ctx context.Context) (err error) {
	s.client, err = containerd.NewClient(s.socket)
	if err != nil {
		return err
	}
	const connectTimeout = 15 * time.Second
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	s.version, err = s.client.GetVersion(ctx)
	if err != nil {
		s.close()
		return fmt.Errorf("containerd does not answer on %s (%w); check that it is containerd's socket, and its log", s.socket, err)
	}
	return nil
}

func (s *session) close() { _ = s.client.Close() }

// withSession returns a cli.ActionFunc that connects, runs action and closes the session.
func withSession(action func(*cli.Context, *session) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		s, err := connect(c)
		if err != nil {
			return err
		}
		defer s.close()
		return action(c, s)
	}
}

func (s *session) newScan(ctx context.Context) (*status.Scan, error) {
	scan, err := status.NewScan(ctx, s.client, s.version, s.node, s.namespace)
	if err != nil || s.daemon == nil {
		return scan, err
	}
	activity, queryErr := control.QueryActivity(s.socket)
	scan.Activity = activity
	s.isDaemonHung = errors.Is(queryErr, os.ErrDeadlineExceeded)
	return scan, nil
}

// listContainers returns a scan that has listed the containers, for Scan.Select.
func (s *session) listContainers(ctx context.Context) (*status.Scan, error) {
	scan, err := s.newScan(ctx)
	if err != nil {
		return nil, err
	}
	return scan, scan.List(ctx)
}

// evaluateAll evaluates every container that does not belong to another supervisor.
func (s *session) evaluateAll(ctx context.Context) ([]*status.Item, error) {
	if err := s.refuseForeignNamespace(); err != nil {
		return nil, err
	}
	scan, err := s.newScan(ctx)
	if err != nil {
		return nil, err
	}
	return scan.EvaluateAll(ctx)
}

func filterSupervised(items []*status.Item) []*status.Item {
	return slices.DeleteFunc(slices.Clone(items), func(item *status.Item) bool { return !item.Container.IsSupervised() })
}

// isSupervised reports whether a daemon supervises namespace. An empty namespace means all namespaces.
func (s *session) isSupervised(namespace string) bool {
	return s.daemon != nil && (s.daemon.Namespace == "" || s.daemon.Namespace == namespace)
}

// getUnsupervisedReason returns why no daemon would restart one of items, or "" if all are supervised.
func (s *session) getUnsupervisedReason(items ...*status.Item) string {
	if s.daemon == nil {
		return "no daemon is supervising " + s.socket + ", so nothing is restarted; " +
			"start one with systemctl start restartd, or restartd run"
	}
	if s.isDaemonHung {
		return "the daemon does not answer, so nothing may be restarted; restart it"
	}
	for _, item := range items {
		if namespace := item.Container.Namespace; !s.isSupervised(namespace) {
			return fmt.Sprintf("no daemon is supervising namespace %s; run the daemon without --namespace %s",
				namespace, s.daemon.Namespace)
		}
	}
	return ""
}

// describeSupervisor describes the active supervisor, which must be the standby or a daemon that has one.
func (s *session) describeSupervisor() string {
	switch {
	case s.daemon.IsStandby:
		return "the standby is supervising, since no daemon runs; it sends no webhooks and serves no metrics"
	case control.StandbyAlive.IsHeld(s.socket):
		return "the daemon is supervising, and its standby is ready"
	}
	return "the daemon is supervising, but its standby is not running; see restartd doctor"
}

// warnIfUnsupervised prints the result of getUnsupervisedReason, at most once per session.
func (s *session) warnIfUnsupervised(c *cli.Context, items ...*status.Item) {
	if unsupervisedReason := s.getUnsupervisedReason(items...); unsupervisedReason != "" && !s.hasWarned {
		s.hasWarned = true
		printLine(c.App.ErrWriter, "restartd: warning: %s", unsupervisedReason)
	}
}

func printProblemWarnings(c *cli.Context, items []*status.Item) {
	for _, item := range items {
		for _, problem := range item.Problems {
			printLine(c.App.ErrWriter, "restartd: warning: %s: %s", item.Container.Name, problem)
		}
	}
}
