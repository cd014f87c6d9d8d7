package network

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/hostfile"
	"github.com/restartd/restartd/internal/hostfile/hostfiletest"
	"github.com/restartd/restartd/store"
)

func TestHostsFileIsReadWithALimit(t *testing.T) {
	const marker = "# <nerdctl>\n"
	for name, test := range map[string]struct {
		content         []byte
		size            int64
		expectedChanged bool
	}{
		"ten times the limit":        {[]byte(marker), 10 * maxHostsBytes, false},
		"short words near the limit": {append(bytes.Repeat([]byte("a "), maxHostsBytes/2-len(marker)), marker...), 0, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := newAttachedContainer(t, "host", nerdctlBridgeConfig)
			hostfiletest.WriteFile(t, c.GetHookFilePath(hostHostsFile), []byte("127.0.0.1 localhost\n"), 0)
			hostfiletest.WriteFile(t, filepath.Join(c.DataStore, "etchosts/ns/id/hosts"), test.content, test.size)
			hostfiletest.AssertAllocatesAtMost(t, 9, func() {
				if changed, err := c.syncHosts(); changed != test.expectedChanged || errors.Is(err, hostfile.ErrTooLarge) == changed {
					t.Errorf("changed is %t, expected %t; error: %v", changed, test.expectedChanged, err)
				}
			})
		})
	}
}

func TestResolverFileIsNotReadWhole(t *testing.T) {
	for name, test := range map[string]struct {
		age             time.Duration
		expectedChanged bool
	}{
		"with its original time":            {time.Second, true},
		"edited":                            {-time.Hour, false},
		"edited while the clock was behind": {24 * time.Hour, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := newAttachedContainer(t, "host", nerdctlBridgeConfig)
			c.CreatedAt = time.Now()
			c.Annotations[store.DNSAnnotation] = "{}"
			path := filepath.Join(c.StateDir, "resolv.conf")
			hostfiletest.WriteFile(t, c.GetHookFilePath(hostResolvFile), []byte("nameserver 192.0.2.1\n"), 0)
			hostfiletest.WriteFile(t, path, nil, 600<<20)
			if err := os.Chtimes(path, time.Time{}, c.CreatedAt.Add(-test.age)); err != nil {
				t.Fatal(err)
			}
			hostfiletest.AssertAllocatesAtMost(t, 1, func() {
				if changed, err := c.syncResolver(); changed != test.expectedChanged || err != nil {
					t.Errorf("changed is %t, expected %t; error: %v", changed, test.expectedChanged, err)
				}
			})
		})
	}
}
