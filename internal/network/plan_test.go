package network

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/store"
)

const nerdctlBridgeConfig = `{"cniVersion": "1.0.0", "plugins": [
	{"type": "bridge", "bridge": "nerdctl0", "isGateway": true, "ipMasq": true, "ipam": {"type": "host-local"}},
	{"type": "portmap", "capabilities": {"portMappings": true}}, {"type": "firewall"}, {"type": "tuning"}]}`

// newAttachedContainer writes the files of a container that nerdctl has attached to network.
func newAttachedContainer(t *testing.T, network, config string) *container {
	t.Helper()
	root, realStore := t.TempDir(), nerdctl.CNIStateDirectory
	nerdctl.CNIStateDirectory = filepath.Join(root, "cni")
	t.Cleanup(func() { nerdctl.CNIStateDirectory = realStore })
	quoted, _ := json.Marshal(network)
	record, _ := json.Marshal(map[string][]byte{"config": []byte(config)})
	for path, content := range map[string]string{
		"containers/ns/id/hostname": "",
		"etchosts/ns/id/meta.json": fmt.Sprintf(`{"Networks": {%s: {"ips": [{"address": "10.4.0.7/24"}],
			"interfaces": [{"name": "veth0123abcd"}, {"name": "eth0", "mac": "02:00:00:00:00:07", "sandbox": "/proc/1/ns/net"}]}}}`, quoted),
		"cni/results/" + network + "-ns-id-eth0": string(record),
	} {
		path = filepath.Join(root, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return openContainer(store.ContainerRecord{Namespace: "ns", ID: "id", Annotations: map[string]string{
		"nerdctl/state-dir": filepath.Join(root, "containers/ns/id"), "nerdctl/networks": fmt.Sprintf("[%s]", quoted),
	}})
}

func TestFastSetupRequiresNerdctlBridge(t *testing.T) {
	modifyConfig := func(old, by string) string { return strings.Replace(nerdctlBridgeConfig, old, by, 1) }
	for name, test := range map[string]struct {
		network, config string
		expectedFast    bool
	}{
		"as nerdctl makes it":       {"bridge", nerdctlBridgeConfig, true},
		"another driver":            {"bridge", modifyConfig(`"type": "bridge"`, `"type": "macvlan"`), false},
		"another plugin":            {"bridge", modifyConfig(`"firewall"`, `"bandwidth"`), false},
		"a setting tied to a link":  {"bridge", modifyConfig(`"isGateway"`, `"macspoofchk"`), false},
		"DHCP":                      {"bridge", modifyConfig(`"host-local"`, `"dhcp"`), false},
		"allocations elsewhere":     {"bridge", modifyConfig(`"host-local"`, `"host-local", "dataDir": "/run/leases"`), false},
		"a record that was emptied": {"bridge", "", false},
		"a name that holds a step":  {"a\nrewind b", nerdctlBridgeConfig, false},
	} {
		t.Run(name, func(t *testing.T) {
			plans := newAttachedContainer(t, test.network, test.config).buildPlans(true, false)
			if isFast := slices.Contains(plans[0], "keep\n"); isFast != test.expectedFast {
				t.Errorf("fast setup is %t in the plan %q", isFast, plans[0])
			}
			if requesting := plans[len(plans)-2]; !slices.Contains(requesting, "annotate nerdctl/ip 10.4.0.7\n") || slices.Contains(requesting, "keep\n") {
				t.Errorf("the last plan but one is %q, expected it to ask for the old address", requesting)
			}
			if last := plans[len(plans)-1]; len(last) > 0 {
				t.Errorf("the last plan is %q, expected it to leave all to nerdctl", last)
			}
		})
	}
}
