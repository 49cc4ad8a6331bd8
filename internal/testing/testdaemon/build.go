// Package testdaemon drives the built ecad binary from outside, as a user does, for the tests, the demo and the benchmarks.
package testdaemon

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// Binary returns $ECAD, or else builds ./cmd/ecad, once a process.
var Binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("ECAD"); path != "" {
		return filepath.Abs(path)
	}
	return Build("./cmd/ecad")
})

// Root returns the folder of go.mod, which must hold the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			err = errors.New("there is no go.mod here or above: run this inside ecad's source, or set ECAD to a built binary")
		}
	}
	return "", err
}

// Build builds a program of this module. Its path is the same each time, so that an unchanged one is not linked again.
func Build(program string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "ecad-test", fmt.Sprintf("%.8x", sha256.Sum256([]byte(root))))
	if err := errors.Join(os.MkdirAll(dir, 0o700), noteSources(root)); err != nil {
		return "", err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path := filepath.Join(dir, filepath.Base(program))
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, program)
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", program, err, output)
	}
	return path, nil
}

// noteSources lists the source folders. go test then knows that a cached result depends on them.
func noteSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return nil // a folder that we may not read holds no source
	})
}
