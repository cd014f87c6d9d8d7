package testnode

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

//go:embed remove-cgroups.sh
var removeCgroupsScript string

// cleaner is a process outside the node that removes the node's cgroups and directory when its stdin closes, which also
// happens when the process that booted the node is killed.
type cleaner struct {
	cmd    *exec.Cmd
	input  io.Closer
	stderr bytes.Buffer
}

func startCleaner(dir string, groups cgroups) (*cleaner, error) {
	script := "trap '' PIPE; read -r; (\n" + removeCgroupsScript + `) && rm -rf --one-file-system "$0"`
	c := &cleaner{cmd: exec.Command("bash", append([]string{"-c", script, dir}, groups.listDirectories()...)...)}
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // A new session does not receive the terminal's SIGINT.
	c.cmd.Stderr = &c.stderr
	input, err := c.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	c.input = input
	return c, c.cmd.Start()
}

func (c *cleaner) cleanUp() error {
	if c.cmd.ProcessState != nil {
		return nil
	}
	if err := errors.Join(c.input.Close(), c.cmd.Wait()); err != nil {
		return fmt.Errorf("remove the node: %w: %s", err, &c.stderr)
	}
	return nil
}

func (gs cgroups) remove() error {
	if out, err := exec.Command("bash", append([]string{"-c", removeCgroupsScript, "remove-cgroups"}, gs.listDirectories()...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}
