//go:build e2e

package e2e

import (
	"maps"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

// nameSet holds published names: JSON key paths, metrics, commands or flags.
type nameSet map[string]bool

// assertNamesKept checks that current has every name of previous, which must include sampleNames.
func assertNamesKept(t testing.TB, kind string, previous, current nameSet, sampleNames ...string) {
	t.Helper()
	for _, name := range sampleNames {
		if !previous[name] {
			t.Errorf("%s: %q was not parsed from the output of %s; parsed: %q", kind, name, previousRelease, slices.Sorted(maps.Keys(previous)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(previous)) {
		if !current[name] {
			t.Errorf("%s: %q of %s is missing from the current build", kind, name, previousRelease)
		}
	}
}

// addKeyPaths adds the path of every object key in value, such as ".timeline[].event".
func (names nameSet) addKeyPaths(prefix string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			names[prefix+"."+key] = true
			names.addKeyPaths(prefix+"."+key, child)
		}
	case []any:
		for _, element := range value {
			names.addKeyPaths(prefix+"[]", element)
		}
	}
}

// getJSONKeys returns the key paths of a command's JSON output. The exit code is
// not checked, because doctor fails if it has a finding; empty output fails the test.
func (h *host) getJSONKeys(argv ...string) nameSet {
	h.Helper()
	output, err := h.node.Command(argv...).Output()
	if len(output) == 0 {
		h.Fatalf("%q printed nothing; error: %v", argv, err)
	}
	names := nameSet{}
	for _, value := range decodeLines[any](h, string(output)) {
		names.addKeyPaths("", value)
	}
	return names
}

var (
	metricTypePattern   = regexp.MustCompile(`(?m)^# TYPE (\S+ \S+)$`)
	metricSamplePattern = regexp.MustCompile(`(?m)^(\w+)\{(.*)\} `)
	metricLabelPattern  = regexp.MustCompile(`(\w+)="`)
)

// getMetricNames returns "NAME TYPE" for each metric and "NAME{LABEL}" for each of its labels.
func (h *host) getMetricNames() nameSet {
	h.Helper()
	status, body := h.httpGet("http://" + metricsAddress + "/metrics")
	if status != http.StatusOK {
		h.Fatalf("/metrics responded with %d, expected 200: %s", status, body)
	}
	names := nameSet{}
	for _, match := range metricTypePattern.FindAllStringSubmatch(body, -1) {
		names[match[1]] = true
	}
	for _, sample := range metricSamplePattern.FindAllStringSubmatch(body, -1) {
		for _, label := range metricLabelPattern.FindAllStringSubmatch(sample[2], -1) {
			names[sample[1]+"{"+label[1]+"}"] = true
		}
	}
	return names
}

func TestJSONKeysAndMetricNamesOfPreviousReleaseAreKept(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.flags = []string{"--listen", metricsAddress, "--resync", "1s"}
	old := h.startReleased(previousRelease, h.flags...)

	// The containers differ in state and settings, so that optional keys are present.
	web := h.runServer("web", 8081, "always", getHealthCheckFlags(getServiceFlags("web")...)...)
	waiting := h.runContainer("waiting", "on-failure:3", getLabelFlags("delay=1h", "after=web")...)
	stopped := h.runContainer("stopped", "always", getLabelFlags("delay=invalid")...)
	for _, a := range []*testContainer{web.testContainer, waiting, stopped} {
		a.waitUntilTakenOver()
		a.waitForState("running")
	}
	waiting.Exit(3)
	waiting.waitForState("backoff")
	h.runCommand("nerdctl", "stop", stopped.Name)
	stopped.waitForState("stopped")

	collectNames := func(binary string) map[string]nameSet {
		// Counters and histograms have samples only after a restart by the current daemon.
		web.Crash()
		h.waitForMetric("restartd_downtime_seconds_count 1\n", true)
		web.waitForHealth("healthy")
		h.waitForMetric("restartd_container_needs_attention{", true)
		return map[string]nameSet{
			"ps":      h.getJSONKeys(binary, "ps", "--format", "json"),
			"explain": h.getJSONKeys(binary, "explain", "--format", "json", web.Name, waiting.Name, stopped.Name),
			"doctor":  h.getJSONKeys(binary, "doctor", "--format", "json"),
			"metrics": h.getMetricNames(),
		}
	}
	previous := collectNames(old.binary)
	old.stop()
	h.startDaemon()
	current := collectNames("restartd")

	for kind, sampleNames := range map[string][]string{
		"ps":      {".name", ".health", ".nextRestartAt"},
		"explain": {".why", ".timeline[].exitCode"},
		"doctor":  {".grade"},
		"metrics": {"restartd_restarts_total counter", "restartd_restarts_total{reason}"},
	} {
		assertNamesKept(t, kind, previous[kind], current[kind], sampleNames...)
	}
}

var (
	commandSectionPattern = regexp.MustCompile(`(?s)\nCOMMANDS:\n(.*?)(?:\n\n|$)`)
	// The first column of a line lists a command or flag with its aliases.
	firstColumnPattern = regexp.MustCompile(`(?m)^ +(\S.*?)(?:  |$)`)
	flagPattern        = regexp.MustCompile(`(?:^|, )(--?[a-z][\w-]*)`)
	variablePattern    = regexp.MustCompile(`\$[A-Z_]+`)
)

// getHelpNames returns the commands that --help lists, and "COMMAND NAME" for each flag and environment variable.
func getHelpNames(t *testing.T, binary string) nameSet {
	t.Helper()
	names := nameSet{}
	addFlags := func(command ...string) (help string) {
		output, err := exec.Command(binary, append(command, "--help")...).Output()
		if err != nil {
			t.Fatalf("%s %q --help: %v", binary, command, err)
		}
		help = string(output)
		prefix := strings.Join(append(command, ""), " ")
		for _, column := range firstColumnPattern.FindAllStringSubmatch(help, -1) {
			for _, flag := range flagPattern.FindAllStringSubmatch(column[1], -1) {
				names[prefix+flag[1]] = true
			}
		}
		for _, variable := range variablePattern.FindAllString(help, -1) {
			names[prefix+variable] = true
		}
		return help
	}
	section := commandSectionPattern.FindStringSubmatch(addFlags())
	if section == nil {
		t.Fatalf("%s --help has no COMMANDS section", binary)
	}
	for _, column := range firstColumnPattern.FindAllStringSubmatch(section[1], -1) {
		aliases := strings.Split(column[1], ", ")
		for _, alias := range aliases {
			names[alias] = true
		}
		if aliases[0] != "help" { // The help command has no --help flag.
			addFlags(aliases[0])
		}
	}
	return names
}

func TestCommandsAndFlagsOfPreviousReleaseAreKept(t *testing.T) {
	t.Parallel()
	previousBinary, err := testnode.GetReleasedBinary(previousRelease)
	if err != nil {
		t.Fatal(err)
	}
	currentBinary, err := testnode.BuildRestartd()
	if err != nil {
		t.Fatal(err)
	}
	assertNamesKept(t, "--help", getHelpNames(t, previousBinary), getHelpNames(t, currentBinary),
		"run", "ls", "--address", "-n", "run --give-up-after", "run $RESTARTD_MAX_DELAY", "ps -q", "stop --time")
}
