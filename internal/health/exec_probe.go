package health

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/containerd/errdefs"

	"github.com/restartd/restartd/internal/containerd"
	"github.com/restartd/restartd/internal/errortext"
	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/internal/nerdctl"
	"github.com/restartd/restartd/store"
)

const (
	// The exec IDs are constant, so that the next probe finds the process that a killed daemon left.
	probeExecID = "restartd-probe"
	killExecID  = "restartd-sweep"
	// probeMarkerPrefix is in the environment of a probe and of its child processes.
	probeMarkerPrefix = "RESTARTD_PROBE="
	// cleanupTimeout prevents a frozen container from blocking the daemon's shutdown.
	cleanupTimeout = 5 * time.Second
	// execPIDCount and execMemoryBytes are what runc needs in a container's cgroup to start a process there.
	execPIDCount    = 10
	execMemoryBytes = 8 << 20
)

// killProbeScript kills a hung probe and its children, which containerd's Kill does not reach. For 1 s it kills
// only processes with no child, so that parents reap their children. It exits with 1 if pid 1 still has zombies.
// It uses only shell builtins. $0 is the marker. Times are in hundredths of a second.
const killProbeScript = `deadline=
while true; do
  read -r uptime idle < /proc/uptime
  now=$((${uptime%.*} * 100 + 1${uptime#*.} - 100))
  deadline=${deadline:-$((now + 100))}
  marked= parents= zombies=0
  for p in /proc/[0-9]*; do
    read -r stat < "$p/stat" || continue
    set -- ${stat##*) }
    parents="$parents $2 "
    [ "$1 $2" = "Z 1" ] && zombies=1
    while read -r env || [ -n "$env" ]; do
      case $env in *"$0"*) marked="$marked ${p#/proc/}";; esac; env=
    done < "$p/environ"
  done
  [ -n "$marked" ] || break
  [ $now -lt $deadline ] || { kill -9 $marked; break; }
  for pid in $marked; do
    case $parents in *" $pid "*) ;; *) kill -9 "$pid";; esac
  done
done
exit $zombies`

// ErrCannotProbe marks a health check that could not be executed in a running container, because its
// program is missing or the host is faulty. It implies nothing about the container's health.
var ErrCannotProbe = errors.New("the health check cannot be run")

// Executor executes health checks.
type Executor interface {
	// Probe executes check once. failure is empty if it passed. After an error the result is unknown.
	Probe(ctx context.Context, key model.ContainerKey, check model.HealthCheck) (failure string, _ error)
}

// TaskExecutor executes a health check as a process in the container's task.
type TaskExecutor struct{ Client *containerd.Client }

// Probe implements Executor.
func (e TaskExecutor) Probe(ctx context.Context, key model.ContainerKey, check model.HealthCheck) (string, error) {
	execer, err := e.Client.NewExecer(ctx, key)
	if errors.Is(err, containerd.ErrNoProcess) {
		return "", fmt.Errorf("%w: %w", ErrCannotProbe, err)
	}
	if err != nil {
		return "", err
	}
	output := captureOutput(key)
	probe := execProbe{client: e.Client, execer: execer, key: key, check: check, execID: probeExecID, outputPath: output.path}
	exitCode, runErr := probe.runCheck(ctx)
	failure, err := probe.classifyResult(ctx, exitCode, runErr)
	probe.deleteProcess(ctx, probe.execID)
	outputText := output.finish()
	if failure == "" && !errors.Is(err, ErrCannotProbe) {
		return "", err
	}
	// A pause, an exit or a stuck shim also makes a check fail.
	if task, err := e.Client.GetTask(ctx, key); err != nil || task.Status != model.TaskRunning {
		return "", errors.Join(errors.New("the container is not running"), err)
	}
	if failure != "" && outputText != "" {
		failure += ": " + outputText
	}
	return failure, err
}

// execProbe is one execution of a health check.
type execProbe struct {
	client     *containerd.Client
	execer     *containerd.Execer
	key        model.ContainerKey
	check      model.HealthCheck
	execID     string
	outputPath string
}

// runCheck retries if the remains of an earlier probe block the exec ID.
func (p *execProbe) runCheck(ctx context.Context) (exitCode uint32, err error) {
	request := containerd.ExecRequest{ID: p.execID, Args: p.check.Args, ExtraEnv: []string{p.getMarker()}, OutputPath: p.outputPath}
	exitCode, err = p.runProcess(ctx, request, p.check.Timeout)
	if errdefs.IsAlreadyExists(err) {
		p.killProbeProcesses(ctx)
		p.deleteProcess(ctx, p.execID)
		exitCode, err = p.runProcess(ctx, request, p.check.Timeout)
	}
	if errors.Is(err, ErrCannotProbe) && errortext.IsStaleExecPIDFile(err.Error(), p.execID) {
		p.deleteProcess(ctx, p.execID)
		p.execID += "-" + rand.Text()
		request.ID = p.execID
		return p.runProcess(ctx, request, p.check.Timeout)
	}
	return exitCode, err
}

// classifyResult converts the result of runCheck to that of Probe, and kills a check that is still running.
func (p *execProbe) classifyResult(ctx context.Context, exitCode uint32, err error) (failure string, _ error) {
	switch {
	case errors.Is(err, containerd.ErrExecTimeout):
		failure = fmt.Sprintf("the check took more than %s", p.check.Timeout)
		hasZombies := p.killProbeProcesses(ctx)
		if hasZombies {
			failure += ", and the container reaps no zombies (run it with --init)"
		}
		return failure, nil
	case ctx.Err() != nil:
		p.killProbeProcesses(ctx)
	case exitCode != 0:
		return fmt.Sprintf("the check exited with code %d", exitCode), err
	case errors.Is(err, ErrCannotProbe) && !errortext.IsMissingProgramOrFullDisk(err.Error()):
		if limit := p.findReachedLimit(ctx); limit != "" {
			return fmt.Sprintf("the check could not start within the container's %s limit", limit), nil
		}
	}
	return "", err
}

// findReachedLimit names the container's limit that prevents another process, or returns "" if none is known.
func (p *execProbe) findReachedLimit(ctx context.Context) string {
	pids, memory := p.client.GetResourceUsage(ctx, p.key)
	switch {
	case pids.WouldExceedLimit(execPIDCount):
		return "pids"
	case memory.WouldExceedLimit(execMemoryBytes):
		return "memory"
	}
	return ""
}

// getMarker ends in a slash, so that it is not a prefix of another container's marker.
func (p *execProbe) getMarker() string {
	return probeMarkerPrefix + p.key.Namespace + "/" + p.key.ID + "/"
}

func (p *execProbe) runProcess(ctx context.Context, request containerd.ExecRequest, timeout time.Duration) (uint32, error) {
	if err := p.execer.Create(ctx, request); err != nil {
		return 0, err
	}
	err := p.execer.Start(ctx, request.ID)
	if errdefs.IsUnknown(err) {
		return 0, fmt.Errorf("%w: %w", ErrCannotProbe, cmp.Or(nerdctl.CheckRuncSpace(), err))
	}
	if err != nil {
		return 0, err
	}
	return p.execer.Wait(ctx, request.ID, timeout)
}

func (p *execProbe) deleteProcess(ctx context.Context, execID string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	p.execer.Delete(ctx, execID)
}

// killProbeProcesses does nothing in an image without a shell, where a check rarely has child processes.
func (p *execProbe) killProbeProcesses(ctx context.Context) (hasZombies bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	p.deleteProcess(ctx, killExecID)
	defer p.deleteProcess(ctx, killExecID)
	args := []string{store.Shell, "-c", killProbeScript, p.getMarker()}
	exitCode, err := p.runProcess(ctx, containerd.ExecRequest{ID: killExecID, Args: args, OutputPath: os.DevNull}, cleanupTimeout)
	return err == nil && exitCode == 1
}
