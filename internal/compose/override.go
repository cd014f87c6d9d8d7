package compose

import (
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/restartd/restartd/store"
)

// overrideHeader is the prefix of every generated override, by which a later run recognizes the file.
const overrideHeader = "# Written by restartd compose."

// Override holds the keys that a project needs in order to restart under nerdctl as it does under Docker Compose.
type Override struct {
	// Files are the compose files that must precede the override, in order.
	Files []string
	// Notes describe the keys that were not translated, or not exactly.
	Notes    []string
	services map[string]serviceOverride
}

// serviceOverride is the override of one service.
type serviceOverride struct {
	// restart is empty if the service's restart key needs no override.
	restart string
	// resetsDeploy removes deploy.restart_policy, whose presence makes nerdctl ignore restart.
	resetsDeploy bool
	// containerName is nil to leave container_name as it is, and empty to remove it.
	containerName *string
	labels        store.Patch
}

// FormatYAML returns the content of the override file, with services and labels sorted by name.
func (o *Override) FormatYAML() string {
	services := newMapping()
	for _, name := range slices.Sorted(maps.Keys(o.services)) {
		addEntry(services, newQuotedScalar(name), o.services[name].buildNode())
	}
	root := newMapping(newPlainScalar("services"), services)
	root.HeadComment = overrideHeader + " Do not edit it: change your own files, and run that again."
	encoded, err := yaml.Dump(root, yaml.WithIndent(2), yaml.WithLineWidth(-1))
	if err != nil {
		// Mappings with unique string keys and scalar values always encode.
		panic(fmt.Errorf("encode compose override: %w", err))
	}
	return string(encoded)
}

func (o serviceOverride) buildNode() *yaml.Node {
	node := newMapping()
	if o.restart != "" {
		addEntry(node, newPlainScalar("restart"), newQuotedScalar(o.restart))
	}
	if o.containerName != nil {
		value := newResetScalar()
		if *o.containerName != "" {
			value = newQuotedScalar(*o.containerName)
		}
		addEntry(node, newPlainScalar("container_name"), value)
	}
	if o.resetsDeploy {
		addEntry(node, newPlainScalar("deploy"), newMapping(newPlainScalar("restart_policy"), newResetScalar()))
	}
	if len(o.labels) > 0 {
		labels := newMapping()
		for _, key := range slices.Sorted(maps.Keys(o.labels)) {
			addEntry(labels, newQuotedScalar(key), newQuotedScalar(o.labels[key]))
		}
		addEntry(node, newPlainScalar("labels"), labels)
	}
	return node
}

func newMapping(keysAndValues ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: keysAndValues}
}

func addEntry(mapping, key, value *yaml.Node) {
	mapping.Content = append(mapping.Content, key, value)
}

func newPlainScalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: value}
}

// newQuotedScalar double-quotes value, so that "no" or "1" is parsed as a string.
func newQuotedScalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value}
}

// newResetScalar returns "!reset null", which removes a key that an earlier compose file sets.
func newResetScalar() *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.TaggedStyle, Tag: "!reset", Value: "null"}
}
