package testserver

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// createDataDir leaves what initdb would, at a tenth of the cost.
func (p *Postgres) createDataDir() error {
	original, err := template(PostgresDialect, p.Program("postgres"), nil, func(draft string) error {
		fresh := filepath.Join(p.dir, "initdb") // the server's user may not write among the templates
		initdb := p.Command("initdb", "-D", fresh, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
		if output, err := initdb.CombinedOutput(); err != nil {
			return fmt.Errorf("initdb: %w\n%s", err, output)
		}
		return os.CopyFS(draft, os.DirFS(fresh))
	})
	if err != nil {
		return err
	}
	if err := os.CopyFS(p.DataDir(), os.DirFS(original)); err != nil {
		return err
	}
	if err := errors.Join(os.Chmod(p.DataDir(), 0o700), renewSystemIdentifier(p.DataDir())); err != nil {
		return err
	}
	return filepath.WalkDir(p.DataDir(), func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, p.own(path)) })
}

// renewSystemIdentifier makes a copy another server, as ecad sees it. The identifier begins the control file, and is in
// the header of each log segment. Postgres refuses to start if they differ, or if the control file's checksum is wrong.
func renewSystemIdentifier(dataDir string) error {
	const inSegmentHeader = 24
	order, castagnoli := binary.NativeEndian, crc32.MakeTable(crc32.Castagnoli)
	controlPath := filepath.Join(dataDir, "global", "pg_control")
	control, err := os.ReadFile(controlPath)
	if err != nil {
		return err
	}
	// The checksum follows what it covers, whose length depends on the version. Only zeros follow it.
	checksumAt := (len(bytes.TrimRight(control, "\x00")) - 1) / crc32.Size * crc32.Size
	if order.Uint32(control[checksumAt:]) != crc32.Checksum(control[:checksumAt], castagnoli) {
		return fmt.Errorf("%s does not end with its checksum", controlPath)
	}
	identifier := order.AppendUint64(nil, uint64(time.Now().Unix())<<32|uint64(rand.Uint32()))
	copy(control, identifier)
	order.PutUint32(control[checksumAt:], crc32.Checksum(control[:checksumAt], castagnoli))
	segment, err := os.OpenFile(filepath.Join(dataDir, "pg_wal", "000000010000000000000001"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = segment.WriteAt(identifier, inSegmentHeader)
	return errors.Join(err, segment.Close(), os.WriteFile(controlPath, control, 0o600))
}
