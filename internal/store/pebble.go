package store

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

const (
	minMemtableBytes, maxMemtableBytes = 1 << 20, 64 << 20
	// Pebble stalls all writes at maxUnflushed memtables, and at maxSublevels that are not compacted.
	maxUnflushed = 3
	maxSublevels = 100
)

// database is Pebble in a data_dir.
type database struct {
	db         *pebble.DB
	pebbleLock *pebble.Lock
	checksums  *checksumFS
	lock       *os.File
	fatal      func(error)
	disk       *disk
	writes     writeTally
}

func openFolder(dir string, options Options) (*database, error) {
	if options.NoFolder {
		if err := makeInFS(options.FS, dir); err != nil {
			return nil, err
		}
		return openDatabase(filepath.Join(dir, pebbleFolder), options)
	}
	lock, err := claimFolder(dir)
	if err != nil {
		return nil, fmt.Errorf("data_dir %s: %w", dir, err)
	}
	path := filepath.Join(dir, pebbleFolder)
	d, err := openDatabase(path, options)
	if damage, isDamaged := errors.AsType[*Damage](err); isDamaged && options.ReplaceDamaged {
		d, err = replace(path, damage, options)
	}
	if err != nil {
		lock.Close()
		return nil, unreadable(dir, err)
	}
	d.lock = lock
	return d, nil
}

func unreadable(dir string, err error) error {
	if damage, isDamaged := errors.AsType[*Damage](err); isDamaged {
		return damage
	}
	return fmt.Errorf("data_dir %s cannot be read: %w", dir, err)
}

func replace(path string, damage *Damage, options Options) (*database, error) {
	aside, err := setAside(path)
	if err != nil {
		return nil, err
	}
	options.Log.Warn("the damaged store is set aside; delete it when you no longer need it", "folder", aside, "cause", damage.Cause)
	return openDatabase(path, options)
}

func openDatabase(path string, options Options) (*database, error) {
	d := &database{fatal: options.Fatal}
	if err := d.openPebble(path, options); err != nil {
		return nil, errors.Join(err, d.closePebble())
	}
	return d, nil
}

func (d *database) close() error {
	reserve := d.wantedReserve()
	err := d.closePebble()
	d.disk.reserve.growTo(reserve, 0)
	if d.lock != nil {
		d.lock.Close()
	}
	return err
}

// writeToPebble only starts a sync.
func (d *database) writeToPebble(batch *pebble.Batch, sync bool) error {
	defer d.catchDiskFailure()
	defer d.writes.add(batch.Len(), deletionsIn(batch))
	if sync {
		return d.db.ApplyNoSyncWait(batch, pebble.Sync)
	}
	return d.db.Apply(batch, pebble.NoSync)
}

// catchDiskFailure turns the panic by which Pebble reports an unwritable log into a message.
func (d *database) catchDiskFailure() {
	if cause := recover(); cause != nil {
		d.fatal(fmt.Errorf("writing to data_dir failed: %v", cause))
	}
}

// openPebble verifies a folder and opens it. After an error, closePebble frees what it has taken.
func (d *database) openPebble(folder string, options Options) (err error) {
	if err := options.FS.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	files := newDisk(options.FS, folder, options.Memory, d.fatal)
	d.disk = files
	// Pebble's own lock still holds if data_dir's has been deleted under a running ecad.
	if d.pebbleLock, err = pebble.LockDirectory(folder, files); errors.Is(err, syscall.EAGAIN) {
		return ErrLocked
	} else if err != nil {
		return err
	}
	settings := d.pebbleSettings(options.Log, options.Memory.Store)
	v := verifier{files: files, folder: folder, settings: settings, log: options.Log, thorough: options.Thorough || options.ReplaceDamaged}
	synced, err := v.verify()
	if err != nil {
		return err
	}
	// Pebble writes its options anew at each start, and would refuse a store over damage to the old ones.
	for _, name := range v.named(optionsPrefix, "") {
		if err := files.Remove(files.PathJoin(folder, name)); err != nil {
			return err
		}
	}
	checksums, err := newChecksumFS(files, folder, synced)
	if err != nil {
		return err
	}
	d.checksums, settings.FS = checksums, checksums
	defer func() { err = blame(folder, err) }()
	defer recoverAsError(&err)
	d.db, err = pebble.Open(folder, settings)
	return err
}

func (d *database) closePebble() (err error) {
	if d.db != nil {
		close(d.disk.closing)
		err = d.db.Close()
	}
	if d.checksums != nil {
		err = errors.Join(err, d.checksums.close())
	}
	if d.pebbleLock != nil {
		err = errors.Join(err, d.pebbleLock.Close())
	}
	return err
}

// maxMemtables is how many memtables fit in Pebble's cache: three that wait to be flushed, one that is kept for reuse,
// and the room of one for blocks. There are seldom more than two.
const maxMemtables = 5

func (d *database) pebbleSettings(log *slog.Logger, cacheBytes int) *pebble.Options {
	settings := &pebble.Options{
		Lock:                        d.pebbleLock,
		Logger:                      pebbleLog{log, d.fatal},
		FormatMajorVersion:          pebble.FormatVirtualSSTables, // pinned, so that a new Pebble changes no format
		CacheSize:                   int64(cacheBytes),
		MemTableSize:                uint64(d.disk.memtableBytes),
		MemTableStopWritesThreshold: maxUnflushed,
		L0StopWritesThreshold:       maxSublevels,
		LBaseMaxBytes:               min(32*d.disk.memtableBytes, 256<<20),
		MaxManifestFileSize:         d.disk.memtableBytes / 4,
		EventListener: &pebble.EventListener{
			WALCreated:     func(pebble.WALCreateInfo) { d.writes.flushed() },
			DataCorruption: func(info pebble.DataCorruptionInfo) { d.fatal(damaged("%s: %v", info.Path, info.Details)) },
			BackgroundError: func(err error) {
				if isDamage(err) { // Pebble would try the compaction again for ever, and in the end stall all writes
					d.fatal(explain(err))
				}
				if !errors.Is(err, ErrDiskFull) {
					log.Error("the store's work in the background failed, and is tried again", "error", err.Error())
				}
			},
		},
	}
	settings.Experimental.SpanPolicyFunc = func(key []byte) (pebble.SpanPolicy, []byte, error) {
		return pebble.SpanPolicy{}, regionEnd(key), nil
	}
	settings.TargetFileSizes[0] = d.disk.memtableBytes
	settings.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	settings.EnsureDefaults()
	return settings
}

type pebbleLog struct {
	log   *slog.Logger
	fatal func(error)
}

func (l pebbleLog) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLog) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }
func (l pebbleLog) Fatalf(format string, args ...any) {
	for _, arg := range args {
		if err, isError := arg.(error); isError && isDamage(err) {
			l.fatal(damaged("%v", err))
			return
		}
	}
	l.fatal(fmt.Errorf("data_dir failed: %s", fmt.Sprintf(format, args...)))
}
