//go:build vm

// Package vm runs the deb on Debian in QEMU, with its own kernel, systemd and cgroup v2.
// Run it with `make test-vm`.
package vm

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/testnode"
)

// waitTimeout allows for an emulated guest on a loaded host.
const waitTimeout = 3 * time.Minute

// fastBootParameters reduce the work of an emulated kernel. norandmaps lets QEMU reuse translated code.
const fastBootParameters = "mitigations=off norandmaps tsc=reliable cryptomgr.notests init_on_alloc=0 audit=0 nowatchdog apparmor=0"

// guest is the virtual machine. It has no network device: commands reach it over a serial port.
type guest struct {
	*testing.T
	dir string

	// These fields are valid for one boot.
	qemu    *exec.Cmd
	input   io.Writer
	replies chan reply
	bootID  string
}

type reply struct{ output, status string }

// newGuest returns a powered-off guest whose disks are in dir.
func newGuest(t *testing.T, dir string) *guest {
	g := &guest{T: t, dir: dir}
	t.Cleanup(func() {
		g.cutPower()
		if t.Failed() {
			t.Logf("the console:\n%s", g.readConsoleTail(80))
		}
	})
	return g
}

// install creates the disks, boots, and installs the deb. It imports the image without syncing it.
func (g *guest) install() *guest {
	g.Helper()
	image, err := testnode.ImageSpec{Name: testnode.Image}.Archive()
	g.requireNoError(err)
	archive := filepath.Join(g.TempDir(), "image.tar")
	g.requireNoError(os.WriteFile(archive, image, 0o644))
	g.requireNoError(os.MkdirAll(g.dir, 0o755))
	build := exec.Command("e2e/vm/testdata/make-disks.sh", g.dir, archive)
	build.Dir = testnode.GetCheckoutPath()
	if out, err := build.CombinedOutput(); err != nil {
		g.Fatalf("create the disks: %v\n%s", err, out)
	}
	g.boot()
	g.runShell("dpkg -i /root/dist/*.deb; systemctl start containerd; sync")
	g.runShell("ctr images import --local /root/image.tar")
	return g
}

func (g *guest) requireNoError(err error) {
	g.Helper()
	if err != nil {
		g.Fatal(err)
	}
}

// powerOn does not wait for the boot.
func (g *guest) powerOn() {
	g.Helper()
	qemu := exec.Command("qemu-system-x86_64",
		"-accel", "tcg", "-machine", "q35", "-cpu", "qemu64", "-smp", "1", "-m", "2048",
		"-nodefaults", "-display", "none", "-nic", "none", "-no-reboot",
		"-kernel", "kernel", "-initrd", "initrd",
		"-append", "root=/dev/vda rw console=ttyS0 quiet systemd.journald.forward_to_console=1 "+fastBootParameters,
		// The host's page cache survives the guest's power cut, so it need not be flushed.
		"-drive", "file=root.img,format=raw,if=virtio,cache=unsafe", "-drive", "file=record.img,format=raw,if=virtio,cache=unsafe",
		"-chardev", "file,id=console,path=console.log,append=on", "-serial", "chardev:console", "-serial", "stdio")
	qemu.Dir, qemu.Stderr, qemu.SysProcAttr = g.dir, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	input, err := qemu.StdinPipe()
	g.requireNoError(err)
	output, err := qemu.StdoutPipe()
	g.requireNoError(err)
	g.requireNoError(qemu.Start())
	g.qemu, g.input, g.replies = qemu, input, make(chan reply)
	go readReplies(output, g.replies)
}

func readReplies(port io.Reader, replies chan<- reply) {
	defer close(replies)
	var output strings.Builder
	for lines := bufio.NewScanner(port); lines.Scan(); {
		if status, last := strings.CutPrefix(lines.Text(), "@status "); last {
			replies <- reply{strings.TrimSpace(output.String()), status}
			output.Reset()
		} else {
			fmt.Fprintln(&output, lines.Text())
		}
	}
}

// waitForReply returns the next reply, or false if the guest has powered off.
func (g *guest) waitForReply(description string) (r reply, isPoweredOn bool) {
	g.Helper()
	select {
	case r, isPoweredOn = <-g.replies:
	case <-time.After(waitTimeout):
		g.Fatalf("the guest did not finish %q within %v", description, waitTimeout)
	}
	return r, isPoweredOn
}

// boot powers the guest on, and waits only until it accepts commands.
func (g *guest) boot() {
	g.Helper()
	g.powerOn()
	if _, isPoweredOn := g.waitForReply("its boot"); !isPoweredOn {
		g.Fatal("the guest powered off during its boot")
	}
	g.bootID = g.runShell("cat /proc/sys/kernel/random/boot_id")
}

// cutPower kills QEMU, which loses the guest's unwritten page cache.
func (g *guest) cutPower() {
	if g.qemu == nil {
		return
	}
	_ = g.qemu.Process.Kill() // It may have exited already.
	for range g.replies {
	}
	_ = g.qemu.Wait() // It was killed.
	g.qemu = nil
}

// beginReboot does not wait for a reply, since the shutdown kills the command server.
func (g *guest) beginReboot() { g.sendLine("systemctl reboot") }

func (g *guest) reboot() {
	g.Helper()
	g.beginReboot()
	for isPoweredOn := true; isPoweredOn; {
		_, isPoweredOn = g.waitForReply("its shutdown")
	}
	g.cutPower()
	g.boot()
}

func (g *guest) sendLine(line string) {
	g.Helper()
	_, err := fmt.Fprintln(g.input, line)
	g.requireNoError(err)
}

// tryShell runs one line of shell in the guest, and returns its combined output and whether it succeeded.
func (g *guest) tryShell(line string) (output string, ok bool) {
	g.Helper()
	g.sendLine(line)
	r, isPoweredOn := g.waitForReply(line)
	if !isPoweredOn {
		g.Fatalf("the guest powered off during %q", line)
	}
	return r.output, r.status == "0"
}

func (g *guest) runShell(format string, args ...any) string {
	g.Helper()
	line := fmt.Sprintf(format, args...)
	output, ok := g.tryShell(line)
	if !ok {
		g.Fatalf("%s: %s", line, output)
	}
	return output
}

// pollInterval is long, because each poll takes CPU time from the guest's single CPU.
const pollInterval = 2 * time.Second

// requireNoWaitError fails the test with the guest's diagnostics if err is not nil.
func (g *guest) requireNoWaitError(err error) {
	g.Helper()
	if err != nil {
		g.Fatalf("%v\n%s", err, g.collectDiagnostics())
	}
}

// collectDiagnostics returns the guest's state for a failure message. No assertion depends on it.
func (g *guest) collectDiagnostics() string {
	g.Helper()
	output, _ := g.tryShell(`set +e; export NO_COLOR=1; restartd ps; restartd doctor; grep -r '' /var/lib/cni/networks; ` +
		`echo Empty files:; find /var/lib/cni /var/lib/nerdctl /etc/cni -type f -empty ! -name '*lock' ! -name '*.log'; ` +
		`echo Files with NUL:; find /var/lib/cni /var/lib/nerdctl /etc/cni -type f | xargs grep -laP '\x00'; ` +
		`journalctl --no-pager -o cat -n 15 -u restartd`)
	return output
}

func (g *guest) readConsoleTail(lines int) string {
	content, _ := os.ReadFile(filepath.Join(g.dir, "console.log")) // The file does not exist before the first boot.
	all := strings.Split(string(content), "\n")
	return strings.Join(all[max(len(all)-lines, 0):], "\n")
}
