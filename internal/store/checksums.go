package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"ecad/internal/codec"
)

// Pebble reads its log and its manifest up to the first bad byte, and takes that for a write that a crash has torn.
// checksumsFile tells the two apart: it says how much of each was synced, and a crash tears only what comes after.
//
// It holds a CRC-32C of 4 bytes, then the length as a uvarint and the bytes of a list. Each entry is a name, a length
// and a CRC-32C, in the forms of package codec. What follows the list is left over from a longer one.
const checksumsFile = "CHECKSUMS"

// Parts of the names that Pebble gives its files. A marker is empty, and its name is its value.
const (
	logSuffix      = ".log"
	tableSuffix    = ".sst"
	manifestPrefix = "MANIFEST-"
	optionsPrefix  = "OPTIONS-"
	markerPrefix   = "marker."
	manifestMarker = markerPrefix + "manifest." // then a counter and the current manifest's name
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum describes the first bytes of a file.
type checksum struct {
	name   string
	length int64
	crc    uint32
}

// Write extends it.
func (c *checksum) Write(data []byte) (int, error) {
	c.length, c.crc = c.length+int64(len(data)), crc32.Update(c.crc, castagnoli, data)
	return len(data), nil
}

func encodeChecksums(all []checksum) []byte {
	list := make([]byte, 0, 48*len(all))
	for _, c := range all {
		list = binary.AppendUvarint(binary.AppendVarint(codec.AppendString(list, c.name), c.length), uint64(c.crc))
	}
	return codec.AppendBytes(binary.BigEndian.AppendUint32(nil, crc32.Checksum(list, castagnoli)), list)
}

func decodeChecksums(content []byte) (all []checksum, intact bool) {
	if len(content) < crc32.Size {
		return nil, false
	}
	list := codec.NewReader(content[crc32.Size:]).Bytes()
	r := codec.NewReader(list)
	for r.Len() > 0 {
		all = append(all, checksum{r.String(), r.Varint(), uint32(r.Uvarint())})
	}
	if len(list) == 0 || r.Err() != nil || crc32.Checksum(list, castagnoli) != binary.BigEndian.Uint32(content) {
		return nil, false
	}
	return all, true
}

// verify compares a file of the folder with what was synced to it.
func (c checksum) verify(files vfs.FS, folder string) error {
	path := files.PathJoin(folder, c.name)
	file, err := files.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return damaged("%s is missing", path)
	} else if err != nil {
		return blame(path, err)
	}
	defer file.Close()
	found := checksum{name: c.name}
	switch _, err := io.CopyN(&found, file, c.length); {
	case errors.Is(err, io.EOF):
		return damaged("%s is cut short: it has %d bytes of the %d that were synced", path, found.length, c.length)
	case err != nil:
		return blame(path, err)
	case found != c:
		return damaged("%s differs from what was written to it", path)
	}
	return nil
}

// isFormerManifest is true of one that Pebble keeps only for its developers to look at.
func isFormerManifest(name string, names []string) bool {
	return strings.HasPrefix(name, manifestPrefix) && !slices.ContainsFunc(names, func(other string) bool {
		return strings.HasPrefix(other, manifestMarker) && strings.HasSuffix(other, name)
	})
}

func readFile(files vfs.FS, path string) ([]byte, error) {
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
