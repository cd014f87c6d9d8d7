package network

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/restartd/restartd/internal/hostfile"
	"github.com/restartd/restartd/store"
)

// The hook's copies of the host's files, which a pod could not read for itself.
const (
	hostResolvFile   = "host-resolv.conf"
	hostUpstreamFile = "host-upstream.conf"
	hostHostsFile    = "host-hosts"
)

// buildCopySteps fetch what nerdctl copied from the host when it made the container.
func (c *container) buildCopySteps() setupPlan {
	if c.IsOnlyOnNetwork("none") || !hostfile.Exists(filepath.Join(c.StateDir, "resolv.conf")) {
		return nil
	}
	steps := setupPlan{formatStep("copy-small", "/etc/resolv.conf", hostResolvFile), formatStep("copy-small", "/run/systemd/resolve/resolv.conf", hostUpstreamFile)}
	if c.IsOnlyOnNetwork("host") {
		steps = append(steps, formatStep("copy", "/etc/hosts", hostHostsFile))
	}
	return steps
}

// syncHostFiles updates a Created task's files from the host's, as Docker does at each start, and describes each change.
func (c *container) syncHostFiles() (changes []string) {
	if len(c.buildCopySteps()) == 0 {
		return nil
	}
	if changed, err := c.syncResolver(); changed && err == nil {
		changes = append(changes, "updated its DNS settings from the host")
	}
	if c.IsOnlyOnNetwork("host") {
		if changed, err := c.syncHosts(); changed && err == nil {
			changes = append(changes, "updated its /etc/hosts from the host")
		}
	}
	return changes
}

// resolver is a resolv.conf, and also the format of nerdctl's annotation for the DNS flags.
type resolver struct{ DNSServers, DNSSearchDomains, DNSResolvConfOptions []string }

func readResolver(path string) (config resolver) {
	data, _ := os.ReadFile(path) // A missing file names no server.
	for line := range strings.Lines(string(data)) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		switch {
		case len(fields) < 2:
		case fields[0] == "nameserver":
			config.DNSServers = append(config.DNSServers, fields[1])
		case fields[0] == "search":
			config.DNSSearchDomains = fields[1:]
		case fields[0] == "options":
			config.DNSResolvConfOptions = fields[1:]
		}
	}
	return config
}

// encode writes it as nerdctl does.
func (r resolver) encode() []byte {
	var text bytes.Buffer
	if search := strings.Join(r.DNSSearchDomains, " "); search != "" && search != "." {
		text.WriteString("search " + search + "\n")
	}
	for _, server := range r.DNSServers {
		text.WriteString("nameserver " + server + "\n")
	}
	if len(r.DNSResolvConfOptions) > 0 {
		text.WriteString("options " + strings.Join(r.DNSResolvConfOptions, " ") + "\n")
	}
	return text.Bytes()
}

// readHostResolver has only the servers that the container can reach.
func (c *container) readHostResolver() resolver {
	host := readResolver(c.GetHookFilePath(hostResolvFile))
	if slices.Equal(host.DNSServers, []string{"127.0.0.53"}) { // systemd-resolved
		host = readResolver(c.GetHookFilePath(hostUpstreamFile))
	}
	host.DNSServers = slices.DeleteFunc(host.DNSServers, func(server string) bool {
		address, err := netip.ParseAddr(server)
		return err != nil || (!c.IsOnlyOnNetwork("host") && (address.IsLoopback() || address.Is6()))
	})
	return host
}

func (c *container) syncResolver() (changed bool, err error) {
	var configured resolver
	// An older nerdctl does not record the DNS flags.
	if err := json.Unmarshal([]byte(c.Annotations[store.DNSAnnotation]), &configured); err != nil {
		return false, err
	}
	desired := c.readHostResolver()
	if len(desired.DNSServers) == 0 {
		return false, nil // This is normal early in a boot, so the old settings stay.
	}
	override := func(part *[]string, values []string) {
		if len(values) > 0 {
			*part = values
		}
	}
	override(&desired.DNSServers, configured.DNSServers)
	override(&desired.DNSSearchDomains, configured.DNSSearchDomains)
	override(&desired.DNSResolvConfOptions, configured.DNSResolvConfOptions)

	// A file that has been edited in the container stays. So a write here keeps the old time.
	path := filepath.Join(c.StateDir, "resolv.conf")
	info, err := os.Stat(path)
	if err != nil || c.isEditedInContainer(info) || hostfile.HasContent(path, desired.encode()) {
		return false, err
	}
	// In place, since the task has it mounted.
	return true, errors.Join(hostfile.WriteIfChanged(path, desired.encode()), os.Chtimes(path, time.Time{}, c.CreatedAt.Add(-time.Second)))
}

// isEditedInContainer reports whether a file that nerdctl wrote just before it created the container has been written since.
// An earlier time counts too, since the clock may have been behind at the time of the edit.
func (c *container) isEditedInContainer(info os.FileInfo) bool {
	const maxCreationTime = 10 * time.Minute
	age := c.CreatedAt.Sub(info.ModTime())
	return info.Size() > 0 && (age < 0 || age > maxCreationTime)
}

// maxHostsBytes bounds a hosts file that is read, since the container can write to it.
const maxHostsBytes = 8 << 20

// syncHosts keeps the part that nerdctl adds to the host's file.
func (c *container) syncHosts() (changed bool, err error) {
	directory := filepath.Join(c.DataStore, "etchosts", c.Namespace)
	unlock, err := hostfile.Lock(directory, unix.LOCK_EX) // It also keeps concurrent starts from adding up their memory.
	if err != nil {
		return false, err
	}
	defer unlock()
	host, err := hostfile.ReadUpTo(c.GetHookFilePath(hostHostsFile), maxHostsBytes)
	if err != nil || len(host) == 0 {
		return false, err
	}
	path := filepath.Join(directory, c.ID, "hosts")
	old, err := hostfile.ReadUpTo(path, maxHostsBytes)
	copied, added, marked := bytes.Cut(old, []byte("# <nerdctl>\n"))
	if err != nil || !marked || hashHostEntries(copied) == hashHostEntries(host) {
		return false, err
	}
	return true, os.WriteFile(path, slices.Concat(bytes.TrimSpace(host), []byte("\n# <nerdctl>\n"), added), 0o600)
}

// hashHostEntries returns a digest of the fields of a hosts file, without its comments.
func hashHostEntries(file []byte) (digest [sha256.Size]byte) {
	hash, separator := sha256.New(), []byte(" ")
	for line := range bytes.Lines(file) {
		entry, _, _ := bytes.Cut(line, []byte("#"))
		for word := range bytes.FieldsSeq(entry) {
			hash.Write(word)
			hash.Write(separator)
		}
	}
	hash.Sum(digest[:0])
	return digest
}
