package containerd

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/runtime-spec/specs-go"
)

func TestApplyMappingsUpdatesDeviceNumbers(t *testing.T) {
	newDevice := func(path string, minor int64) specs.LinuxDevice {
		return specs.LinuxDevice{Path: path, Type: "c", Major: 188, Minor: minor}
	}
	newMapping := func(path string, minor int64) DeviceMapping {
		return DeviceMapping{ContainerPath: path, Access: "rw", Devices: []specs.LinuxDevice{newDevice(path, minor)}}
	}
	for name, test := range map[string]struct {
		mappings []DeviceMapping
		expected map[string]int64
		allowed  []int64
	}{
		"unchanged":       {[]DeviceMapping{newMapping("/dev/a", 0), newMapping("/dev/b", 1)}, map[string]int64{"/dev/a": 0, "/dev/b": 1}, []int64{0, 1}},
		"renumbered":      {[]DeviceMapping{newMapping("/dev/a", 2)}, map[string]int64{"/dev/a": 2, "/dev/b": 1}, []int64{1, 2}},
		"swapped":         {[]DeviceMapping{newMapping("/dev/a", 1), newMapping("/dev/b", 0)}, map[string]int64{"/dev/a": 1, "/dev/b": 0}, []int64{1, 0}},
		"not in the spec": {[]DeviceMapping{newMapping("/dev/c", 2)}, map[string]int64{"/dev/a": 0, "/dev/b": 1}, []int64{0, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			spec := deviceSpec{Devices: []specs.LinuxDevice{newDevice("/dev/a", 0), newDevice("/dev/b", 1)}}
			const rules = `{"devices":[{"allow":false},{"allow":true,"type":"c","major":188,"minor":0},{"allow":true,"type":"c","major":188,"minor":1}]}`
			if err := json.Unmarshal([]byte(rules), &spec.Resources); err != nil {
				t.Fatal(err)
			}
			spec.applyMappings(test.mappings)
			actual, allowed := map[string]int64{}, []int64(nil)
			for _, d := range spec.Devices {
				actual[d.Path] = d.Minor
			}
			for _, rule := range spec.Resources.Rules[1:] {
				allowed = append(allowed, *rule.Minor)
			}
			if diff := cmp.Diff(test.expected, actual) + cmp.Diff(test.allowed, allowed); diff != "" || spec.Resources.Rules[0].Allow {
				t.Errorf("rules %+v; diff: %s", spec.Resources.Rules, diff)
			}
		})
	}
}
