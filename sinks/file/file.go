// Package file appends actions to a file or to standard output, one a line.
package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ecad/internal/config"
	"ecad/sinks"
)

const batchBytes = 1 << 20

// pathLocks holds a lock for each path, so that sinks which share a file never mix their lines.
var pathLocks sync.Map

type sink struct {
	path string
	lock chan struct{} // held while the fields below are in use

	out output
}

// New returns a file sink. The file and its folders are made when the first action comes.
func New(settings config.File) (sinks.Sink, error) {
	if settings.Path == "" {
		return nil, errors.New("path is empty: name a file, or - for standard output")
	}
	s := &sink{path: string(settings.Path)}
	lock, _ := pathLocks.LoadOrStore(filepath.Clean(s.path), make(chan struct{}, 1))
	s.lock = lock.(chan struct{})
	s.out.path = s.path
	if settings.Path == config.StandardOutput {
		s.out = output{file: os.Stdout}
	}
	return s, nil
}

func (*sink) Limits() sinks.Limits {
	return sinks.Limits{InFlight: 1, BatchBytes: batchBytes, Patience: time.Hour}
}

func (*sink) Route(*sinks.Action) ([]byte, uint32) { return nil, 0 }

func (s *sink) Send(ctx context.Context, _ sinks.Lane, batch []sinks.Action) (int, error) {
	select {
	case s.lock <- struct{}{}:
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	lines := linesOf(batch)
	// A write to a pipe that nobody reads cannot be interrupted, so another goroutine makes it.
	done := make(chan error, 1)
	go func() {
		err := s.out.append(lines)
		<-s.lock
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return 0, &sinks.Failure{Fault: sinks.BadSink, Err: withRemedy(err)}
		}
		return len(batch), nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// linesOf returns the pieces to write. A huge action comes alone, and is not copied.
func linesOf(batch []sinks.Action) [][]byte {
	if len(batch) == 1 && len(batch[0].Body) > batchBytes {
		return [][]byte{batch[0].Body, {'\n'}}
	}
	size := len(batch)
	for i := range batch {
		size += len(batch[i].Body)
	}
	text := make([]byte, 0, size)
	for i := range batch {
		text = append(append(text, batch[i].Body...), '\n')
	}
	return [][]byte{text}
}

// Probe checks that the file, or else the nearest folder above it that exists, may be written.
func (s *sink) Probe(context.Context) error {
	if s.path == string(config.StandardOutput) {
		return nil
	}
	path := s.path
	info, err := os.Stat(path)
	for errors.Is(err, fs.ErrNotExist) && filepath.Dir(path) != path {
		path = filepath.Dir(path)
		info, err = os.Stat(path)
	}
	if err != nil {
		return withRemedy(err)
	}
	if path == s.path && info.IsDir() {
		return withRemedy(&fs.PathError{Op: "open", Path: path, Err: syscall.EISDIR})
	}
	need := uint32(unix.W_OK)
	if info.Mode().IsRegular() {
		need |= unix.R_OK
	}
	if err := unix.Access(path, need); err != nil {
		return withRemedy(&fs.PathError{Op: "open", Path: path, Err: err})
	}
	return nil
}

func (s *sink) Close() error {
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
		return s.out.close()
	case <-time.After(time.Second):
		return nil // an abandoned write still has the file, whose finalizer will close it
	}
}

func withRemedy(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return fmt.Errorf("%w: free some space or rotate the file", err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w: let ecad's user read and write it, or change path", err)
	case errors.Is(err, syscall.EISDIR), errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%w: path must name a file in a folder", err)
	}
	return err
}
