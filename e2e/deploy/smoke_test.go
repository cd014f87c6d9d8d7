//go:build deploy

package deploy

import (
	"slices"
	"syscall"
)

// assertBasicOperation runs the command restartd through a restart, ps, a shutdown and a release.
func (h host) assertBasicOperation(expectedVersion string, restartd ...string) {
	h.Helper()
	buildCommand := func(arg string) []string { return append(slices.Clone(restartd), arg) }
	h.assertContains("the version", h.runCommand(buildCommand("--version")...), expectedVersion)

	daemon := h.startProcess(buildCommand("run")...)
	requireNoError(h.T, daemon.WaitForLog("supervising"))
	web := h.runContainer("web", "always")
	web.assertRestartByRestartd(1)
	web.assertRestartByRestartd(2)
	web.assertEveryRunLogged()
	h.assertContains("ps", h.runCommand(buildCommand("ps")...), "web")

	requireNoError(h.T, daemon.Signal(syscall.SIGTERM))
	code, err := daemon.Wait()
	if err != nil || code != 0 {
		h.Fatalf("after SIGTERM: exit code %d, %v", code, err)
	}
	h.runCommand(buildCommand("release")...)
	web.assertRestartByContainerd()
}
