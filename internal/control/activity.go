package control

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/restartd/restartd/internal/model"
	"github.com/restartd/restartd/store"
)

// Activity is the daemon's in-memory state for one container. Its JSON keys are shared with other versions of restartd.
type Activity struct {
	model.ContainerKey
	// Starting is the elapsed time of the start call in progress, or 0 if there is none.
	Starting time.Duration `json:",omitzero"`
	// Queued is true while the start waits for the concurrency limit.
	Queued bool `json:",omitzero"`
	// Unsaved holds the labels that could not be written, and SaveError is the write error.
	Unsaved   store.Patch `json:",omitzero"`
	SaveError string      `json:",omitzero"`
}

const activityTimeout = 5 * time.Second

func getActivitySocketPath(socket string) string {
	return filepath.Join(filepath.Dir(GetLockPath(socket)), "restartd.sock")
}

// IsActivityServed reports whether the activity socket exists in the directory of socket.
func IsActivityServed(socket string) bool {
	_, err := os.Stat(getActivitySocketPath(socket))
	return err == nil
}

// ServeActivity creates the activity socket in the directory of socket, replacing any existing one.
// Until ctx is canceled, a goroutine sends the result of listActivity to each client.
func ServeActivity(ctx context.Context, socket string, listActivity func() []Activity) error {
	path := getActivitySocketPath(socket)
	_ = os.Remove(path) // The file may not exist.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false) // By then the path may belong to the next daemon.
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go acceptConnections(listener, listActivity)
	return os.Chmod(path, 0o600)
}

// acceptConnections writes the result of listActivity to each connection until listener is closed.
func acceptConnections(listener net.Listener, listActivity func() []Activity) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(time.Second) // The process may be out of file descriptors.
			continue
		}
		_ = conn.SetDeadline(time.Now().Add(activityTimeout))
		_ = json.NewEncoder(conn).Encode(listActivity()) // The client reports a missing response.
		_ = conn.Close()
	}
}

// QueryActivity requests the activity from the daemon that supervises socket. Idle containers are omitted.
func QueryActivity(socket string) (map[model.ContainerKey]Activity, error) {
	conn, err := net.DialTimeout("unix", getActivitySocketPath(socket), activityTimeout)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	deadlineErr := conn.SetDeadline(time.Now().Add(activityTimeout))
	var activities []Activity
	decodeErr := json.NewDecoder(conn).Decode(&activities)
	byKey := map[model.ContainerKey]Activity{}
	for _, activity := range activities {
		byKey[activity.ContainerKey] = activity
	}
	return byKey, errors.Join(deadlineErr, decodeErr)
}
