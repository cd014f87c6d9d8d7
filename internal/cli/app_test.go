package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/restartd/restartd/store"
)

func TestReorderArguments(t *testing.T) {
	for _, test := range []struct{ name, args, expected string }{
		{"flags before and after the command", "-n edge explain web --format json", "explain -n edge --format json -- web"},
		{"flag between names", "stop web -t 3 db", "stop -t 3 -- web db"},
		{"flag value equal to a command", "-n ps ps -q", "ps -n ps -q --"},
		{"name after the terminator", "explain --format=json -- -odd", "explain --format=json -- -odd"},
		{"missing flag value", "explain web --format", "explain --format"},
		{"help drops names", "stop web -h", "stop -h --"},
		{"no command", "--version", "--version"},
	} {
		t.Run(test.name, func(t *testing.T) {
			actual := strings.Join(reorderArguments(newApp(io.Discard, io.Discard), strings.Fields(test.args)), " ")
			if actual != test.expected {
				t.Errorf("reorderArguments(%q) = %q, expected %q", test.args, actual, test.expected)
			}
		})
	}
}

func TestErrorsPrintOneLineAndSetExitCode(t *testing.T) {
	t.Setenv("RESTARTD_ADDRESS", filepath.Join(t.TempDir(), "containerd.sock"))
	t.Setenv("RESTARTD_RESYNC", "") // A blank assignment in an environment file.
	for _, test := range []struct {
		args            string
		expectedCode    int
		expectedMessage string
	}{
		{"run --dry-run", 1, "containerd is not listening"},
		{"run --dry-run --resync 5", 2, "with its unit"},
		{"run --dry-run --max-starts 0", 2, "from 1 to 1000"},
		{"run --dry-run --listen 9479", 2, "host and port"},
		{"run --dry-run --log-level loud", 2, "debug, info"},
		{"run --dry-run --delay 5m --max-delay 1m", 2, "longer than max-delay"},
		{"run --dry-run --webhook-format teams", 2, "json, slack or discord"},
		{"run --dry-run --standby --standby-mounts nerdctl", 2, "with full paths"},
		{"run now", 2, "takes no arguments"},
		{"ps -a tcp://containerd", 2, "path of a socket"},
		{"ps -n a,b", 2, "one name"},
		{"ps --format {{.Name", 2, "--format"},
		{"stop web -t soon", 2, "--time"},
		{"restart", 2, "name a container, or a project"},
		{"kill -s HANGUP web", 2, "such as HUP"},
		{"kill -s 99 web", 2, "such as HUP"},
		{"wait-ready --timeout soon", 2, "--timeout"},
		{"events --format yaml", 2, "text, json"},
		{"doctor --format yaml", 2, "text, json"},
		{"ps --format {{.Name}", 2, "the fields are .Namespace .ID .Name"},
		{"status", 1, "containerd is not listening"},
		{"inspect web", 2, "try restartd explain"},
		{"logs web", 2, "try nerdctl logs"},
		{"compose up -d", 2, "nerdctl compose runs a stack"},
		{"compose compose.yaml", 2, "given with -f"},
		{"ps -a", 2, "lists stopped containers without it"},
		{"ps --all", 2, "lists stopped containers without it"},
		{"ps --json", 2, "--format json"},
		{"kill -9 web", 2, "--signal 9"},
		{"kill -HUP web", 2, "--signal HUP"},
		{"explain -p shop", 2, "name a service"},
		{"stop --json web", 2, "see restartd stop --help"},
		{"restrat web", 2, "did you mean restart?"},
		{"wait_ready", 2, "did you mean wait-ready?"},
		{"x", 2, "--help lists them"},
		{"set web", 2, "max-delay=5m"},
		{"completion csh", 2, "bash, zsh or fish"},
		{"run -n moby", 2, "belongs to Docker"},
		{"run --dry-run --heartbeat-url hc-ping.com/key", 2, "--heartbeat-url: the URL must begin with https://"},
		{"run --dry-run --heartbeat-interval 0", 2, "--heartbeat-interval"},
		{"notify-test", 1, "--webhook-url"},
		{"\x1b[2J", 2, `no command "\x1b[2J"`},
	} {
		t.Run(test.args, func(t *testing.T) {
			var stdout, stderr strings.Builder
			code := Main(append([]string{"restartd"}, strings.Fields(test.args)...), &stdout, &stderr)
			if code != test.expectedCode {
				t.Errorf("exit code = %d, expected %d", code, test.expectedCode)
			}
			if stdout.Len() > 0 {
				t.Errorf("stdout = %q, expected no output", &stdout)
			}
			message := stderr.String()
			isOneErrorLine := strings.Count(message, "\n") == 1 && strings.HasPrefix(message, "restartd: ")
			if !isOneErrorLine || !strings.Contains(message, test.expectedMessage) {
				t.Errorf("stderr = %q, expected one error line with %q", message, test.expectedMessage)
			}
		})
	}
}

func TestMisplacedURLIsNotPrinted(t *testing.T) {
	t.Setenv("RESTARTD_ADDRESS", filepath.Join(t.TempDir(), "containerd.sock"))
	for _, args := range []string{
		"URL",
		"notify-test URL",
		"run --dry-run --node-name --webhook-url URL",
		"run --dry-run --webhook-events --webhook-url=URL",
		"run --dry-run --delay --webhook-url=URL",
		"run --dry-run --heartbeat-interval --heartbeat-url=URL",
		"notify-test --heartbeat-url-file URL",
	} {
		t.Run(args, func(t *testing.T) {
			var output strings.Builder
			code := Main(strings.Fields("restartd "+strings.ReplaceAll(args, "URL", "https://a.test/s3cret")), &output, &output)
			if code != 2 || strings.Contains(output.String(), "s3") || !strings.Contains(output.String(), "only with --webhook-url") {
				t.Errorf("exit code %d, output %q; expected 2 and the hint without the URL", code, &output)
			}
		})
	}
}

func TestLogFieldsEscapeControlCharacters(t *testing.T) {
	var out strings.Builder
	app := &cli.App{Flags: newRunFlags(), Action: func(c *cli.Context) error {
		log, err := newLogger(c, &out)
		if err != nil {
			return err
		}
		log.WithField("name", "a\u009bb").WithError(errors.New("c\u202ed")).Warn("message")
		return nil
	}}
	if err := app.Run([]string{"restartd", "--log-format", "json"}); err != nil {
		t.Fatal(err)
	}
	actual := out.String()
	if !strings.Contains(actual, `"name":"a\\u009bb"`) || !strings.Contains(actual, `"error":"c\\u202ed"`) {
		t.Errorf("logged %q", actual)
	}
}

func TestBoolFlagParsesVariable(t *testing.T) {
	for _, test := range []struct {
		name          string
		value         string
		flags         []string
		expected      bool
		expectedError string
	}{
		{name: "yes", value: "yes", expected: true},
		{name: "mixed case with whitespace", value: " On\r", expected: true},
		{name: "number", value: "1", expected: true},
		{name: "upper case", value: "OFF", expected: false},
		{name: "empty", value: "", expected: false},
		{name: "flag overrides variable", value: "no", flags: []string{"-q"}, expected: true},
		{name: "invalid", value: "maybe", expectedError: `RESTARTD_QUIET="maybe"`},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Setenv("RESTARTD_QUIET", test.value)
			var actual bool
			app := &cli.App{Flags: []cli.Flag{newBoolFlag("quiet", "", "q")}, Writer: io.Discard, Action: func(c *cli.Context) error {
				actual = c.Bool("quiet")
				return nil
			}}
			err := app.Run(append([]string{"restartd"}, test.flags...))
			if (err != nil) != (test.expectedError != "") || !strings.Contains(fmt.Sprint(err), test.expectedError) {
				t.Fatalf("error = %v, expected %q", err, test.expectedError)
			}
			if actual != test.expected {
				t.Errorf("quiet = %v, expected %v", actual, test.expected)
			}
		})
	}
}

func TestManualDocumentsEveryCommandAndFlag(t *testing.T) {
	var manual string
	for _, page := range []string{"commands", "compose", "webhooks"} {
		content, err := os.ReadFile("../../docs/" + page + ".md")
		if err != nil {
			t.Fatal(err)
		}
		manual += string(content)
	}
	for _, setting := range store.ListSettings() {
		manual += "`--" + setting.Name // docs/labels.md documents these.
	}
	for _, command := range newApp(io.Discard, io.Discard).VisibleCommands() {
		if !strings.Contains(manual, "| `"+command.Name) {
			t.Errorf("the command %s is not in the manual", command.Name)
		}
		for _, flag := range command.Flags {
			if name := flag.Names()[0]; !strings.Contains(manual, "`--"+name) {
				t.Errorf("%s --%s is not in the manual", command.Name, name)
			}
		}
	}
}

func TestInterruptedWaitReadyReportsReasons(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	timer := time.AfterFunc(300*time.Millisecond, cancel)
	defer timer.Stop()
	socket := filepath.Join(t.TempDir(), "containerd.sock")
	err := newApp(io.Discard, io.Discard).RunContext(ctx, []string{"restartd", "wait-ready", "-a", socket})
	message := fmt.Sprint(err)
	if !strings.Contains(message, "containerd is not listening") || !strings.HasSuffix(message, "interrupted, and not ready") {
		t.Errorf("error = %q, expected the connection error and then the interruption", message)
	}
}
