package network

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/internal/hostfile"
	"github.com/restartd/restartd/internal/hosthelper"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/store"
)

// The files that restartd shares with hook.sh, which documents them. Stored specs refer to these names.
const (
	teardownPendingFile = "owed"
	planFile            = "plan"
	failedFile          = "failed"
	// teardownFile is the input of nerdctl's poststop hook when no runtime provides one.
	// That hook also requires a bundle with a file of this name.
	teardownFile = "config.json"
)

// pluginTimeout bounds the wait for a CNI plugin that the hook runs in the background.
const pluginTimeout = 15 * time.Second

// handover is restartd's side of the protocol with hook.sh.
type handover struct {
	*container
	// wrappedHook is the latest result of wrapHook for one of nerdctl's hooks.
	wrappedHook specs.Hook
	// unlock is set while a plan is active.
	unlock func()
}

// newHandover writes the protocol's files. Pass each hook of the spec to wrapHook next.
func (c *container) newHandover() (*handover, error) {
	annotations := maps.Clone(c.Annotations)
	annotations[store.NameAnnotation] = c.ID // The teardown releases this name, so it must not be the real one.
	delete(annotations, store.PIDFileAnnotation)
	teardownInput, err := json.Marshal(map[string]any{"id": c.ID, "bundle": c.GetHookDirectory(), "annotations": annotations})
	if err := errors.Join(err, c.CreateHookDirectory()); err != nil {
		return nil, err
	}
	if err := hostfile.WriteIfChanged(c.GetHookFilePath(teardownFile), teardownInput); err != nil {
		return nil, err
	}
	pendingFile, err := os.OpenFile(c.GetHookFilePath(teardownPendingFile), os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &handover{container: c}, pendingFile.Close()
}

// wrapHook is a containerd.HookEditor.
func (h *handover) wrapHook(hook specs.Hook) specs.Hook {
	hook, isWrapped := hosthelper.Wrap(hook, h.StateDir)
	if isWrapped {
		h.wrappedHook = hook
	}
	return hook
}

func (h *handover) isWrapped() bool { return h.wrappedHook.Path != "" }

// wrapTask wraps the hooks of an existing task, and reports whether its deletion can then defer the teardown.
// Without nerdctl's removal lock it cannot, because nerdctl rm could remove the container meanwhile.
func (h *handover) wrapTask(task model.Task) (canDeferTeardown bool) {
	if !h.HasRemovalLock() {
		return false
	}
	return nerdctl.EditPoststopHooks(h.GetKey(), task, hosthelper.HookName, h.wrapHook) == nil
}

// activatePlan makes the hooks defer any teardown and execute plan, until end is called or this process exits.
func (h *handover) activatePlan(plan setupPlan) (err error) {
	_ = os.Remove(h.GetHookFilePath(failedFile)) // It rarely exists.
	if err := hostfile.WriteIfChanged(h.GetHookFilePath(planFile), []byte(strings.Join(plan, ""))); err != nil {
		return err
	}
	if h.unlock == nil {
		h.unlock, err = hostfile.Lock(h.GetHookDirectory(), unix.LOCK_EX)
	}
	return err
}

// hasPlanFailed reports whether the plan caused the failure of a Create, in which case the next plan may succeed.
func (h *handover) hasPlanFailed() bool { return hostfile.Exists(h.GetHookFilePath(failedFile)) }

// end allows the teardown of a network that no task has taken over, and waits up to pluginTimeout for it.
func (h *handover) end() {
	if h.unlock == nil {
		return
	}
	h.unlock()
	h.unlock = nil
	waitForUnlock(h.GetHookFilePath(teardownFile))
}

// waitForPlan waits for the steps that run concurrently with the Create, and reports whether they have succeeded.
func (h *handover) waitForPlan() (hasSucceeded bool) {
	isUnlocked := waitForUnlock(h.GetHookFilePath(teardownPendingFile))
	if !isUnlocked {
		_ = os.WriteFile(h.GetHookFilePath(failedFile), nil, 0o600) // After an error, the start fails and is retried.
	}
	return !h.hasPlanFailed()
}

// waitForUnlock reports whether the hook has released its flock on path within pluginTimeout.
func waitForUnlock(path string) (isUnlocked bool) {
	unlocked := make(chan struct{})
	go func() {
		defer close(unlocked)
		if unlock, err := hostfile.Lock(path, unix.LOCK_EX); err == nil {
			unlock()
		}
	}()
	select {
	case <-unlocked:
		return true
	case <-time.After(pluginTimeout):
		return false
	}
}

// setTeardownPending records whether the container's next hook must run the CNI teardown. That keeps the name.
func (c *container) setTeardownPending(isPending bool) error {
	var content []byte
	if isPending {
		content = []byte("now\n")
	}
	return hostfile.WriteIfChanged(c.GetHookFilePath(teardownPendingFile), content)
}

func (c *container) isTeardownPending() bool {
	content, _ := os.ReadFile(c.GetHookFilePath(teardownPendingFile)) // A removed container has no pending teardown.
	return len(content) > 0
}
