package main

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// syncTime is long, so that the power mostly fails while something is written but not yet synced.
const syncTime = 40 * time.Millisecond

// disk holds one folder in memory, and knows what of it is synced.
type disk struct {
	*vfs.MemFS
	dir       string
	off, full atomic.Bool
}

func loadDisk(dir string) (*disk, error) {
	d := &disk{MemFS: vfs.NewCrashableMem(), dir: dir}
	if _, err := vfs.Clone(vfs.Default, d.MemFS, dir, dir, vfs.CloneSync); err != nil {
		return nil, err
	}
	for path := dir; ; path = filepath.Dir(path) {
		folder, err := d.MemFS.OpenDir(path)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(folder.Sync(), folder.Close()); err != nil || path == filepath.Dir(path) {
			return d, err
		}
	}
}

// switchOff replaces the real folder with what was synced, and a share of what was not.
func (d *disk) switchOff(unsyncedPercent int, random *rand.Rand) error {
	d.off.Store(true)
	left := d.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: unsyncedPercent, RNG: random})
	if err := os.RemoveAll(d.dir); err != nil {
		return err
	}
	_, err := vfs.Clone(left, vfs.Default, d.dir, d.dir)
	return err
}

func (d *disk) wrap(inner vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return &file{inner, d}, nil
}

func (d *disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if d.full.Load() {
		return nil, syscall.ENOSPC
	}
	return d.wrap(d.MemFS.Create(name, category))
}

func (d *disk) ReuseForWrite(oldName, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return d.wrap(d.MemFS.ReuseForWrite(oldName, name, category))
}

func (d *disk) OpenDir(name string) (vfs.File, error) { return d.wrap(d.MemFS.OpenDir(name)) }

type file struct {
	vfs.File
	disk *disk
}

func (f *file) Write(data []byte) (int, error) {
	if !f.disk.full.Load() {
		return f.File.Write(data)
	}
	written, _ := f.File.Write(data[:len(data)/2])
	return written, syscall.ENOSPC
}

// Sync never returns once the power is off, so that nobody acts on a sync that the copy has missed.
func (f *file) Sync() error {
	time.Sleep(syncTime)
	err := f.File.Sync()
	if f.disk.off.Load() {
		select {}
	}
	return err
}

func (f *file) SyncData() error { return f.Sync() }
