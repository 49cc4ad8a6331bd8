// Package control lets a command reach ecad's state: through a running daemon's socket, or else by opening data_dir.
package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"

	"ecad/internal/store"
)

// maxSocketPath is the least of what Linux and macOS allow.
const maxSocketPath = 100

// withSocketPath names the socket in a data_dir of any depth.
func withSocketPath(dir string, use func(path string) error) error {
	path := filepath.Join(dir, store.SocketFile)
	if len(path) <= maxSocketPath {
		return use(path)
	}
	if runtime.GOOS != "linux" {
		return fmt.Errorf("the path %s is too long for a socket; choose a shorter data_dir", path)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), store.SocketFile))
}

// listen needs the data_dir's lock, which makes any socket found there a dead process's.
func listen(dir string) (listener net.Listener, err error) {
	err = withSocketPath(dir, func(path string) error {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		unix, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err != nil {
			return err
		}
		unix.SetUnlinkOnClose(false) // the path may name another folder by then
		listener = unix
		return os.Chmod(path, 0o600)
	})
	if err != nil {
		return nil, fmt.Errorf("data_dir %s cannot hold the socket for commands: %w", dir, err)
	}
	return listener, nil
}

func dial(ctx context.Context, dir string) (connection net.Conn, err error) {
	err = withSocketPath(dir, func(path string) (err error) {
		connection, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return connection, err
}

// Running reports whether a daemon answers in a data_dir.
func Running(ctx context.Context, dir string) bool {
	connection, err := dial(ctx, dir)
	if err == nil {
		connection.Close()
	}
	return err == nil
}
