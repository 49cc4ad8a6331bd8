package mysql

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math"

	binlog "github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"ecad/replication"
	"ecad/replication/mysql/internal/cell"
)

const (
	headerSize   = binlog.EventHeaderSize
	checksumSize = binlog.BinlogChecksumLength
)

// badEvent is why an event cannot be read. It never holds the event's bytes.
type badEvent string

func (d badEvent) Error() string { return string(d) }

const (
	errChecksum  badEvent = "fails its checksum"
	errMalformed badEvent = "is malformed"
)

// decoder turns one connection's binlog events into replication.Events.
type decoder struct {
	out        *emitter
	shapes     *shapes
	log        *slog.Logger
	server     string
	gtidSwitch *gtidSwitch
	audit      *audit
	until      *position // where follow ends, if anywhere

	temporary temporaryTables

	checksums bool
	file      *logFile
	offset    uint64 // the end of the last event
	txn       transaction
	lostGTID  bool // an accepted gap hid the start of a transaction
	slab      cell.Slab

	inflater *zstd.Decoder
	inflated []byte
}

func newDecoder(out *emitter, server string, shapes *shapes, log *slog.Logger) *decoder {
	return &decoder{out: out, shapes: shapes, log: log, server: server, file: out.at.file}
}

func (d *decoder) close() {
	if d.inflater != nil {
		d.inflater.Close()
	}
}

// follow reads events until an error, or until d.until.
func (d *decoder) follow(packets *packetReader) error {
	for d.until == nil || !(&position{file: d.file, offset: d.offset}).passed(d.until.file, d.until.offset) {
		if packets.wouldWait() {
			if err := d.out.flush(); err != nil {
				return err
			}
			if err := d.audit.poll(&d.out.at); err != nil {
				return err
			}
		}
		event, err := packets.next()
		if err != nil {
			return err
		}
		if event != nil {
			err = d.verifyEvent(event)
		} else {
			err = d.longEvent(packets)
		}
		if err == nil {
			continue
		}
		if cause, ok := errors.AsType[badEvent](err); !ok {
			return err
		} else if err := d.damaged(cause); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) damaged(cause badEvent) error {
	d.temporary.missed()
	err := d.out.offerGap(&replication.Gap{
		Cause:  fmt.Sprintf("the binlog event after %s:%d %s", d.file.name, d.offset, cause),
		Remedy: "if a restart meets it again the file is damaged: point source.url at a replica, which has a binlog of its own"})
	d.txn.damaged, d.lostGTID = true, d.lostGTID || !d.txn.begun
	return err
}

func (d *decoder) verifyEvent(event []byte) error {
	if len(event) < headerSize+d.trailerSize() || uint64(binary.LittleEndian.Uint32(event[9:])) != uint64(len(event)) {
		return errMalformed
	}
	header := parseHeader(event)
	if header.EventType == binlog.FORMAT_DESCRIPTION_EVENT {
		return d.format(&header, event)
	}
	end := len(event) - d.trailerSize()
	if d.checksums && crc32.ChecksumIEEE(event[:end]) != binary.LittleEndian.Uint32(event[end:]) {
		return errChecksum
	}
	return d.event(&header, event[headerSize:end])
}

func (d *decoder) trailerSize() int {
	if d.checksums {
		return checksumSize
	}
	return 0
}

func parseHeader(event []byte) (header binlog.EventHeader) {
	_ = header.Decode(event) // fails only on a size that callers have checked
	return header
}

func (d *decoder) format(header *binlog.EventHeader, event []byte) error {
	const minSize = headerSize + 57 + int(binlog.TABLE_MAP_EVENT) + 1 + checksumSize
	if len(event) < minSize {
		return errMalformed
	}
	d.checksums = binlog.BinlogChecksum(event[len(event)-checksumSize-1]) == binlog.BINLOG_CHECKSUM_ALG_CRC32
	d.shapes.setFormat(event)
	d.advance(header)
	// The server gives this time only in its first file after a start, and only to a reader that gets all of that file.
	const startTimeAt = headerSize + 52
	if binary.LittleEndian.Uint32(event[startTimeAt:]) != 0 && !d.behind() {
		d.temporary.restarted()
	}
	return d.skipEvent()
}

// advance moves the offset to an event's end. The header has only its low 32 bits, so a wrap-around is carried over.
func (d *decoder) advance(header *binlog.EventHeader) {
	if header.LogPos == 0 || header.Flags&binlog.LOG_EVENT_ARTIFICIAL_F != 0 {
		return
	}
	end := d.offset&^math.MaxUint32 | uint64(header.LogPos)
	if end < d.offset && d.offset+uint64(header.EventSize) >= end+1<<32 {
		end += 1 << 32
	}
	d.offset = max(d.offset, end)
}

// behind reports whether the position's file and offset are past the last event.
func (d *decoder) behind() bool { return d.out.at.passed(d.file, d.offset) }

// alreadyRead reports that the last event is before the position. That happens when the dump had to begin at the start
// of the file, since the offset did not fit in 32 bits.
func (d *decoder) alreadyRead() bool { return !d.out.at.byGTID && d.behind() }

// skipEvent moves the position over an event between transactions.
func (d *decoder) skipEvent() error {
	at := &d.out.at
	if d.txn.begun || d.txn.damaged || d.behind() {
		return nil
	}
	at.file, at.offset = d.file, d.offset
	return d.out.moved()
}

func (d *decoder) event(header *binlog.EventHeader, body []byte) error {
	switch header.EventType {
	case binlog.ROTATE_EVENT:
		return d.rotate(body)
	case binlog.HEARTBEAT_EVENT, binlog.HEARTBEAT_LOG_EVENT_V2:
		return d.heartbeat(header)
	case binlog.GTID_EVENT, binlog.ANONYMOUS_GTID_EVENT, binlog.GTID_TAGGED_LOG_EVENT, binlog.MARIADB_GTID_EVENT:
		return d.start(header, body)
	}
	d.advance(header)
	if d.txn.damaged || d.alreadyRead() {
		return nil
	}
	var err error
	if header.EventType == binlog.TRANSACTION_PAYLOAD_EVENT {
		err = d.shortPayload(body)
	} else {
		err = d.content(header, body)
	}
	if err != nil {
		return err
	}
	return d.finishIfComplete()
}

func (d *decoder) rotate(body []byte) error {
	if len(body) <= 8 {
		return errMalformed
	}
	if err := d.abandon(); err != nil {
		return err
	}
	d.file, d.offset = newLogFile(d.server, string(body[8:])), binary.LittleEndian.Uint64(body)
	return d.skipEvent()
}

// heartbeat handles the event that the server sends when it is idle, or after skipping GTIDs that the position already has.
func (d *decoder) heartbeat(header *binlog.EventHeader) error {
	if d.txn.damaged {
		d.offset = max(d.offset, uint64(header.LogPos))
		return d.abandon()
	}
	if d.out.at.byGTID && !d.txn.begun {
		d.offset = max(d.offset, uint64(header.LogPos))
	}
	return d.skipEvent()
}

// content handles the events that may also be inside a compressed transaction.
func (d *decoder) content(header *binlog.EventHeader, body []byte) error {
	switch header.EventType {
	case binlog.TABLE_MAP_EVENT:
		return d.shapes.mapTable(body)
	case binlog.WRITE_ROWS_EVENTv2, binlog.UPDATE_ROWS_EVENTv2, binlog.DELETE_ROWS_EVENTv2, binlog.PARTIAL_UPDATE_ROWS_EVENT,
		binlog.WRITE_ROWS_EVENTv1, binlog.UPDATE_ROWS_EVENTv1, binlog.DELETE_ROWS_EVENTv1, binlog.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1,
		binlog.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1, binlog.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1:
		if d.shapes.mariaDB { // its replicas log the time of the last write in place of the commit's
			d.txn.micros = int64(header.Timestamp) * 1e6
		}
		return d.rows(header.EventType, body)
	case binlog.QUERY_EVENT, binlog.MARIADB_QUERY_COMPRESSED_EVENT, binlog.EXECUTE_LOAD_QUERY_EVENT:
		return d.query(header, body)
	case binlog.XID_EVENT:
		d.txn.outcome, d.txn.xid = replication.Commit, cell.LittleEndian(body[:min(8, len(body))])
	case binlog.XA_PREPARE_LOG_EVENT:
		return d.txn.prepare(body)
	case binlog.INCIDENT_EVENT:
		if !d.txn.begun && d.behind() { // it has no GTID, so the server sends it again and again
			return nil
		}
		return d.skipGap(&replication.Gap{
			Cause:  "the server logged an incident at " + d.place() + ": it made changes that are missing from the binlog",
			Remedy: "see the server's error log for the cause, such as a full disk or max_binlog_stmt_cache_size"})
	case binlog.PREVIOUS_GTIDS_EVENT:
		if err := d.skipEvent(); err != nil {
			return err
		}
		if !d.out.at.byGTID {
			d.gtidSwitch.apply(&d.out.at, body)
			d.out.unreported++
		}
	case binlog.STOP_EVENT, binlog.INTVAR_EVENT, binlog.RAND_EVENT, binlog.USER_VAR_EVENT, binlog.BEGIN_LOAD_QUERY_EVENT,
		binlog.APPEND_BLOCK_EVENT, binlog.DELETE_FILE_EVENT, binlog.IGNORABLE_EVENT, binlog.ROWS_QUERY_EVENT,
		binlog.TRANSACTION_CONTEXT_EVENT, binlog.VIEW_CHANGE_EVENT, binlog.MARIADB_ANNOTATE_ROWS_EVENT,
		binlog.MARIADB_BINLOG_CHECKPOINT_EVENT, binlog.MARIADB_GTID_LIST_EVENT, binlog.MARIADB_START_ENCRYPTION_EVENT:
	default:
		if header.Flags&binlog.LOG_EVENT_IGNORABLE_F == 0 {
			return badEvent(fmt.Sprintf("is of type %d, which this ecad does not know", header.EventType))
		}
	}
	return nil
}

// skipGap is for a gap that is one event wide: the rest of its transaction can still be read.
func (d *decoder) skipGap(gap *replication.Gap) error {
	if !d.txn.explicit {
		d.txn.outcome = replication.Commit
	}
	if d.txn.acceptedGap == gap.Cause {
		return nil
	}
	d.txn.acceptedGap = gap.Cause
	return d.out.offerGap(gap)
}

// place names the transaction being read.
func (d *decoder) place() string {
	if d.txn.hasGTID {
		return d.txn.gtid.lastGTID(d.shapes.mariaDB)
	}
	return fmt.Sprintf("%s:%d", d.file.name, cmp.Or(d.txn.start, d.offset))
}
