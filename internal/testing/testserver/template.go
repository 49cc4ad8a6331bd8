package testserver

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// template returns a data directory that is made once for each build and variant of a server: copying is far quicker.
// create makes it at a path where nothing is yet.
func template(dialect Dialect, server string, variant any, create func(draft string) error) (string, error) {
	program, err := os.Stat(server)
	if err != nil {
		return "", err
	}
	build := sha256.Sum256(fmt.Append(nil, server, program.Size(), program.ModTime().Unix(), variant))
	path := filepath.Join(ToolsDir(), "templates", fmt.Sprintf("%s-%x", dialect, build[:6]))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	draft := path + ".draft"
	if err := os.RemoveAll(draft); err != nil {
		return "", err
	}
	if err := create(draft); err != nil {
		return "", err
	}
	return path, os.Rename(draft, path)
}
