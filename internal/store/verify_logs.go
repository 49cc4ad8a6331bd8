package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/bits"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/wal"
)

// Pebble's log holds each batch in one or more chunks. A chunk's header is a CRC of 4 bytes, a length of 2, a type,
// and the log's number in 4, which tells it from what a reused file held before.
const (
	chunkLengthAt, chunkTypeAt, chunkNumberAt, chunkHeader = 4, 6, 7, 11
	wholeChunk, lastChunk                                  = 5, 8
)

// commitSignature is how a batch sets sequenceKey, as every commit does.
var commitSignature = []byte{byte(pebble.InternalKeyKindSet), 1, sequenceKey, 8}

// verifyLogs finds what can be found without checksums: a hole between the manifest and the logs, and a log that
// cannot be read as far as it must have been synced.
func (v *verifier) verifyLogs(next pebble.SeqNum) error {
	logs, err := wal.Scan(wal.Dir{FS: v.files, Dirname: v.folder})
	if err == nil && len(logs) == 0 && v.named(optionsPrefix, "") != nil { // Pebble writes its options once it has a log
		return damaged("%s has lost its file *%s", v.folder, logSuffix)
	}
	for i := 0; i < len(logs) && err == nil; i++ {
		_, path := logs[i].SegmentLocation(0)
		next, err = v.verifyLog(logs[i], path, next, i == len(logs)-1)
		err = blame(path, err)
	}
	return err
}

func (v *verifier) verifyLog(log wal.LogicalLog, path string, next pebble.SeqNum, isNewest bool) (pebble.SeqNum, error) {
	reader := log.OpenForRead()
	defer reader.Close()
	for commits := 0; ; {
		record, _, err := reader.NextRecord()
		var batch []byte
		if err == nil {
			batch, err = io.ReadAll(record)
		}
		if err != nil {
			return next, v.verifyLogEnd(path, uint32(log.Num), commits, errors.Is(err, io.EOF))
		}
		header, _ := batchrepr.ReadHeader(batch)
		if header.SeqNum > next {
			return 0, damaged("the writes before those in %s are missing from the manifest and the earlier logs", path)
		} else if isNewest && header.SeqNum <= v.flushed { // Pebble begins another log before it flushes one
			return 0, damaged("the log after %s is missing", path)
		}
		if bytes.Contains(batch, commitSignature) {
			commits++
		}
		next = max(next, header.SeqNum+pebble.SeqNum(header.Count))
	}
}

// verifyLogEnd looks at what lies beyond the commits that Pebble can read. A commit is written only once the one
// before it is synced, so a power loss can leave one beyond a hole, but never two.
func (v *verifier) verifyLogEnd(path string, number uint32, readable int, endsCleanly bool) error {
	content, err := readFile(v.files, path)
	if err != nil {
		return err
	}
	// A closed log ends with an empty chunk that bears the next log's number.
	isClosed := bytes.Contains(content, binary.LittleEndian.AppendUint32([]byte{0, 0, 0, 0, 0, 0, wholeChunk}, number+1))
	switch {
	case countCommits(content, number) > readable+1, isClosed && !endsCleanly:
		return damaged("%s cannot be read to its end", path)
	case !isClosed:
		v.log.Warn("the store was not closed and has no checksums yet, so a cut at the end of its log would go unnoticed this once; after a crash nothing need be done", "file", path)
	}
	return nil
}

// countCommits counts the intact chunks that end a commit, wherever in the log they are.
func countCommits(content []byte, number uint32) (count int) {
	for len(content) >= chunkHeader {
		size := intactChunk(content, number)
		if kind := content[chunkTypeAt]; (kind == wholeChunk || kind == lastChunk) && bytes.Contains(content[:size], commitSignature) {
			count++
		}
		content = content[max(size, 1):]
	}
	return count
}

// intactChunk returns the size of the chunk that content begins with, or 0.
func intactChunk(content []byte, number uint32) int {
	size := chunkHeader + int(binary.LittleEndian.Uint16(content[chunkLengthAt:]))
	if binary.LittleEndian.Uint32(content[chunkNumberAt:]) != number || size > len(content) {
		return 0
	}
	// Pebble stores the CRC rotated and offset, as LevelDB does.
	if bits.RotateLeft32(crc32.Checksum(content[chunkTypeAt:size], castagnoli), 17)+0xa282ead8 != binary.LittleEndian.Uint32(content) {
		return 0
	}
	return size
}
