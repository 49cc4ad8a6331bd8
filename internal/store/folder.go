package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// formatVersion rises when an older ecad could no longer read what this one writes. Each has only added forms of
// record (2 has large ones in parts, 3 has actions with extras), so an older folder needs nothing but the new number.
// Raise package journal's format with it.
const formatVersion = 3

// What a data_dir holds.
const (
	formatFile    = "FORMAT"
	lockFile      = "lock"
	pebbleFolder  = "store"
	reserveFolder = "reserve"
	ScratchFolder = "scratch"
	ShardsFolder  = "shards" // has a data_dir for each
	SocketFile    = "control.sock"
)

// ErrLocked means that another process has the data_dir open.
var ErrLocked = errors.New("another ecad is using this data_dir")

// Exists reports whether dir holds a store.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, formatFile))
	return err == nil || hasPebble(dir)
}

// hasPebble tells ecad's folder from any other even if its formatFile is damaged.
func hasPebble(dir string) bool {
	entries, _ := os.ReadDir(filepath.Join(dir, pebbleFolder))
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return strings.HasPrefix(entry.Name(), manifestMarker) })
}

// claimFolder makes, locks and checks a data_dir. Closing the file unlocks it.
func claimFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; set data_dir to a folder that this user can write", err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("%w; run as the folder's owner, or set data_dir to a folder that this user can write", err)
	}
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = ErrLocked
	} else if err == nil {
		err = errors.Join(checkOwner(lock), checkFormat(dir))
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	makePrivate(dir)
	return lock, os.MkdirAll(filepath.Join(dir, pebbleFolder), 0o700)
}

// checkOwner keeps a command run with sudo from leaving files that the daemon's user cannot open.
func checkOwner(lock *os.File) error {
	info, err := lock.Stat()
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 && stat.Uid != 0 {
		return fmt.Errorf("%w: it belongs to the user with id %d, who could not read what root writes there; run as that user", os.ErrPermission, stat.Uid)
	}
	return nil
}

// makePrivate leaves alone a folder that is shared with other files. The store's own folder is private anyway.
func makePrivate(dir string) {
	entries, _ := os.ReadDir(dir)
	ours := []string{formatFile, lockFile, pebbleFolder, reserveFolder, ScratchFolder, ShardsFolder, SocketFile, "lost+found"}
	if !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !slices.Contains(ours, entry.Name()) }) {
		_ = os.Chmod(dir, 0o700) // a mounted volume may belong to someone else
	}
}

func checkFormat(dir string) error {
	path := filepath.Join(dir, formatFile)
	content, err := os.ReadFile(path)
	isMissing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isMissing {
		return err
	}
	switch version, _ := strconv.Atoi(strings.TrimSpace(string(content))); {
	case isMissing, version < 1 && hasPebble(dir), version >= 1 && version < formatVersion:
		return writeDurably(path, strconv.Itoa(formatVersion)+"\n")
	case version < 1:
		return fmt.Errorf("%s holds no format version; set data_dir to ecad's own folder", formatFile)
	case version > formatVersion:
		return fmt.Errorf("it has format %d, from a newer ecad, and this one reads up to %d; upgrade ecad. "+
			"If no newer ecad has used it, the file %s is damaged: delete that, and nothing is lost", version, formatVersion, formatFile)
	}
	return nil
}

func writeDurably(path, content string) error {
	file, err := os.OpenFile(path+".new", os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	return errors.Join(syncFolder(dir), syncFolder(filepath.Dir(dir)))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil // a parent that we may only pass through, and so did not change
	} else if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !errors.Is(err, syscall.EINVAL) { // a read-only parent cannot be synced
		return err
	}
	return nil
}

// Remove deletes a store that is not in use, and its folder unless that holds other files.
func Remove(dir string) error {
	lock, err := claimFolder(dir)
	if err != nil {
		return fmt.Errorf("data_dir %s: %w", dir, err)
	}
	defer lock.Close()
	setAside, _ := fs.Glob(os.DirFS(dir), asidePrefix+"*")
	for _, name := range append(setAside, pebbleFolder, reserveFolder, ScratchFolder, ShardsFolder, SocketFile, formatFile, lockFile) {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	_ = os.Remove(dir)
	return nil
}
