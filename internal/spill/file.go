// Package spill has collections that move to temporary files when they outgrow a memory limit. It opens no
// file itself.
package spill

import (
	"fmt"
	"io"
	"math"
)

const (
	defaultLimit    = 16 << 20
	writeBufferSize = 256 << 10
)

// Scratch creates temporary files.
type Scratch interface {
	Create() (File, error)
}

// File is a temporary file. Write appends, ReadAt sees all that was written, and Close removes the file.
type File interface {
	io.Writer
	io.ReaderAt
	io.Closer
}

// Limit returns the memory limit to work with: the default for none.
func Limit(configured int) int {
	if configured <= 0 {
		return defaultLimit
	}
	return configured
}

// spillPoint returns the size at which a collection spills, which without a Scratch is never.
func spillPoint(scratch Scratch, limit int) int {
	if scratch == nil {
		return math.MaxInt
	}
	return limit
}

// bufferedFile is a buffered File, created by the first write. After a failed write its offsets are wrong, so it keeps
// returning that error until close.
type bufferedFile struct {
	scratch Scratch
	file    File
	written int64
	buffer  []byte
	err     error
}

func (f *bufferedFile) size() int64 { return f.written + int64(len(f.buffer)) }

// append leaves a failure for flush to return.
func (f *bufferedFile) append(data []byte) {
	if len(f.buffer)+len(data) > writeBufferSize {
		f.write(f.buffer)
		f.buffer = f.buffer[:0]
	}
	if len(data) > writeBufferSize {
		f.write(data)
	} else {
		f.buffer = append(f.buffer, data...)
	}
}

func (f *bufferedFile) flush() error {
	f.write(f.buffer)
	f.buffer = f.buffer[:0]
	return f.err
}

func (f *bufferedFile) write(data []byte) {
	if f.err != nil || len(data) == 0 {
		return
	}
	if f.file == nil {
		file, err := f.scratch.Create()
		if err != nil {
			f.err = fmt.Errorf("create a temporary file for a large transaction: %w", err)
			return
		}
		f.file = file
	}
	if _, err := f.file.Write(data); err != nil {
		f.err = fmt.Errorf("write a large transaction to a temporary file: %w", err)
	}
	f.written += int64(len(data))
}

func (f *bufferedFile) read(into []byte, offset int64) error {
	if f.err != nil {
		return f.err
	}
	if n, err := f.file.ReadAt(into, offset); n < len(into) {
		return fmt.Errorf("read a large transaction from its temporary file: %w", err)
	}
	return nil
}

func (f *bufferedFile) close() {
	if f.file != nil {
		_ = f.file.Close() // nothing in it is needed any more
	}
	*f = bufferedFile{scratch: f.scratch}
}
