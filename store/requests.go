package store

import "fmt"

// The commands pass their requests to the daemon in labels, which it removes once the saved state includes them.

// RequestStop returns the changes that a command writes before it signals the task with the given pid.
// Unlike the stop flag, which nerdctl also sets for a reload, they always mean a stop. pid is 0 if no task is alive.
func (c *Container) RequestStop(pid uint32) Patch {
	patch := SetStopFlag(true)
	if pid != 0 && c.Excluded == Included {
		patch[stopRequestKey] = c.formatStopRequest(pid)
		patch[withdrawnKey] = ""
	}
	return patch
}

// HasStopRequest reports whether RequestStop was written for the task with the given pid.
func (c *Container) HasStopRequest(pid uint32) bool {
	return c.Labels[stopRequestKey] == c.formatStopRequest(pid)
}

// formatStopRequest includes the creation time, which an image cannot know.
func (c *Container) formatStopRequest(pid uint32) string {
	return fmt.Sprintf("%d:%d", c.CreatedAt.UnixNano(), pid)
}

// CancelStop returns the changes that a command writes before it starts a new task.
func CancelStop() Patch { return SetStopFlag(false).Merge(Patch{stopRequestKey: ""}) }

// RequestStart returns the changes that delegate a user's start to the daemon, which waits for the dependencies.
func (c *Container) RequestStart() Patch {
	return CancelStop().Merge(Patch{startRequestKey: fmt.Sprint(c.CreatedAt.UnixNano())})
}

// HasStartRequest reports whether RequestStart was written, and no stop has followed.
func (c *Container) HasStartRequest() bool {
	return c.Labels[startRequestKey] == fmt.Sprint(c.CreatedAt.UnixNano()) && !c.StopFlag
}
