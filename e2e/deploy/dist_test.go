//go:build deploy

package deploy

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

type architecture struct {
	goarch, binary, deb, rpm, platform string
	machine                            elf.Machine
	// emulator is empty for amd64, which the other tests run.
	emulator string
}

var architectures = []architecture{
	{"amd64", "restartd-linux-amd64", "restartd_1.0.0_amd64.deb", "restartd-1.0.0-1.x86_64.rpm", "linux/amd64", elf.EM_X86_64, ""},
	{"arm64", "restartd-linux-arm64", "restartd_1.0.0_arm64.deb", "restartd-1.0.0-1.aarch64.rpm", "linux/arm64", elf.EM_AARCH64, "qemu-aarch64"},
	{"arm", "restartd-linux-armv7", "restartd_1.0.0_armhf.deb", "restartd-1.0.0-1.armv7hl.rpm", "linux/arm/v7", elf.EM_ARM, "qemu-arm"},
}

func TestDistHasStaticBinariesPackagesAndChecksums(t *testing.T) {
	t.Parallel()
	verified := runOnHost(t, "env", "-C", getDistPath(t, ""), "LC_ALL=C", "sha256sum", "--check", "--strict", "SHA256SUMS")
	for _, p := range architectures {
		for _, name := range []string{p.binary, p.deb, p.rpm} {
			if !strings.Contains(verified, name+": OK") {
				t.Errorf("%s is not among the checksums:\n%s", name, verified)
			}
		}
		binary, err := elf.Open(getDistPath(t, p.binary))
		requireNoError(t, err)
		defer binary.Close()
		dynamic := slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
		if binary.Machine != p.machine || dynamic {
			t.Errorf("%s is for %v, dynamic %t; expected %v, static", p.binary, binary.Machine, dynamic, p.machine)
		}
		unpacked := t.TempDir()
		runOnHost(t, "dpkg-deb", "--extract", getDistPath(t, p.deb), unpacked)
		runOnHost(t, "cmp", getDistPath(t, p.binary), unpacked+"/usr/bin/restartd")
	}
}

func TestImageContainsOnlyBinaryAndCertificates(t *testing.T) {
	t.Parallel()
	h := newHost(t, testnode.Options{})
	for _, p := range architectures {
		image := "oci-archive:" + h.buildImage(p.goarch)
		container := h.runCommand("buildah", "from", "--quiet", "--platform", p.platform, image)
		h.assertEqual("the image's architecture", h.runCommand("buildah", "inspect", "--format", "{{.OCIv1.Architecture}}", container), p.goarch)
		root := h.runCommand("buildah", "mount", container)
		h.assertEqual("the image's files", h.runShell(`cd "$1" && find . ! -type d | sort`, root), "./etc/ssl/certs/ca-certificates.crt\n./usr/bin/restartd")
		h.runCommand("cmp", getDistPath(t, p.binary), root+"/usr/bin/restartd")
	}
}

func TestARMBinariesUnderEmulation(t *testing.T) {
	t.Parallel()
	for _, p := range architectures {
		if p.emulator == "" {
			continue
		}
		t.Run(p.goarch, func(t *testing.T) {
			binary := getDistPath(t, p.binary)
			newHost(t, testnode.Options{}).assertBasicOperation(version, p.emulator, binary)
		})
	}
}

// TestGoInstall installs the committed HEAD as Go would from the real repository.
// Go refuses that for a module with replace directives.
func TestGoInstall(t *testing.T) {
	t.Parallel()
	const module = "github.com/restartd/restartd"
	requireNoError(t, buildDist()) // It fills the build cache, which -trimpath lets this build share.
	runOnHost(t, "go", "mod", "download")
	dir := t.TempDir()
	repository := filepath.Join(dir, "restartd.git")
	runOnHost(t, "git", "init", "--bare", repository)
	runOnHost(t, "git", "-C", repository, "fetch", "--depth=1", testnode.GetCheckoutPath(), "HEAD:refs/tags/v"+version)
	gitConfig := filepath.Join(dir, "gitconfig")
	requireNoError(t, os.WriteFile(gitConfig, []byte("[url \"file://"+repository+"\"]\ninsteadOf = https://"+module+"\n"), 0o644))

	runOnHost(t, "env", "-C", dir, "GIT_CONFIG_GLOBAL="+gitConfig, "GIT_ALLOW_PROTOCOL=file", "GOPRIVATE="+module, "GOSUMDB=off",
		"GOPROXY=file://"+runOnHost(t, "go", "env", "GOMODCACHE")+"/cache/download",
		"GOMODCACHE="+dir+"/modules", "GOFLAGS=-modcacherw -trimpath", "GOBIN="+dir, "CGO_ENABLED=0",
		"go", "install", module+"@v"+version)

	newHost(t, testnode.Options{}).assertBasicOperation(version, filepath.Join(dir, "restartd"))
}
