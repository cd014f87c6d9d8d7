package control_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/restartd/restartd/internal/control"
)

func acquireLock(t *testing.T, socket string) *control.Lock {
	t.Helper()
	lock, err := control.AcquireLock(socket, control.DaemonInfo{Namespace: "edge", StaleStopAfter: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(lock.Close)
	return lock
}

func TestLockIsExclusiveAcrossSocketSymlinks(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "containerd.sock")
	link := filepath.Join(t.TempDir(), "link.sock")
	if err := os.Symlink(socket, link); err != nil {
		t.Fatal(err)
	}
	first := acquireLock(t, socket)
	if _, err := control.AcquireLock(link, control.DaemonInfo{}); !errors.Is(err, control.ErrHeld) {
		t.Errorf("second daemon: %v, expected ErrHeld", err)
	}
	if holder, err := control.GetLockHolder(link); err != nil || holder == nil || holder.Namespace != "edge" || holder.StaleStopAfter != time.Hour {
		t.Errorf("holder = %v, %v; expected the first daemon", holder, err)
	}
	first.Close()
	if holder, err := control.GetLockHolder(socket); err != nil || holder != nil {
		t.Errorf("holder after Close = %v, %v; expected nil", holder, err)
	}
	if next := acquireLock(t, socket); next.BootToken != first.BootToken || next.BootToken == "" {
		t.Errorf("boot tokens = %q and %q, expected equal and non-empty", first.BootToken, next.BootToken)
	}
}

func TestGetLockHolderDoesNotBlockAcquireLock(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "containerd.sock")
	queriesDone := make(chan struct{})
	go func() {
		defer close(queriesDone)
		for range 3000 {
			_, _ = control.GetLockHolder(socket)
		}
	}()
	defer func() { <-queriesDone }()
	for range 300 {
		acquireLock(t, socket).Close()
	}
}

func TestRenewRestoresDeletedLockFile(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "containerd.sock")
	lock := acquireLock(t, socket)
	if err := os.Remove(control.GetLockPath(socket)); err != nil {
		t.Fatal(err)
	}
	if err := lock.Renew(); err != nil {
		t.Fatal(err)
	}
	if holder, err := control.GetLockHolder(socket); err != nil || holder == nil {
		t.Errorf("holder = %v, %v; expected the daemon", holder, err)
	}
}

func TestLockIsHeldAfterLockFileIsDeleted(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "containerd.sock")
	acquireLock(t, socket)
	if err := os.Remove(control.GetLockPath(socket)); err != nil {
		t.Fatal(err)
	}
	if _, err := control.AcquireLock(socket, control.DaemonInfo{}); !errors.Is(err, control.ErrHeld) || errors.Is(err, control.ErrStandby) {
		t.Errorf("second daemon: %v, expected ErrHeld but not ErrStandby", err)
	}
	if holder, err := control.GetLockHolder(socket); err != nil || holder == nil {
		t.Errorf("holder = %v, %v; expected the daemon", holder, err)
	}
}

func TestLockDistinguishesStandbyFromDaemon(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "containerd.sock")
	standby, err := control.AcquireLock(socket, control.DaemonInfo{IsStandby: true})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := control.AcquireLock(socket, control.DaemonInfo{}); !errors.Is(err, control.ErrStandby) {
		t.Errorf("daemon while the standby holds the lock: %v, expected ErrStandby", err)
	}
	if holder, err := control.GetLockHolder(socket); err != nil || holder == nil || !holder.IsStandby {
		t.Errorf("holder = %v, %v; expected the standby", holder, err)
	}
	standby.Close()
	acquireLock(t, socket)
	if holder, err := control.GetLockHolder(socket); err != nil || holder == nil || holder.IsStandby {
		t.Errorf("holder = %v, %v; expected the daemon", holder, err)
	}
}
