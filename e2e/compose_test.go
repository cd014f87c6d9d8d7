//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/restartd/restartd/internal/testnode"
)

// importPrograms makes an image of programs, given as PATH-IN-IMAGE=PATH, and the libraries that they need.
func (h *host) importPrograms(name, cmd string, programs ...string) {
	h.Helper()
	h.runShell(`name=$1 architecture=$2 cmd=$3; shift 3
		cd "$(mktemp -d -p /var/tmp)"
		mkdir -p root/{etc,run,tmp,var/lib/nginx,var/log/nginx}
		echo nobody:x:65534:65534::/: >root/etc/passwd; echo nogroup:x:65534: >root/etc/group
		for program; do
			install -D "${program#*=}" "root${program%%=*}"
			ldd "${program#*=}" 2>/dev/null | grep -o '/[^ ]*' | xargs -r cp -L --parents -t root
		done
		tar -cf layer.tar -C root .
		printf '{"architecture":"%s","os":"linux","rootfs":{"type":"layers","diff_ids":["sha256:%.64s"]},"config":{"Env":["PATH=/bin"],"Cmd":%s}}' \
			"$architecture" "$(sha256sum layer.tar)" "$cmd" >config.json
		printf '[{"Config":"config.json","RepoTags":["docker.io/library/%s:latest"],"Layers":["layer.tar"]}]' "$name" >manifest.json
		tar -c layer.tar config.json manifest.json | ctr images import -`, append([]string{name, runtime.GOARCH, cmd}, programs...)...)
}

func (h *host) importShop(example string) {
	h.Helper()
	redis, err := testnode.GetToolDirectory("redis-tools-debian")
	h.requireNoError(err)
	nginx, err := testnode.GetToolDirectory("nginx-debian")
	h.requireNoError(err)
	program := filepath.Join(h.TempDir(), "app")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", program, filepath.Join(example, "app"))
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		h.Fatalf("%v: %s", err, out)
	}
	// Redis is a multi-call binary that selects its mode by argv[0].
	h.importPrograms("redis", `["redis-server"]`, "/bin/redis-server="+redis+"/redis-check-rdb", "/bin/redis-cli="+redis+"/redis-cli",
		"/bin/sh=/bin/busybox", "/bin/sleep=/bin/busybox")
	h.importPrograms("nginx", `["nginx","-g","daemon off;"]`, "/bin/nginx="+nginx+"/nginx")
	h.importPrograms("shop-app", `["/app"]`, "/app="+program)
}

// slowDatabase is a user's override file. It delays the database, so that a start out of order fails.
const slowDatabase = `services:
  db:
    entrypoint: [sh, -c, 'sleep 4; exec "$$@"', sh]
  app:
    labels: [restartd/after=db:healthy, restartd/max-delay=5s]`

func TestComposeProjectBootsInDependencyOrder(t *testing.T) {
	h := startNode(t)
	example := filepath.Join(testnode.GetCheckoutPath(), "docs/examples/shop")
	h.importShop(example)
	notes := h.runShell(`cp -r "$1" /opt/shop; cd /opt/shop; echo "$2" >compose.override.yaml
		restartd compose 2>&1 >compose.restartd.yaml
		nerdctl compose -f compose.yaml -f compose.override.yaml -f compose.restartd.yaml up -d --pull never`, example, slowDatabase)
	h.assertContains(notes, "-f /opt/shop/compose.yaml -f /opt/shop/compose.override.yaml -f OVERRIDE", "migrate: nerdctl compose up starts this job before")

	visits := 0
	// requestPage waits for a successful response, and returns the number of error responses before it.
	requestPage := func() (failures int) {
		t.Helper()
		visits++
		h.waitUntil("the shop's page", func() (any, bool) {
			status, body := h.httpGet("http://127.0.0.1:8080/")
			if status > http.StatusOK {
				failures++
			} else if status == http.StatusOK && body != fmt.Sprintln("visit", visits) {
				t.Fatalf("got %q at visit %d", body, visits)
			}
			return body, status == http.StatusOK
		})
		return failures
	}
	requestPage()

	h.runCommand("sync")
	readAppLog := func() string { return h.runShell(`nerdctl logs shop-app-1 2>&1`) }
	before := readAppLog()
	h.reboot(h.node.PowerCut)
	if failures := requestPage(); failures > 0 {
		t.Errorf("the proxy was up too early, and served %d errors", failures)
	}
	output := strings.TrimPrefix(readAppLog(), before+"\n")
	if strings.Contains(output, "\n") || !strings.HasSuffix(output, "serving") {
		t.Errorf("the app did not start on the first attempt:\n%s", output)
	}
	if runs := h.runCommand("nerdctl", "exec", "shop-db-1", "redis-cli", "get", "schema"); runs != "1" {
		t.Errorf("the migration ran %s times", runs)
	}

	// Only deploy.restart_policy restarts the database.
	h.runCommand("pkill", "-KILL", "redis-server")
	requestPage()
	h.waitForCommandSuccess("restartd", "ps", "--check")
	if report := h.runCommand("restartd", "doctor"); strings.Contains(report, "no restart policy") {
		t.Errorf("doctor reports a missing policy:\n%s", report)
	}
}

const (
	siteFile = `x-service: &service {image: "` + testnode.Image + `", command: [sleep, 1h], network_mode: none, stop_signal: KILL}
services:
  broker:
    <<: *service
    deploy: {restart_policy: {condition: on-failure, max_attempts: "${TRIES}"}}
  web:
    <<: *service
    restart: always
    depends_on: [broker]
    labels: {Restartd/After: vpn}
  debug: {<<: *service, profiles: [debug], restart: always, depends_on: [web]}`

	siteScriptPrefix = `cd /opt/site; exec 2>&1; `
)

func TestComposeKeysIgnoredByNerdctlAreReportedAndTranslated(t *testing.T) {
	h := startNode(t)
	h.runShell(`mkdir /opt/site; cd /opt/site; echo "$1" >compose.yaml; echo TRIES=3 >.env; nerdctl compose up -d`, siteFile)
	const finding = "service broker of project site has no restart policy"
	h.assertContains(h.runShell(siteScriptPrefix+`restartd doctor || true`), finding) // doctor fails because the dependency vpn does not exist.
	h.assertContains(h.runShell(siteScriptPrefix+`restartd run --dry-run`), finding)
	h.assertContains(h.runShell(siteScriptPrefix+`restartd set site-web-1 max-delay=5m policy=unless-stopped`),
		"lost when nerdctl compose next re-creates", "service web:", `restart: "unless-stopped"`, `labels: restartd/max-delay: "5m"`)

	// Generate an override that replaces the user's, and one with no key to translate.
	h.runShell(`cd /opt/site; echo 'services: {extra: {image: x, restart: always, depends_on: [web]}}' >compose.override.yaml
		restartd compose -f compose.yaml >out.yaml; nerdctl compose -f compose.yaml -f out.yaml --profile debug up -d
		echo 'services: {plain: {image: x}}' >plain.yaml; restartd compose -f plain.yaml >out.yaml; nerdctl compose -f plain.yaml -f out.yaml config`)
	h.assertContains(h.runCommand("nerdctl", "inspect", "site-debug-1"), `"restartd/after": "web:started"`)

	// The default override file needs no -f, and can be regenerated over itself.
	h.runShell(`cd /opt/site; for twice in 1 2; do restartd compose >compose.override.yaml; done; nerdctl compose up -d --force-recreate`)
	h.assertContains(h.runCommand("ctr", "containers", "info", h.runCommand("nerdctl", "inspect", "-f", "{{.ID}}", "site-broker-1")), `"`+policyLabel+`": "on-failure:3"`)
	h.assertContains(h.runCommand("nerdctl", "inspect", "site-web-1"), `"Restartd/After": "vpn,broker:started"`)
	if report := h.runShell(siteScriptPrefix + `restartd doctor || true`); strings.Contains(report, finding) {
		t.Errorf("doctor still reports the finding:\n%s", report)
	}
}

func TestComposeResolvesSameFilesAsNerdctl(t *testing.T) {
	h := startNodeWithoutDaemon(t, testnode.Options{})
	h.runShell(`mkdir -p /opt/site/sub; cd /opt/site
		service() { echo "services: {$1: {image: x, deploy: {restart_policy: {delay: \"\${WAIT:-1s}\"}}}}"; }
		service base >compose.yaml; service override >compose.override.yml; service other >other.yaml; service inner >sub/inner.yaml
		printf 'WAIT=2s\nCOMPOSE_FILE=other.yaml\n' >.env; echo WAIT=3s >more.env`)
	for _, commandLine := range []string{
		"COMPOSE", "cd sub; COMPOSE", "WAIT=4s COMPOSE", "COMPOSE -f other.yaml -f compose.yaml", "COMPOSE --file sub/inner.yaml",
		"COMPOSE_FILE=other.yaml:sub/inner.yaml COMPOSE", "COMPOSE --env-file more.env", "COMPOSE -f sub/inner.yaml --env-file more.env",
		"cd /; COMPOSE --project-directory /opt/site -p other", "COMPOSE_DISABLE_ENV_FILE=1 COMPOSE", "COMPOSE -f - <other.yaml",
	} {
		// Each prints the services and their delays.
		read := func(command string) string {
			return h.runShell(`cd /opt/site; ` + strings.Replace(commandLine+" ", "COMPOSE ", command+" compose ", 1) + map[string]string{"nerdctl": "config"}[command] +
				` | tr -d '" ' | sed s,restartd/,, | grep -E '^(base|override|other|inner|delay):'`)
		}
		if actual, expected := read("restartd"), read("nerdctl"); actual != expected {
			t.Errorf("%s: restartd read %q, and nerdctl %q", commandLine, actual, expected)
		}
	}
}
