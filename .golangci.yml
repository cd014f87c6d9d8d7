version: "2"

run:
  build-tags: [e2e, deploy, long, vm]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - wastedassign
  settings:
    # The direction of imports in docs/architecture.md.
    depguard:
      rules:
        restart:
          files: ["**/restart/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
        pure:
          files: ["**/internal/model/*.go", "**/internal/lifecycle/*.go", "**/internal/depgraph/*.go", "**/store/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/containerd/errdefs$
            - github.com/moby/sys/signal
            - github.com/xrash/smetrics
            - github.com/restartd/restartd/restart$
            - github.com/restartd/restartd/store$
            - github.com/restartd/restartd/internal/model$
            - github.com/restartd/restartd/internal/text$
            - github.com/restartd/restartd/internal/errortext$
        no-io:
          files: ["**/restart/*.go", "**/internal/model/*.go", "**/internal/lifecycle/*.go", "**/internal/depgraph/*.go", "**/store/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: os, desc: this package performs no I/O}
            - {pkg: net, desc: this package performs no I/O}
        containerd:
          files: ["**/internal/containerd/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/containerd
            - github.com/opencontainers
            - github.com/cenkalti/backoff
            - google.golang.org
            - github.com/restartd/restartd/store$
            - github.com/restartd/restartd/internal/model$
            - github.com/restartd/restartd/internal/clock$
            - github.com/restartd/restartd/internal/errortext$
        hosthelper:
          files: ["**/internal/hosthelper/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/opencontainers/runtime-spec
        host:
          files: ["**/internal/nerdctl/*.go", "**/internal/network/*.go", "**/internal/health/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/restartd/restartd/internal/lifecycle, desc: host access makes no decision}
            - {pkg: github.com/restartd/restartd/internal/task, desc: host access makes no decision}
            - {pkg: github.com/restartd/restartd/internal/observe, desc: host access makes no decision}
        notify:
          files: ["**/internal/notify/*.go", "**/internal/metrics/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/restartd/restartd/internal/observe, desc: use the watcher's events and diagnoses}
            - {pkg: github.com/restartd/restartd/internal/task, desc: use the watcher's events and diagnoses}
        libraries:
          files: ["**/internal/nerdctl/*.go", "**/internal/network/*.go", "**/internal/health/*.go", "**/internal/task/*.go", "**/internal/observe/*.go", "**/internal/control/*.go", "**/internal/notify/*.go", "**/internal/metrics/*.go", "**/internal/standby/*.go", "**/internal/compose/*.go", "**/watcher/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/restartd/restartd/internal/status, desc: status is the read model of the commands}
        below-watcher:
          files: ["**/internal/nerdctl/*.go", "**/internal/network/*.go", "**/internal/health/*.go", "**/internal/task/*.go", "**/internal/observe/*.go", "**/internal/control/*.go", "**/internal/notify/*.go", "**/internal/metrics/*.go", "**/internal/standby/*.go", "**/internal/compose/*.go", "**/internal/status/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/restartd/restartd/watcher, desc: only the daemon runs the watcher}
        below-daemon:
          files: ["**/internal/nerdctl/*.go", "**/internal/network/*.go", "**/internal/health/*.go", "**/internal/task/*.go", "**/internal/observe/*.go", "**/internal/control/*.go", "**/internal/notify/*.go", "**/internal/metrics/*.go", "**/internal/standby/*.go", "**/internal/compose/*.go", "**/watcher/*.go", "**/internal/status/*.go", "**/internal/release/*.go", "**/internal/shutdown/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/restartd/restartd/internal/daemon, desc: these are the top of the import graph}
            - {pkg: github.com/restartd/restartd/internal/cli, desc: these are the top of the import graph}
  exclusions:
    # Unchecked errors of Close and of printing.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
