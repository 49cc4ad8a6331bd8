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

// destinations holds one for each path.
var destinations sync.Map

// destination is shared by a process's sinks of one path, such as those of several shards. So they never mix their
// lines, and each mends the line that another's failed write has left.
type destination struct {
	lock    chan struct{} // held while the fields below, or a sink's hasWritten, are in use
	out     output
	writers int // the sinks that have written, and are not closed
}

type sink struct {
	*destination
	path       string
	hasWritten bool
}

// New returns a file sink. The file and its folders are made when the first action comes.
func New(settings config.File) (sinks.Sink, error) {
	if settings.Path == "" {
		return nil, errors.New("path is empty: name a file, or - for standard output")
	}
	s := &sink{path: string(settings.Path)}
	var out output
	if settings.Path != config.StandardOutput {
		out.path = filepath.Clean(s.path)
	}
	shared, _ := destinations.LoadOrStore(out.path, &destination{lock: make(chan struct{}, 1), out: out})
	s.destination = shared.(*destination)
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
	if !s.hasWritten {
		s.hasWritten = true
		s.writers++
		s.out.recheckTail()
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
		if s.hasWritten {
			s.hasWritten = false
			s.writers--
		}
		if s.writers > 0 { // a pipe's reader would take a close for the end
			return nil
		}
		return s.out.close()
	case <-time.After(time.Second):
		return nil // an abandoned write still has the file, which stays open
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
