package store

import (
	"errors"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Folders handles stores that are not open, wherever a set of Options would open them.
type Folders struct {
	files    vfs.FS
	noFolder bool
}

// Folders is for an owner of several stores.
func (o Options) Folders() Folders { return Folders{o.withDefaults().FS, o.NoFolder} }

// Exists reports whether dir holds a store.
func (f Folders) Exists(dir string) bool {
	if !f.noFolder {
		return Exists(dir)
	}
	_, err := f.files.Stat(filepath.Join(dir, pebbleFolder))
	return err == nil
}

// Remove deletes a store.
func (f Folders) Remove(dir string) error {
	if !f.noFolder {
		return Remove(dir)
	}
	return f.files.RemoveAll(dir)
}

// Move does nothing if there is a store at the new place. It is not durable.
func (f Folders) Move(from, to string) error {
	if f.Exists(to) {
		return nil
	}
	return f.files.Rename(from, to)
}

// List names what a folder holds.
func (f Folders) List(dir string) ([]string, error) { return f.files.List(dir) }

// makeInFS is claimFolder under NoFolder. Pebble syncs only the folder above its own.
func makeInFS(files vfs.FS, dir string) error {
	dir = filepath.Clean(dir)
	above := filepath.Dir(dir)
	if above == dir {
		return nil
	}
	if err := errors.Join(makeInFS(files, above), files.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	folder, err := files.OpenDir(above)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
