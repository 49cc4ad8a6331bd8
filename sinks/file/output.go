package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// output appends whole lines to the file that is at the path now, so it follows log rotation.
type output struct {
	path      string // empty for standard output
	file      *os.File
	unwritten []byte // the rest of a line whose write to a pipe or device was cut short
}

func (o *output) append(pieces [][]byte) error {
	for {
		if err := o.open(); err != nil {
			return err
		}
		info, err := o.file.Stat()
		if err != nil {
			return err
		}
		if o.path == "" || !info.Mode().IsRegular() {
			return o.stream(pieces, info.Mode().IsRegular())
		}
		if err := o.write(pieces, info.Size()); err != nil {
			return err
		}
		if !o.removed() {
			return nil
		}
	}
}

// write adds all the pieces to a regular file, durably, or none.
func (o *output) write(pieces [][]byte, size int64) (err error) {
	for _, piece := range pieces {
		if _, err = o.file.Write(piece); err != nil {
			break
		}
	}
	if err == nil {
		err = o.file.Sync()
	}
	if err != nil {
		// Should this fail too, the next open repairs the tail.
		if info, statErr := o.file.Stat(); statErr == nil && info.Size() > size {
			_ = o.file.Truncate(size)
		}
		_ = o.close()
	}
	return err
}

// removed reports whether the open file has been deleted, and so what was just written is lost.
func (o *output) removed() bool {
	info, err := o.file.Stat()
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Nlink == 0 && !o.isAtPath()
}

// stream writes to a pipe, a device or standard output.
func (o *output) stream(pieces [][]byte, sync bool) error {
	if len(o.unwritten) > 0 {
		n, err := o.file.Write(o.unwritten)
		o.unwritten = o.unwritten[n:]
		if err != nil {
			return err
		}
	}
	for i, piece := range pieces {
		n, err := o.file.Write(piece)
		if err == nil {
			continue
		}
		if torn := n > 0 && piece[n-1] != '\n' || n == 0 && i > 0; torn {
			rest, _, _ := bytes.Cut(piece[n:], []byte{'\n'})
			o.unwritten = append(bytes.Clone(rest), '\n')
		}
		if errors.Is(err, syscall.EPIPE) {
			o.unwritten = nil
			_ = o.close()
		}
		return err
	}
	if sync {
		return o.file.Sync()
	}
	return nil
}

func (o *output) isAtPath() bool {
	named, err := os.Stat(o.path)
	if err != nil {
		return false
	}
	opened, err := o.file.Stat()
	return err == nil && os.SameFile(named, opened)
}

// open makes sure that the open file is the one at the path.
func (o *output) open() error {
	if o.path == "" {
		o.file = os.Stdout
		return nil
	}
	if o.file != nil && o.isAtPath() {
		return nil
	}
	_ = o.close() // all that was written to it is synced
	if info, err := os.Stat(o.path); err == nil && !info.Mode().IsRegular() {
		o.file, err = os.OpenFile(o.path, os.O_WRONLY|os.O_APPEND, 0)
		return err
	}
	folder := filepath.Dir(o.path)
	if err := makeFolder(folder); err != nil {
		return err
	}
	file, err := os.OpenFile(o.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return err
	}
	if err := errors.Join(repairTail(file), syncFolder(folder)); err != nil {
		_ = file.Close()
		return err
	}
	o.file = file
	return nil
}

// recheckTail has the next append repair a regular file, as for a sink that opens it itself.
func (o *output) recheckTail() {
	if info, err := o.file.Stat(); err == nil && info.Mode().IsRegular() {
		_ = o.close() // all that was written to it is synced
	}
}

func (o *output) close() error {
	if o.path == "" || o.file == nil {
		return nil
	}
	file := o.file
	o.file, o.unwritten = nil, nil // a pipe's next reader starts afresh
	return file.Close()
}

// makeFolder is os.MkdirAll, but syncs each new folder so that it survives a power cut.
func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path {
		return err
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err == nil {
		defer folder.Close()
		err = folder.Sync()
	}
	// Some file systems cannot sync a folder, and a folder may be writable but not readable.
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

// repairTail makes the file end with a whole line. Half an action is cut off: it was never reported as
// delivered, so it comes again. Other text is not ours to remove, and gets a newline. So does a whole action,
// which may have been delivered and then lost its newline to an editor.
func repairTail(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	start, err := lastLineStart(file, info.Size())
	if err != nil || start == info.Size() {
		return err
	}
	const opening = `{"specversion":`
	tail := make([]byte, min(info.Size()-start, int64(len(opening))))
	if _, err := file.ReadAt(tail, start); err != nil {
		return err
	}
	// A power cut can leave zeros in place of what was not synced.
	if bytes.HasPrefix([]byte(opening), bytes.TrimRight(tail, "\x00")) {
		tail = make([]byte, info.Size()-start)
		if _, err := file.ReadAt(tail, start); err != nil {
			return err
		}
		if !json.Valid(tail) {
			return file.Truncate(start)
		}
	}
	_, err = file.WriteString("\n")
	return err
}

func lastLineStart(file *os.File, end int64) (int64, error) {
	buffer := make([]byte, 64<<10)
	for end > 0 {
		block := buffer[:min(end, int64(len(buffer)))]
		end -= int64(len(block))
		if _, err := file.ReadAt(block, end); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(block, '\n'); i >= 0 {
			return end + int64(i) + 1, nil
		}
	}
	return 0, nil
}
