package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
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

	names []string // in the folder, sorted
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
	if errors.Is(err, fs.ErrNotExist) {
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
		size += table.Size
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

// verifyLogs finds what can be found without checksums: a hole between the manifest and the logs, and a log that was
// closed but cannot be read to its end.
func (v *verifier) verifyLogs(next pebble.SeqNum) error {
	logs, err := wal.Scan(wal.Dir{FS: v.files, Dirname: v.folder})
	for i := 0; i < len(logs) && err == nil; i++ {
		_, path := logs[i].SegmentLocation(0)
		next, err = v.verifyLog(logs[i], path, next)
		err = blame(path, err)
	}
	return err
}

func (v *verifier) verifyLog(log wal.LogicalLog, path string, next pebble.SeqNum) (pebble.SeqNum, error) {
	reader := log.OpenForRead()
	defer reader.Close()
	for {
		record, _, err := reader.NextRecord()
		var batch []byte
		if err == nil {
			batch, err = io.ReadAll(record)
		}
		if errors.Is(err, io.EOF) {
			return next, nil
		} else if err != nil {
			// A closed log ends with an empty chunk that bears the next log's number.
			content, err := readFile(v.files, path)
			if bytes.Contains(content, binary.LittleEndian.AppendUint32([]byte{0, 0, 0, 0, 0, 0, 5}, uint32(log.Num)+1)) {
				return 0, damaged("%s cannot be read to its end", path)
			}
			return next, err
		}
		header, _ := batchrepr.ReadHeader(batch)
		if header.SeqNum > next {
			return 0, damaged("the writes before those in %s are missing from the manifest and the earlier logs", path)
		}
		next = max(next, header.SeqNum+pebble.SeqNum(header.Count))
	}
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
