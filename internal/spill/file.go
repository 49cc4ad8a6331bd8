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

// tape is a buffered File, created by the first write. After a failed write its offsets mean nothing, so the
// failure stays until close.
type tape struct {
	scratch Scratch
	file    File
	written int64
	buffer  []byte
	err     error
}

func (t *tape) size() int64 { return t.written + int64(len(t.buffer)) }

// append leaves a failure for flush to return.
func (t *tape) append(data []byte) {
	if len(t.buffer)+len(data) > writeBufferSize {
		t.write(t.buffer)
		t.buffer = t.buffer[:0]
	}
	if len(data) > writeBufferSize {
		t.write(data)
	} else {
		t.buffer = append(t.buffer, data...)
	}
}

func (t *tape) flush() error {
	t.write(t.buffer)
	t.buffer = t.buffer[:0]
	return t.err
}

func (t *tape) write(data []byte) {
	if t.err != nil || len(data) == 0 {
		return
	}
	if t.file == nil {
		file, err := t.scratch.Create()
		if err != nil {
			t.err = fmt.Errorf("create a temporary file for a large transaction: %w", err)
			return
		}
		t.file = file
	}
	if _, err := t.file.Write(data); err != nil {
		t.err = fmt.Errorf("write a large transaction to a temporary file: %w", err)
	}
	t.written += int64(len(data))
}

func (t *tape) read(into []byte, offset int64) error {
	if t.err != nil {
		return t.err
	}
	if n, err := t.file.ReadAt(into, offset); n < len(into) {
		return fmt.Errorf("read a large transaction from its temporary file: %w", err)
	}
	return nil
}

func (t *tape) close() {
	if t.file != nil {
		_ = t.file.Close() // nothing in it is needed any more
	}
	*t = tape{scratch: t.scratch}
}
