// Package store translates between a container's labels and what they mean:
// its policy, its settings, and the state that restartd saves. No other package
// knows a label key.
//
// The package does not call containerd. Changes are returned as a Patch, which the caller
// must write key by key, since a whole-record write would undo other writers.
package store

import "slices"

// Shared with containerd's restart plugin and nerdctl.
const (
	policyKey   = "containerd.io/restart.policy"
	countKey    = "containerd.io/restart.count"
	stopFlagKey = "containerd.io/restart.explicitly-stopped"
	statusKey   = "containerd.io/restart.status"
	// restartd never sends output to the plugin's log targets, because an image may have set them.
	monitorLogURIKey  = "containerd.io/restart.loguri"
	monitorLogPathKey = "containerd.io/restart.logpath"
)

// The labels of restartd. The key of a setting is labelPrefix plus its name.
const (
	labelPrefix  = "restartd/"
	stateKey     = labelPrefix + "state"
	historyKey   = labelPrefix + "history"
	alertKey     = labelPrefix + "alert"
	releasedKey  = labelPrefix + "released"
	withdrawnKey = labelPrefix + "stop-withdrawn"

	stopRequestKey  = labelPrefix + "stop-requested"
	startRequestKey = labelPrefix + "start-requested"
	jobKey          = labelPrefix + "job"
)

// isStateLabel reports whether key is one that restartd writes, and not a setting.
func isStateLabel(key string) bool {
	stateKeys := []string{
		stateKey, historyKey, alertKey, releasedKey, withdrawnKey, stopRequestKey, startRequestKey, jobKey, ComposeNameKey,
	}
	return slices.Contains(stateKeys, key)
}

// Read from labels, which an image may have set. Those of nerdctl apply only to nerdctl's containers.
const (
	nameKey           = "nerdctl/name"
	errorKey          = "nerdctl/error"
	healthCheckKey    = "nerdctl/healthcheck"
	healthStateKey    = "nerdctl/healthstate"
	stopTimeoutKey    = "nerdctl/stop-timeout"
	stopSignalKey     = "io.containerd.image.config.stop-signal"
	composeProjectKey = "com.docker.compose.project"
	composeServiceKey = "com.docker.compose.service"
	kubernetesKey     = "io.cri-containerd.kind"
	dockerKey         = "com.docker/engine.bundle.path"
)

// The annotations that nerdctl writes to the spec. Unlike labels, an image cannot set them.
const (
	logURIAnnotation      = "nerdctl/log-uri"
	stateDirAnnotation    = "nerdctl/state-dir"
	networksAnnotation    = "nerdctl/networks"
	pidProviderAnnotation = "nerdctl/pid-container"
	ipcAnnotation         = "nerdctl/ipc"
	autoRemoveAnnotation  = "nerdctl/auto-remove"

	NameAnnotation             = nameKey
	HostConfigAnnotation       = "nerdctl/host-config"
	PIDFileAnnotation          = "nerdctl/pid-file"
	NetworkNamespaceAnnotation = "nerdctl/network-namespace"
	IPAnnotation               = "nerdctl/ip"
	IP6Annotation              = "nerdctl/ip6"
	MACAnnotation              = "nerdctl/mac-address"
	DNSAnnotation              = "nerdctl/dns"
	ExtraHostsAnnotation       = "nerdctl/extraHosts"
	PrivilegedAnnotation       = "nerdctl/privileged"
)

// maxLabelBytes is containerd's limit on a key plus its value.
const maxLabelBytes = 4096

// Patch holds the labels to change. An empty value removes the label.
type Patch map[string]string
