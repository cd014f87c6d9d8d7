package compose_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/google/go-cmp/cmp"

	"github.com/restartd/restartd/internal/compose"
	"github.com/restartd/restartd/store"
)

type files map[string]string

// writeProject writes f to a new temporary directory and makes that the working directory.
func (f files) writeProject(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range f {
		requireNoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		requireNoError(t, os.WriteFile(name, []byte(content), 0o644))
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// buildComposeFile returns a compose file built from lines such as "web: restart: always, init: true".
func buildComposeFile(lines ...string) string {
	file := "services:\n"
	for _, line := range lines {
		name, keys, _ := strings.Cut(line, ": ")
		file += fmt.Sprintf("  %s: {image: x, %s}\n", name, keys)
	}
	return file
}

// applyOverride generates the override for flags and merges it with the project. It returns
// the restart key and labels of the service app, and the notes about that service.
func applyOverride(t *testing.T, flags compose.Options) (result, notes string) {
	t.Helper()
	override, err := compose.BuildOverride(t.Context(), flags)
	requireNoError(t, err)
	requireNoError(t, os.WriteFile("out.yaml", []byte(override.FormatYAML()), 0o644))
	options, err := cli.NewProjectOptions(append(override.Files, "out.yaml"), cli.WithEnvFiles(), cli.WithDotEnv)
	requireNoError(t, err)
	project, err := options.LoadProject(t.Context())
	requireNoError(t, err)
	app := project.AllServices()["app"]
	if app.Deploy != nil && app.Deploy.RestartPolicy != nil {
		t.Error("deploy.restart_policy was not removed, so nerdctl would ignore restart")
	}
	result = app.Restart
	delete(app.Labels, store.ComposeNameKey)
	for _, key := range slices.Sorted(maps.Keys(app.Labels)) {
		result += " " + strings.TrimPrefix(key, "restartd/") + "=" + app.Labels[key]
	}
	return result, strings.Join(slices.DeleteFunc(override.Notes, func(note string) bool { return !strings.HasPrefix(note, "app: ") }), "\n")
}

func TestOutdatedOverrideKeepsNameAndLabelConsistent(t *testing.T) {
	for name, test := range map[string]struct{ keys, expectedName, expectedLabel string }{
		"no container_name": {"restart: always", "", "app:"},
		"container_name":    {"restart: always, container_name: old", "old", "app:old"},
		"variable":          {"restart: always, container_name: \"${COMPOSE_PROJECT_NAME}-db\"", "new", ""},
		"no policy":         {"container_name: old", "new", ""},
	} {
		t.Run(name, func(t *testing.T) {
			files{"compose.yaml": buildComposeFile("app: " + test.keys)}.writeProject(t)
			override, err := compose.BuildOverride(t.Context(), compose.Options{})
			requireNoError(t, err)
			requireNoError(t, os.WriteFile("out.yaml", []byte(override.FormatYAML()), 0o644))
			requireNoError(t, os.WriteFile("compose.yaml", []byte(buildComposeFile("app: container_name: new")), 0o644))
			options, err := cli.NewProjectOptions([]string{"compose.yaml", "out.yaml"})
			requireNoError(t, err)
			project, err := options.LoadProject(t.Context())
			requireNoError(t, err)
			app := project.Services["app"]
			if app.ContainerName != test.expectedName || app.Labels[store.ComposeNameKey] != test.expectedLabel {
				t.Errorf("container_name %q and label %q, expected %q and %q", app.ContainerName, app.Labels[store.ComposeNameKey], test.expectedName, test.expectedLabel)
			}
		})
	}
}

func TestKeyTranslation(t *testing.T) {
	buildDeploy := func(keys string) string { return "deploy: {restart_policy: {" + keys + "}}" }
	otherServices := []string{
		"db: restart: always", "cache: restart: always", "migrate: depends_on: {db: {condition: service_healthy}}",
		"debug: profiles: [debug]", "none: scale: 0", "slow: healthcheck: {test: x, start_period: 5m, interval: 10s}",
		"slower: depends_on: {slow: {condition: service_healthy}}",
	}
	const (
		dependentService = "}\n  last: {image: x, depends_on: {app: {condition: service_completed_successfully}}"
		dbHealthy        = "depends_on: {db: {condition: service_healthy}}"
	)
	for name, test := range map[string]struct{ keys, expected, expectedNote string }{
		"canonical policy":                      {"restart: unless-stopped", "unless-stopped", ""},
		"capitalized policy":                    {"restart: Always", "always", ""},
		"policy no":                             {"restart: no, depends_on: [db]", "no", "no restart policy"},
		"empty restart_policy":                  {buildDeploy(""), "always", ""},
		"condition none":                        {buildDeploy("condition: none, delay: 5s"), "no", "no restart policy"},
		"zero values":                           {buildDeploy("condition: on-failure, max_attempts: 0, delay: 0s"), "on-failure", ""},
		"max_attempts":                          {buildDeploy("condition: on-failure, max_attempts: 3"), "on-failure:3", ""},
		"max_attempts with window":              {buildDeploy("condition: on-failure, max_attempts: 3, window: 120s, delay: 5s"), "on-failure delay=5s factor=1 give-up-after=3 stable-after=2m", ""},
		"max_attempts with condition any":       {buildDeploy("condition: any, max_attempts: 3"), "always give-up-after=3", ""},
		"long delay":                            {buildDeploy("delay: 5m"), "always delay=5m factor=1", ""},
		"delay out of range":                    {buildDeploy("delay: 1ms"), "always", "delay is not translated"},
		"window out of range":                   {buildDeploy("window: 48h"), "always", "window is not translated"},
		"restart conflicts with restart_policy": {buildDeploy("condition: on-failure") + ", restart: always", "on-failure", "takes precedence"},
		"label overrides delay":                 {buildDeploy("delay: 5s") + ", labels: [restartd/delay=9s]", "always delay=9s", "restartd/delay is set"},
		"label overrides factor":                {buildDeploy("delay: 5s") + ", labels: {restartd/factor: 3}", "always delay=5s factor=3", ""},
		"misspelled label":                      {"restart: always, labels: {restartd/dealy: 5s}", "always dealy=5s", "cannot use the label restartd/dealy"},
		"unhealthy with health check":           {"restart: always, labels: {restartd/unhealthy: restart}, healthcheck: {test: x}", "always unhealthy=restart", ""},
		"unhealthy with image health check":     {"restart: always, labels: {restartd/unhealthy: restart}", "always unhealthy=restart", ""},
		"unhealthy with disabled health check":  {"restart: always, labels: {restartd/unhealthy: restart}, healthcheck: {disable: true}", "always unhealthy=restart", "cannot use the label"},
		"unhealthy with test NONE":              {"restart: always, labels: {restartd/unhealthy: restart}, healthcheck: {test: [NONE]}", "always unhealthy=restart", "cannot use the label"},

		"short depends_on":            {"restart: always, depends_on: [db, cache]", "always after=cache:started,db:started", ""},
		"service in disabled profile": {"restart: always, profiles: [extra], " + dbHealthy, "always after=db:healthy", ""},
		"transitive dependency of job": {"restart: always, depends_on: {migrate: {condition: service_completed_successfully}, db: {condition: service_started}}",
			"always after=db:healthy,migrate:completed", ""},
		"implicit dependencies":                   {"restart: always, links: [db:sql], network_mode: service:cache", "always after=cache:started,db:started", ""},
		"dependency with restart true":            {"restart: always, depends_on: {db: {condition: service_started, restart: true}}", "always after=db:started", "restart: true"},
		"optional dependency in disabled profile": {"restart: always, depends_on: {debug: {condition: service_started, required: false}}", "always", "--profile"},
		"dependency with no replicas":             {"restart: always, depends_on: [none]", "always", "no replicas"},
		"slow health check":                       {"restart: always, depends_on: [slower]", "always after=slower:started after-timeout=5m30s", ""},
		"merge with after label":                  {"restart: always, labels: [restartd/after=vpn], " + dbHealthy, "always after=vpn,db:healthy", ""},
		"merge with capitalized after label":      {"restart: always, labels: {Restartd/After: vpn}, " + dbHealthy, "always Restartd/After=vpn,db:healthy", ""},
		"after label overrides condition":         {"restart: always, labels: {restartd/after: 'db:started'}, " + dbHealthy, "always after=db:started", "lists the same dependency"},

		"job without conditions":        {"depends_on: [db]" + dependentService, "", ""},
		"job with condition":            {dbHealthy + dependentService, "on-failure:1 after=db:healthy", "once more"},
		"ignored job":                   {"labels: [restartd/ignore=true], " + dbHealthy + dependentService, " ignore=true", "restartd/ignore is set"},
		"job with policy always":        {"restart: always" + dependentService, "always", "use on-failure"},
		"health check needs quoting":    {"restart: always, healthcheck: {test: [CMD, sh, -c, 'a b']}", "always", "CMD-SHELL"},
		"health check needs no quoting": {"restart: always, healthcheck: {test: [CMD, /app, health]}", "always", ""},
	} {
		t.Run(name, func(t *testing.T) {
			files{"compose.yaml": buildComposeFile(append(otherServices, "app: "+test.keys)...)}.writeProject(t)
			actual, notes := applyOverride(t, compose.Options{})
			if actual != test.expected || !strings.Contains(notes, test.expectedNote) || (notes == "") != (test.expectedNote == "") {
				t.Errorf("%s\n got %q with notes %q\nexpected %q with %q", test.keys, actual, notes, test.expected, test.expectedNote)
			}
		})
	}
}

func TestFilesAreFoundAndMerged(t *testing.T) {
	const deployWithDelay = "deploy: {restart_policy: {delay: 5s}}"
	const translated = "always delay=5s factor=1"
	for name, test := range map[string]struct {
		files    files
		flags    compose.Options
		expected string
	}{
		"legacy file name": {files: files{"docker-compose.yml": "version: '3'\n" + buildComposeFile("app: "+deployWithDelay)}, expected: translated},
		"variable":         {files: files{"compose.yaml": buildComposeFile("app: deploy: {restart_policy: {delay: '${WAIT}'}}"), ".env": "WAIT=5s"}, expected: translated},
		"anchor":           {files: files{"compose.yaml": "x-base: &base {" + deployWithDelay + "}\n" + buildComposeFile("app: <<: *base")}, expected: translated},
		"extends":          {files: files{"compose.yaml": buildComposeFile("app: extends: {file: b.yaml, service: b}"), "b.yaml": buildComposeFile("b: " + deployWithDelay)}, expected: translated},
		"include":          {files: files{"compose.yaml": "include: [sub/b.yaml]", "sub/b.yaml": buildComposeFile("app: " + deployWithDelay)}, expected: translated},
		"user override": {expected: "on-failure delay=5s factor=1", files: files{
			"compose.yaml": buildComposeFile("app: " + deployWithDelay), "compose.override.yaml": buildComposeFile("app: deploy: {restart_policy: {condition: on-failure}}")}},
		"truncated output file": {files: files{"compose.yaml": buildComposeFile("app: " + deployWithDelay), "compose.override.yaml": ""}, expected: translated},
		"named files": {flags: compose.Options{Files: []string{"a,b.yaml"}}, expected: translated, files: files{
			"a,b.yaml": buildComposeFile("app: " + deployWithDelay), "compose.override.yaml": "not read"}},
		"profile": {flags: compose.Options{Profiles: []string{"x"}}, expected: "always after=1:started", files: files{"compose.yaml": buildComposeFile(
			"'1': profiles: [x], restart: always", "app: restart: always, depends_on: {'1': {condition: service_started, required: false}}")}},
	} {
		t.Run(name, func(t *testing.T) {
			test.files.writeProject(t)
			if actual, _ := applyOverride(t, test.flags); actual != test.expected {
				t.Errorf("got %q, expected %q", actual, test.expected)
			}
		})
	}
}

func TestGeneratedOverrideIsSkipped(t *testing.T) {
	files{"compose.yaml": buildComposeFile("app: deploy: {restart_policy: {delay: 5s}}")}.writeProject(t)
	applyOverride(t, compose.Options{})
	requireNoError(t, os.Rename("out.yaml", "compose.override.yaml"))
	requireNoError(t, os.WriteFile("compose.yaml", []byte(buildComposeFile("app: deploy: {restart_policy: {window: 5s}}")), 0o644))
	if actual, _ := applyOverride(t, compose.Options{}); actual != "always stable-after=5s" {
		t.Errorf("got %q, expected %q", actual, "always stable-after=5s")
	}
}

func TestLoadErrorIsSingleLineAndRedacted(t *testing.T) {
	const env = "PW=Hunter2:swordfish\n"
	for name, test := range map[string]struct{ file, env, expectedError string }{
		"empty file":           {"", env, "compose.yaml: empty"},
		"tab indentation":      {"services:\n\tapp: {}", env, "line 2: found a tab"},
		"top-level list":       {"- a list", env, "such as services:"},
		"undefined dependency": {buildComposeFile("app: depends_on: [db]"), env, `undefined service "db"`},
		"dependency cycle":     {buildComposeFile("a: depends_on: [b]", "b: depends_on: [a]"), env, "cycle"},
		"wrong type":           {buildComposeFile("app: extends: {service: b, file: [b.yaml]}"), env, "wrong type"},
		"unset variable":       {buildComposeFile("app: deploy: {restart_policy: {max_attempts: '${TRIES}'}}"), env, "is its variable set"},
		"unknown key":          {buildComposeFile("app: restrat: always"), env, "services.app.restrat is not a key"},
		"invalid restart":      {buildComposeFile("app: restart: sometimes"), env, `restart "sometimes": use no, always`},
		"invalid condition":    {buildComposeFile("app: deploy: {restart_policy: {condition: often}}"), env, "use none, on-failure or any"},
		"required variable":    {buildComposeFile("app: user: '${WHO:?name a user}'"), env, "WHO is missing a value: name a user"},

		"secret in restart":                 {buildComposeFile("app: restart: '$PW'"), env, "${PW}"},
		"long secret in restart":            {buildComposeFile("app: restart: '$PW'"), "PW=" + strings.Repeat("hunter", 20), "restart"},
		"secret in ports":                   {buildComposeFile("app: ports: ['$PW']"), env, "${PW}"},
		"secret inside a word":              {buildComposeFile("app: depends_on: ['x${PW}x']"), "PW=hunter2", "${PW}"},
		"secret in duration":                {buildComposeFile("app: deploy: {restart_policy: {delay: '$PW'}}"), env, "delay"},
		"secret in boolean":                 {buildComposeFile("app: init: '$PW'"), env, "${PW}"},
		"unterminated quote in env file":    {buildComposeFile("app: init: true"), "A=1\nPW=\"hunter2\nB=swordfish", ".env: line"},
		"invalid name in env file":          {buildComposeFile("app: init: true"), "hunter2!swordfish", ".env: line 1"},
		"unterminated variable in env file": {buildComposeFile("app: init: true"), "PW=${hunter2", ".env: "},
	} {
		t.Run(name, func(t *testing.T) {
			files{"compose.yaml": test.file, ".env": test.env}.writeProject(t)
			_, err := compose.BuildOverride(t.Context(), compose.Options{})
			message := fmt.Sprint(err)
			leaksSecret := strings.Contains(strings.ToLower(message), "hunter") || strings.Contains(message, "swordfish")
			if err == nil || leaksSecret || strings.Contains(message, "\n") || !strings.Contains(message, test.expectedError) {
				t.Errorf("%q with %q: got %q, expected %q and no secret", test.file, test.env, message, test.expectedError)
			}
		})
	}
}

func TestFormatYAML(t *testing.T) {
	const header = "# Written by restartd compose. Do not edit it: change your own files, and run that again.\n"
	for name, test := range map[string]struct{ file, expected string }{
		"no overrides": {buildComposeFile("app: init: true"), "services: {}\n"},
		"all keys": {
			buildComposeFile("app: deploy: {restart_policy: {delay: 5s}}", "'1': restart: always, container_name: db"),
			`services:
  "1":
    container_name: "db"
    labels:
      "restartd/compose-name": "1:db"
  "app":
    restart: "always"
    container_name: !reset null
    deploy:
      restart_policy: !reset null
    labels:
      "restartd/compose-name": "app:"
      "restartd/delay": "5s"
      "restartd/factor": "1"
`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			files{"compose.yaml": test.file}.writeProject(t)
			override, err := compose.BuildOverride(t.Context(), compose.Options{})
			requireNoError(t, err)
			if diff := cmp.Diff(header+test.expected, override.FormatYAML()); diff != "" {
				t.Errorf("FormatYAML (-expected +actual):\n%s", diff)
			}
		})
	}
}
