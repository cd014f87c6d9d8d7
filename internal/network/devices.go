package network

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/store"
)

// deviceFlag is a --device, as nerdctl records it.
type deviceFlag struct{ PathOnHost, PathInContainer, CgroupPermissions string }

// parseDeviceFlags has /dev itself for --privileged.
func (c *container) parseDeviceFlags() (flags []deviceFlag) {
	var config struct{ Devices []deviceFlag }
	_ = json.Unmarshal([]byte(c.Annotations[store.HostConfigAnnotation]), &config) // An older nerdctl keeps no record.
	for _, flag := range config.Devices {
		// A path in a plan cannot contain whitespace. A CDI name is not a path.
		if filepath.IsAbs(flag.PathOnHost) && len(strings.Fields(flag.PathOnHost)) == 1 {
			flags = append(flags, flag)
		}
	}
	if c.Annotations[store.PrivilegedAnnotation] == "true" {
		flags = append(flags, deviceFlag{PathOnHost: "/dev", PathInContainer: "/dev"})
	}
	return flags
}

func getDeviceListFile(i int) string { return fmt.Sprint("host-devices-", i) }

// buildDeviceSteps list the host's devices, which neither the service nor a pod can see.
func (c *container) buildDeviceSteps() (steps setupPlan) {
	for i, flag := range c.parseDeviceFlags() {
		steps = append(steps, formatStep("devices", flag.PathOnHost, getDeviceListFile(i)))
	}
	return steps
}

// readDeviceMappings returns the devices that the hook has just found.
func (c *container) readDeviceMappings() (mappings []containerd.DeviceMapping) {
	for i, flag := range c.parseDeviceFlags() {
		mapping := containerd.DeviceMapping{ContainerPath: filepath.Clean(flag.PathInContainer), Access: flag.CgroupPermissions}
		if flag.CgroupPermissions == "" {
			mapping.ContainerPath = os.DevNull // Not in the spec under privileged-without-host-devices.
		}
		list, _ := os.ReadFile(c.GetHookFilePath(getDeviceListFile(i))) // The host may have no find.
		for line := range strings.Lines(string(list)) {
			device, err := parseDeviceLine(line)
			if err != nil || device.Path == "/dev/console" {
				continue
			}
			device.Path = filepath.Join(flag.PathInContainer, strings.TrimPrefix(device.Path, flag.PathOnHost))
			mapping.Devices = append(mapping.Devices, device)
		}
		mappings = append(mappings, mapping)
	}
	return mappings
}

// parseDeviceLine parses the output of stat: major, minor and mode in hexadecimal, then uid, gid and path.
func parseDeviceLine(line string) (specs.LinuxDevice, error) {
	device := specs.LinuxDevice{Type: "c", UID: new(uint32), GID: new(uint32)}
	var mode uint32
	_, err := fmt.Sscanf(line, "%x %x %x %d %d %s\n", &device.Major, &device.Minor, &mode, device.UID, device.GID, &device.Path)
	if mode&unix.S_IFMT == unix.S_IFBLK {
		device.Type = "b"
	}
	device.FileMode = new(os.FileMode(mode &^ unix.S_IFMT))
	return device, err
}
