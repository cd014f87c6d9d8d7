package daemon

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// errInterrupted is the cause of a shutdown by a user at a terminal. Unlike a service manager,
// which sends SIGTERM, the user may never start the daemon again.
var errInterrupted = errors.New("interrupted")

// interrupts are Ctrl-C and, unless under nohup, a closed terminal.
var interrupts = func() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{syscall.SIGINT}
	}
	return []os.Signal{syscall.SIGINT, syscall.SIGHUP}
}()

// NewSignalContext returns the context of a command. The first signal cancels it, and a second one kills the program.
func NewSignalContext() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, append([]os.Signal{syscall.SIGTERM}, interrupts...)...)
	go func() {
		defer signal.Stop(signals)
		select {
		case <-ctx.Done():
		case received := <-signals:
			if received != syscall.SIGTERM {
				cancel(errInterrupted)
			}
			cancel(nil)
		}
	}()
	return ctx, func() { cancel(nil) }
}

// ignoreTerminalSignals keeps the daemon from dying before it has handed the containers back. A terminal
// that closes sends SIGHUP twice, and closes the log's reader.
func ignoreTerminalSignals() {
	signal.Notify(make(chan os.Signal, 1), append([]os.Signal{syscall.SIGPIPE}, interrupts...)...)
}
