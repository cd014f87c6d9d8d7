package containerd

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/restartd/restartd/internal/model"
)

// DeviceMapping lists the host's current devices for one --device flag, which can name a directory.
type DeviceMapping struct {
	// ContainerPath is a path at or below which the spec has a device if the mapping applies to it.
	ContainerPath string
	// Access is for the cgroup's device rules. It is empty if those allow all devices.
	Access  string
	Devices []specs.LinuxDevice
}

// deviceSpec is the part of specs.Linux that describes devices.
type deviceSpec struct {
	Devices   []specs.LinuxDevice `json:"devices"`
	Resources struct {
		Rules []specs.LinuxDeviceCgroup `json:"devices"`
	} `json:"resources"`
}

// MapDevices implements API.
func (c *Client) MapDevices(ctx context.Context, key model.ContainerKey, mappings []DeviceMapping) ([]string, error) {
	var changedPaths []string
	editLinux := func(data []byte) ([]byte, error) {
		var spec deviceSpec
		linux, err := decodeObject(data)
		if err := errors.Join(err, json.Unmarshal(data, &spec)); err != nil {
			return nil, err
		}
		changedPaths = spec.applyMappings(mappings)
		if len(changedPaths) == 0 {
			return nil, nil
		}
		if resources, hasResources := linux["resources"].(jsonObject); hasResources {
			resources["devices"] = spec.Resources.Rules
		}
		linux["devices"] = spec.Devices
		return json.Marshal(linux)
	}
	err := c.editSpec(ctx, key, func(spec []byte) ([]byte, error) { return editField(spec, []string{"linux"}, editLinux) })
	return changedPaths, err
}

// applyMappings keeps a device that the host lacks, because early in a boot it may still appear.
func (s *deviceSpec) applyMappings(mappings []DeviceMapping) (changedPaths []string) {
	var newRules []specs.LinuxDeviceCgroup
	isMapped := map[string]bool{}
	for _, mapping := range mappings {
		if !s.hasDeviceBelow(mapping.ContainerPath) {
			continue
		}
		for _, device := range mapping.Devices {
			if isMapped[device.Path] { // The mapping of --privileged is the last, so --device takes precedence.
				continue
			}
			isMapped[device.Path] = true
			rule := specs.LinuxDeviceCgroup{Allow: true, Type: device.Type, Major: &device.Major, Minor: &device.Minor, Access: mapping.Access}
			if slices.ContainsFunc(s.Devices, func(saved specs.LinuxDevice) bool {
				return saved.Path == device.Path && allowsDevice(rule, saved)
			}) {
				continue
			}
			s.setDevice(device)
			changedPaths = append(changedPaths, device.Path)
			if mapping.Access != "" {
				newRules = append(newRules, rule)
			}
		}
	}
	s.Resources.Rules = append(s.Resources.Rules, newRules...)
	return changedPaths
}

func (s *deviceSpec) hasDeviceBelow(path string) bool {
	return slices.ContainsFunc(s.Devices, func(device specs.LinuxDevice) bool { return strings.HasPrefix(device.Path+"/", path+"/") })
}

// setDevice adds device, or replaces the one at its path and removes the rule for the old numbers.
func (s *deviceSpec) setDevice(device specs.LinuxDevice) {
	index := slices.IndexFunc(s.Devices, func(saved specs.LinuxDevice) bool { return saved.Path == device.Path })
	if index < 0 {
		s.Devices = append(s.Devices, device)
		return
	}
	rules := s.Resources.Rules
	ruleIndex := slices.IndexFunc(rules, func(rule specs.LinuxDeviceCgroup) bool { return allowsDevice(rule, s.Devices[index]) })
	if ruleIndex >= 0 {
		s.Resources.Rules = slices.Delete(rules, ruleIndex, ruleIndex+1)
	}
	s.Devices[index] = device
}

// allowsDevice reports whether rule allows exactly the type and numbers of device.
func allowsDevice(rule specs.LinuxDeviceCgroup, device specs.LinuxDevice) bool {
	hasNumbers := rule.Major != nil && rule.Minor != nil
	return rule.Allow && rule.Type == device.Type && hasNumbers && *rule.Major == device.Major && *rule.Minor == device.Minor
}
