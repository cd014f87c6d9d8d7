package testnode

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroup is the node's group in one hierarchy. It is the root of the node's cgroup namespace, so containers with the same
// name on two nodes do not collide.
type cgroup struct {
	// controllers is as in /proc/self/cgroup: empty for the unified hierarchy.
	controllers string
	dir         string
}

type cgroups []cgroup

func planCgroups(name string) (cgroups, error) {
	ownCgroups, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var groups cgroups
	for line := range strings.Lines(string(ownCgroups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		controllers, path := fields[1], fields[2]
		mount := filepath.Join(cgroupRoot, strings.TrimPrefix(controllers, "name="))
		// Below the caller's own group, the caller's limits also apply to the node. In the unified hierarchy, a group with
		// processes cannot delegate controllers.
		parents := []string{filepath.Join(mount, path), mount}
		if controllers == "" {
			parents = []string{cgroupRoot, filepath.Join(cgroupRoot, "unified")}
		}
		if i := slices.IndexFunc(parents, isCgroup); i >= 0 {
			groups = append(groups, cgroup{controllers: controllers, dir: filepath.Join(parents[i], name)})
		}
	}
	if len(groups) == 0 {
		return nil, errors.New("no cgroup hierarchy is mounted under " + cgroupRoot)
	}
	return groups, nil
}

func isCgroup(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "cgroup.procs"))
	return err == nil
}

func (g cgroup) hasController(controller string) bool {
	return slices.Contains(strings.Split(g.controllers, ","), controller)
}

// getSystemDirectory returns the group of the node's own processes, as opposed to its containers'.
func (g cgroup) getSystemDirectory() string {
	if g.controllers == "" {
		return filepath.Join(g.dir, "system")
	}
	return g.dir
}

func (gs cgroups) create() error {
	for _, g := range gs {
		if err := os.MkdirAll(g.getSystemDirectory(), 0o755); err != nil {
			return err
		}
		if !g.hasController("cpuset") {
			continue
		}
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			inherited, err := os.ReadFile(filepath.Join(g.dir, "..", file))
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(g.dir, file), inherited, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (gs cgroups) mapToStrings(field func(cgroup) string) []string {
	values := make([]string, len(gs))
	for i, g := range gs {
		values[i] = field(g)
	}
	return values
}

func (gs cgroups) listDirectories() []string {
	return gs.mapToStrings(func(g cgroup) string { return g.dir })
}

func (gs cgroups) moveToSystemGroup(pids ...int) error {
	for _, g := range gs {
		for _, pid := range pids {
			if err := os.WriteFile(filepath.Join(g.getSystemDirectory(), "cgroup.procs"), []byte(strconv.Itoa(pid)), 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// wrapWithCgroups returns a command line that joins groups and then executes argv.
func wrapWithCgroups(groups []string, argv ...string) []string {
	const script = `while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs" || exit; shift; done; shift; exec "$@"`
	return slices.Concat([]string{"sh", "-c", script, "join"}, groups, []string{"--"}, argv)
}

// LimitCPU throttles the whole node to cores, such as 0.1. The limit persists across reboots. 0 removes it.
func (n *Node) LimitCPU(cores float64) error {
	n.cpuLimit = cores
	if _, err := n.getInitPID(); err != nil {
		return nil //nolint:nilerr // The node is off, and PowerOn applies the limit.
	}
	const periodMicroseconds = 100_000
	group, file, quota := n.cgroups[len(n.cgroups)-1], "cpu.max", "max"
	if i := slices.IndexFunc(n.cgroups, func(g cgroup) bool { return g.hasController("cpu") }); i >= 0 {
		group, file, quota = n.cgroups[i], "cpu.cfs_quota_us", "-1"
	}
	if cores > 0 {
		quota = strconv.Itoa(int(cores * periodMicroseconds))
	}
	if err := os.WriteFile(filepath.Join(group.dir, file), []byte(quota), 0); err != nil {
		return fmt.Errorf("limit the node's CPU: %w", err)
	}
	return nil
}
