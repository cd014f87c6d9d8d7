package store

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/restartd/restartd/restart"
)

// ComposeNameKey is a label that restartd compose gives each service: its name, a colon, and its container_name if it has one.
// nerdctl compose run copies all of a service's labels, so only a container's name can show that it is a one-off.
const ComposeNameKey = labelPrefix + "compose-name"

// FormatComposeName returns the value of the label ComposeNameKey.
func FormatComposeName(service, containerName string) string { return service + ":" + containerName }

var generatedOneOffSuffix = regexp.MustCompile(`^run-[0-9a-f]{12}$`)

// readOneOff removes the policy that a container of compose run has inherited from its service.
// The first save writes the policy no, after which a user may give it another.
func (c *Container) readOneOff() {
	if !c.isComposeOneOff() {
		return
	}
	if saved, _ := c.LoadState(); saved.Phase == nil && c.Excluded == Included {
		c.Policy = restart.Policy{}
		c.isOneOff = true
	}
	c.Service = "" // A dependency on the service must not match a one-off.
}

func (c *Container) isComposeOneOff() bool {
	if c.Project == "" {
		return false
	}
	createdName := cmp.Or(c.Annotations[nameKey], c.Name) // nerdctl rename changes only the label.
	suffix, hasServicePrefix := strings.CutPrefix(createdName, c.Project+"-"+c.Service+"-")
	if hasServicePrefix && generatedOneOffSuffix.MatchString(suffix) {
		return true
	}
	containerName, isDeclared := strings.CutPrefix(c.Labels[ComposeNameKey], c.Service+":")
	return isDeclared && createdName != containerName && !c.isReplicaName(createdName)
}

// isReplicaName also accepts the underscores of older versions of nerdctl.
func (c *Container) isReplicaName(name string) bool {
	stem := strings.TrimRight(name, "0123456789")
	return stem != name && (stem == c.Project+"-"+c.Service+"-" || stem == c.Project+"_"+c.Service+"_")
}
