package store

import (
	"strconv"

	"github.com/restartd/restartd/restart"
)

// Exclusion is the reason why restartd does not supervise a container.
type Exclusion string

// The exclusions. Each value completes a sentence that begins with "it".
const (
	Included   Exclusion = ""
	Kubernetes Exclusion = "belongs to Kubernetes"
	Docker     Exclusion = "belongs to Docker"
	BuildKit   Exclusion = "belongs to BuildKit"
	Standby    Exclusion = "belongs to restartd's standby"
	AutoRemove Exclusion = "was made with --rm"
	NoPolicy   Exclusion = "has no restart policy"
)

const (
	// KubernetesNamespace holds the pods, and often nerdctl containers too.
	KubernetesNamespace = "k8s.io"
	// StandbyNamespace holds the container of restartd's standby.
	StandbyNamespace = "restartd-standby"
)

// ExcludePodsFilter is a containerd list filter that omits the containers of Kubernetes.
const ExcludePodsFilter = `labels."` + kubernetesKey + `"!=container,labels."` + kubernetesKey + `"!=sandbox`

// GetNamespaceExclusion returns Included unless namespace belongs to another supervisor.
func GetNamespaceExclusion(namespace string) Exclusion {
	switch namespace {
	case StandbyNamespace:
		return Standby
	case "moby", "plugins.moby":
		return Docker
	case "buildkit":
		return BuildKit
	}
	return Included
}

// IsNamespaceSelected reports whether namespace is supervised under --namespace selected, which is "" for all.
func IsNamespaceSelected(namespace, selected string) bool {
	return GetNamespaceExclusion(namespace) == Included && (selected == "" || selected == namespace)
}

func (c *Container) getExclusion() Exclusion {
	if exclusion := GetNamespaceExclusion(c.Namespace); exclusion != Included {
		return exclusion
	}
	isAutoRemove, _ := strconv.ParseBool(c.Annotations[autoRemoveAnnotation])
	switch {
	case c.Labels[kubernetesKey] != "":
		return Kubernetes
	case c.Labels[dockerKey] != "":
		return Docker
	case isAutoRemove:
		return AutoRemove
	case c.Policy.Mode() != restart.No || c.Invalid != nil:
		return Included
	}
	// A container whose policy was changed to no stays included. That keeps containerd's restart plugin
	// disabled, and a later policy does not start a container that has exited meanwhile.
	if saved, _ := c.LoadState(); saved.Phase != nil {
		return Included
	}
	return NoPolicy
}

// IsManageable reports whether the container is included, or would be if it had a policy.
func (c *Container) IsManageable() bool { return c.Excluded == Included || c.Excluded == NoPolicy }

// IsSupervised reports whether restartd restarts the container.
func (c *Container) IsSupervised() bool { return c.Excluded == Included && !c.Settings.Ignore }
