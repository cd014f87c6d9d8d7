package standby

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/runtime-spec/specs-go"
)

func TestParseMounts(t *testing.T) {
	actual, err := ParseMounts("/srv/nerdctl/, /run/k3s/containerd:/run/containerd,")
	expected := Mounts{"/srv/nerdctl": "/srv/nerdctl", "/run/containerd": "/run/k3s/containerd"}
	if err != nil || !maps.Equal(actual, expected) {
		t.Errorf("ParseMounts = %v, %v; expected %v", actual, err, expected)
	}
}

func TestParseMountsRejectsInvalidList(t *testing.T) {
	for name, list := range map[string]string{
		"relative source":              "srv",
		"relative destination":         "/srv:srv",
		"empty source":                 ":/srv",
		"empty destination":            "/srv:",
		"mount option":                 "/a:/b:ro",
		"root":                         "/",
		"destination resolves to root": "/srv:/..",
	} {
		t.Run(name, func(t *testing.T) {
			if actual, err := ParseMounts(list); err == nil {
				t.Errorf("ParseMounts(%q) = %v, expected an error", list, actual)
			}
		})
	}
}

func TestArchiveContainsRunningBinary(t *testing.T) {
	expected, err := os.ReadFile(selfPath)
	if err != nil {
		t.Fatal(err)
	}
	err = streamBinaryArchive(func(archive io.Reader) error {
		reader := tar.NewReader(archive)
		header, err := reader.Next()
		if err != nil {
			return err
		}
		actual, err := io.ReadAll(reader)
		if _, nextErr := reader.Next(); header.Name != binaryName || !bytes.Equal(actual, expected) || nextErr != io.EOF {
			t.Errorf("%s has %d bytes, expected %d; next entry: %v, expected EOF", header.Name, len(actual), len(expected), nextErr)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestLogFileIsTruncatedAtSizeLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	for _, line := range []string{strings.Repeat("a", maxLogBytes-1), "b", "c", "d"} {
		if _, err := io.WriteString(LogFile(path), line); err != nil {
			t.Fatal(err)
		}
	}
	if actual, err := os.ReadFile(path); string(actual) != "cd" {
		t.Errorf("log content = %.10q, %v; expected %q", actual, err, "cd")
	}
}

func TestBuildSpec(t *testing.T) {
	const expectedJSON = `{
		"ociVersion": "1.0.2",
		"hostname": "id",
		"root": {"path": "rootfs", "readonly": true},
		"mounts": [{"destination": "/a", "type": "bind", "source": "/b", "options": ["bind"]}],
		"process": {
			"args": ["/restartd", "standby"], "cwd": "/",
			"user": {"uid": 0, "gid": 0}, "capabilities": {}, "noNewPrivileges": true
		},
		"linux": {
			"cgroupsPath": "/id",
			"namespaces": [{"type": "mount"}, {"type": "pid"}, {"type": "ipc"}, {"type": "uts"}, {"type": "network"}],
			"resources": {"devices": [{"allow": false, "access": "rwm"}]}
		}
	}`
	mounts := []specs.Mount{{Destination: "/a", Type: "bind", Source: "/b", Options: []string{"bind"}}}
	var expected, actual any
	if err := json.Unmarshal([]byte(expectedJSON), &expected); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(buildSpec("id", []string{Command}, mounts), &actual); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("spec (-expected +actual):\n%s", diff)
	}
}
