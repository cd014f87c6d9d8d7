//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/restartd/restartd/internal/testnode"
)

// TestCommands runs each script on a node of its own. Besides the usual commands, a script has:
//
//	restartd, nerdctl, ctr, sh   run that program in the node
//	daemon [FLAG...]             (re)starts restartd run; "! daemon" stops it
//	wait-until PATTERN ARGV...   repeats a command until its output matches PATTERN
func TestCommands(t *testing.T) {
	t.Parallel()
	type nodeKey struct{}
	node := func(ts *testscript.TestScript) *testnode.Node { return ts.Value(nodeKey{}).(*testnode.Node) }
	commands := map[string]func(*testscript.TestScript, bool, []string){
		"daemon": func(ts *testscript.TestScript, stop bool, flags []string) {
			ts.Check(node(ts).StopRestartd(syscall.SIGTERM))
			if !stop {
				ts.Check(node(ts).StartRestartd(flags...))
			}
		},
		"wait-until": func(ts *testscript.TestScript, _ bool, args []string) {
			pattern := regexp.MustCompile("(?m)" + args[0])
			ts.Check(pollUntil(waitTimeout, "output that matches "+args[0], func() (any, bool) {
				out, err := node(ts).Run(args[1:]...)
				return fmt.Sprintf("output %q, error %v", out, err), pattern.MatchString(out)
			}))
		},
	}
	for _, program := range []string{"restartd", "nerdctl", "ctr", "sh"} {
		commands[program] = func(ts *testscript.TestScript, mustFail bool, args []string) {
			cmd := node(ts).Command(append([]string{program}, args...)...)
			cmd.Stdout, cmd.Stderr = ts.Stdout(), ts.Stderr()
			if err := cmd.Run(); (err != nil) != mustFail {
				ts.Fatalf("%s ended with: %v", program, err)
			}
		}
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", Cmds: commands,
		Setup: func(env *testscript.Env) error {
			if _, err := testnode.BuildRestartd(); err != nil {
				return err
			}
			n, err := testnode.Boot(slowPlugin)
			if err != nil {
				return err
			}
			env.Defer(func() { _ = n.Close() })
			env.Values[nodeKey{}] = n
			env.Setenv("IMAGE", testnode.Image)
			return n.ImportImage("edge", testnode.ImageSpec{Name: testnode.Image})
		},
	})
}
