package scratch

import (
	"bytes"
	"io/fs"

	"ecad/internal/spill"
)

// Memory keeps its files in memory, for tests. The zero value is ready. It is for one goroutine.
type Memory struct {
	// Fault, if set, is called before each create, write and read, which fails with any error that it returns.
	Fault func() error

	files []*memoryFile
}

// Create returns a new empty file.
func (m *Memory) Create() (spill.File, error) {
	if err := m.fault(); err != nil {
		return nil, err
	}
	file := &memoryFile{owner: m}
	m.files = append(m.files, file)
	return file, nil
}

// Created counts the files ever created.
func (m *Memory) Created() int { return len(m.files) }

// Contents returns what each open file holds.
func (m *Memory) Contents() [][]byte {
	var contents [][]byte
	for _, file := range m.files {
		if !file.closed {
			contents = append(contents, file.data)
		}
	}
	return contents
}

func (m *Memory) fault() error {
	if m.Fault == nil {
		return nil
	}
	return m.Fault()
}

type memoryFile struct {
	owner  *Memory
	data   []byte
	closed bool
}

func (f *memoryFile) check() error {
	if f.closed {
		return fs.ErrClosed
	}
	return f.owner.fault()
}

func (f *memoryFile) Write(data []byte) (int, error) {
	if err := f.check(); err != nil {
		return 0, err
	}
	f.data = append(f.data, data...)
	return len(data), nil
}

func (f *memoryFile) ReadAt(into []byte, offset int64) (int, error) {
	if err := f.check(); err != nil {
		return 0, err
	}
	return bytes.NewReader(f.data).ReadAt(into, offset)
}

func (f *memoryFile) Close() error {
	f.data, f.closed = nil, true
	return nil
}
