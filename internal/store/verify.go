package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// verifiedBytes of tables are read whole at every start. Reading all would make a large store slow to open, and
// Pebble checks each block that it reads later.
const verifiedBytes = 64 << 20

// verifier looks for damage before Pebble opens a folder for writing, since that deletes what it could not read.
type verifier struct {
	files    vfs.FS
	folder   string
	settings *pebble.Options
	log      *slog.Logger
	thorough bool

	names   []string      // in the folder, sorted
	flushed pebble.SeqNum // the latest write that a table holds
}

// verify changes nothing. It returns the checksums to go on from.
func (v *verifier) verify() (synced []checksum, err error) {
	if v.names, err = v.files.List(v.folder); err != nil {
		return nil, err
	}
	slices.Sort(v.names)
	if synced, err = v.readChecksums(); err != nil {
		return nil, err
	}
	for _, c := range synced {
		if isFormerManifest(c.name, v.names) {
			continue
		}
		if err := c.verify(v.files, v.folder); err != nil {
			return nil, err
		}
	}
	if v.named(manifestMarker, "") == nil {
		if v.named("", logSuffix) != nil || v.named("", tableSuffix) != nil {
			return nil, damaged("%s has lost its file %s*", v.folder, manifestMarker)
		}
		return synced, nil
	}
	unflushed, err := v.verifyTables()
	if err != nil || synced != nil {
		return synced, blame(v.folder, err)
	}
	for _, name := range v.named(markerPrefix, "") {
		synced = append(synced, checksum{name: name})
	}
	return synced, v.verifyLogs(unflushed)
}

func (v *verifier) named(prefix, suffix string) (names []string) {
	for _, name := range v.names {
		if strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix) {
			names = append(names, name)
		}
	}
	return names
}

// readChecksums returns nil if there are none that apply.
func (v *verifier) readChecksums() ([]checksum, error) {
	path := v.files.PathJoin(v.folder, checksumsFile)
	content, err := readFile(v.files, path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(content) == 0 { // a crash can come before its first write
		return nil, nil
	} else if err != nil && !isDamage(err) {
		return nil, err
	}
	synced, intact := decodeChecksums(content)
	if !intact {
		v.log.Warn("the store's list of checksums is damaged, and is made anew; damage to the end of its log would go unnoticed this once", "file", path)
		return nil, nil
	}
	// Each start moves the manifest's marker, and so shows whether the list describes the latest.
	listed, markers := "", v.named(manifestMarker, "")
	for _, c := range synced {
		if strings.HasPrefix(c.name, manifestMarker) {
			listed = max(listed, c.name)
		}
	}
	switch {
	case markers == nil || slices.Max(markers) <= listed:
	case !slices.Contains(markers, listed):
		return nil, nil // an ecad that keeps no checksums has had the store since
	case len(v.named(optionsPrefix, "")) > 1:
		return nil, damaged("%s mixes the files of two copies, as when a backup is copied over it", v.folder)
	}
	return synced, nil
}

// withoutLogs spares Pebble the replay of its logs.
type withoutLogs struct{ vfs.FS }

func (w withoutLogs) List(folder string) ([]string, error) {
	names, err := w.FS.List(folder)
	return slices.DeleteFunc(names, func(name string) bool {
		return strings.HasSuffix(name, logSuffix) || strings.HasPrefix(name, optionsPrefix)
	}), err
}

// verifyTables checks those that the manifest lists. It returns the sequence number of Pebble's at which the manifest ends.
func (v *verifier) verifyTables() (unflushed pebble.SeqNum, err error) {
	defer recoverAsError(&err)
	settings := v.settings.Clone()
	settings.FS, settings.ReadOnly = withoutLogs{v.files}, true
	db, err := pebble.Open(v.folder, settings)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	levels, err := db.SSTables()
	if err != nil {
		return 0, err
	}
	var size uint64
	for _, table := range slices.Concat(levels...) {
		size, v.flushed = size+table.Size, max(v.flushed, table.LargestSeqNum)
		path := v.files.PathJoin(v.folder, table.BackingSSTNum.String()+tableSuffix)
		if err := v.verifyTable(path, db.TableFormat(), v.thorough || size <= verifiedBytes); err != nil {
			return 0, blame(path, err)
		}
	}
	snapshot := db.NewSnapshot()
	defer snapshot.Close()
	return db.Metrics().Snapshots.EarliestSeqNum, nil
}

// verifyTable always checks the footer, which has no checksum.
func (v *verifier) verifyTable(path string, want sstable.TableFormat, whole bool) (err error) {
	defer recoverAsError(&err)
	file, err := v.files.Open(path)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	reader, err := sstable.NewReader(context.Background(), readable, v.settings.MakeReaderOptions())
	if err != nil {
		return errors.Join(err, file.Close())
	}
	defer reader.Close()
	if format, err := reader.TableFormat(); err != nil || format != want {
		return errors.Join(err, fmt.Errorf("its footer gives the format %s", format))
	}
	if !whole {
		return nil
	}
	return reader.ValidateBlockChecksums()
}

// recoverAsError is for calls in which Pebble panics on some kinds of damage.
func recoverAsError(err *error) {
	switch cause := recover().(type) {
	case nil:
	case error:
		*err = cause
	default:
		*err = fmt.Errorf("%v", cause)
	}
}
