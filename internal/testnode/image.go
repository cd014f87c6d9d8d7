package testnode

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// Image contains BusyBox, and runs the program of package workload by default.
const Image = "restartd.test/workload:latest"

// ImageSpec describes an image with the files of Image.
type ImageSpec struct {
	// Name is a full reference, such as "restartd.test/app:latest".
	Name string `json:"-"`

	// Note is the content of a file in the image. Images with the same Note share a snapshot.
	Note string `json:"-"`

	Labels      map[string]string `json:",omitempty"`
	Healthcheck *Healthcheck      `json:",omitempty"`
	StopSignal  string            `json:",omitempty"`
	Entrypoint  []string          `json:",omitempty"`
	// Cmd is the workload if both it and Entrypoint are empty.
	Cmd []string `json:",omitempty"`
}

// Healthcheck is a Dockerfile's HEALTHCHECK.
type Healthcheck struct {
	Test                           []string
	Interval, Timeout, StartPeriod time.Duration
	Retries                        int
}

// ImportImage imports spec into a containerd namespace, without a registry.
func (n *Node) ImportImage(namespace string, spec ImageSpec) error {
	return n.ImportImageBy([]string{"ctr", "--namespace", namespace, "images", "import", "-"}, spec)
}

// ImportImageBy is like ImportImage, but runs argv, which must read an image archive from stdin.
func (n *Node) ImportImageBy(argv []string, spec ImageSpec) error {
	archive, err := spec.Archive()
	if err != nil {
		return err
	}
	cmd := n.Command(argv...)
	cmd.Stdin = bytes.NewReader(archive)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("import %s: %w: %s", spec.Name, err, out)
	}
	return nil
}

// Archive returns the image as `docker save` would.
func (spec ImageSpec) Archive() ([]byte, error) {
	files, err := loadRootFiles()
	if err != nil {
		return nil, err
	}
	layer, err := createTarArchive(append(slices.Clip(files), newFileEntry("note", []byte(spec.Note)))...)
	if err != nil {
		return nil, err
	}
	if len(spec.Entrypoint)+len(spec.Cmd) == 0 {
		spec.Cmd = []string{"/bin/workload"}
	}
	config, err := json.Marshal(map[string]any{
		"architecture": runtime.GOARCH,
		"os":           "linux",
		"rootfs":       map[string]any{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}},
		"config": struct {
			ImageSpec
			Env []string
		}{spec, []string{"PATH=/bin"}},
	})
	if err != nil {
		return nil, err
	}
	manifest := fmt.Sprintf(`[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, spec.Name)
	return createTarArchive(newFileEntry("layer.tar", layer), newFileEntry("config.json", config), newFileEntry("manifest.json", []byte(manifest)))
}

var loadRootFiles = sync.OnceValues(func() ([]tarEntry, error) {
	const busyboxPath = "/bin/busybox" // From busybox-static, so it needs no library.
	programPath, err := buildBinary("./internal/testnode/workload/program", "workload")
	if err != nil {
		return nil, err
	}
	program, programErr := os.ReadFile(programPath)
	busybox, busyboxErr := os.ReadFile(busyboxPath)
	applets, appletsErr := exec.Command(busyboxPath, "--list").Output()
	if err := errors.Join(programErr, busyboxErr, appletsErr); err != nil {
		return nil, err
	}
	entries := []tarEntry{
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755}},
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}},
		newFileEntry("bin/workload", program),
		newFileEntry("bin/busybox", busybox),
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			entries = append(entries, tarEntry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}})
		}
	}
	return entries, nil
})

type tarEntry struct {
	tar.Header
	content []byte
}

func newFileEntry(name string, content []byte) tarEntry {
	return tarEntry{Header: tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}, content: content}
}

func createTarArchive(entries ...tarEntry) ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, m := range entries {
		if err := writer.WriteHeader(&m.Header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(m.content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return archive.Bytes(), err
}
