package store

import (
	"strings"
)

// Status is the value of the label that enables containerd's restart plugin.
type Status string

// The statuses. The plugin acts only on running and stopped. nerdctl shows the restart
// count, and Restarting, only if the status is running.
const (
	StatusNone    Status = ""
	StatusCreated Status = "created"
	StatusRunning Status = "running"
	StatusStopped Status = "stopped"
	StatusDown    Status = "restartd"
)

// GetStatus returns the status in labels.
func GetStatus(labels map[string]string) Status { return Status(labels[statusKey]) }

// SetStatus returns the change that sets the status, or removes it for StatusNone.
func SetStatus(status Status) Patch { return Patch{statusKey: string(status)} }

// monitorDisabledPrefix makes a log URI fail to parse. containerd's restart plugin parses the URI before any other
// operation on a container, and skips the container on an error. nerdctl never reads or rewrites that label.
const monitorDisabledPrefix = "%restartd:"

// IsTakenOver reports whether the labels disable containerd's restart plugin for the container.
func (c *Container) IsTakenOver() bool {
	return c.Status == StatusDown || strings.HasPrefix(c.Labels[monitorLogURIKey], monitorDisabledPrefix)
}

// TakeOver returns the changes that disable containerd's restart plugin and set status. They replace the plugin's
// log target, which an image may have set, with logURI. A logURI that does not fit in a label is omitted.
func (c *Container) TakeOver(status Status, logURI string) Patch {
	if c.Status == StatusNone && c.StateDir == "" { // ctr does not enable the plugin.
		return nil
	}
	if len(monitorLogURIKey+monitorDisabledPrefix+logURI) > maxLabelBytes {
		logURI = ""
	}
	return c.diffLabels(Patch{
		statusKey:         string(status),
		monitorLogURIKey:  monitorDisabledPrefix + logURI,
		monitorLogPathKey: "",
	})
}

// DisablePlugin returns the change that disables containerd's restart plugin until the next start by a user.
// It returns nil if the status is not running or the container is taken over.
func (c *Container) DisablePlugin() Patch {
	if c.Status != StatusRunning || c.IsTakenOver() {
		return nil
	}
	return SetStatus(StatusDown)
}

// EnablePlugin returns the changes that nerdctl makes at a start, with a log target that restartd trusts.
func (c *Container) EnablePlugin(logURI string) Patch {
	if strings.HasPrefix(c.Labels[monitorLogURIKey], monitorDisabledPrefix) {
		return c.TakeOver(StatusRunning, logURI)
	}
	return c.diffLabels(Patch{statusKey: string(StatusRunning), monitorLogURIKey: logURI, monitorLogPathKey: ""})
}

// HandBack returns the changes that release the container to containerd's restart plugin.
// If shouldRun is false, they remove the status label, since the plugin would restart the container.
func (c *Container) HandBack(shouldRun bool, logURI string) Patch {
	desired := Patch{releasedKey: "true"}
	if c.IsTakenOver() {
		desired[statusKey] = string(StatusRunning)
		desired[monitorLogURIKey] = logURI
		desired[monitorLogPathKey] = ""
	}
	if !shouldRun {
		desired[statusKey] = ""
	}
	return c.diffLabels(desired)
}
