package mysql

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"time"

	binlog "github.com/go-mysql-org/go-mysql/replication"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/mysql/internal/statement"
)

// transaction is the group of events being read. Every group starts with a GTID event, if only an anonymous one.
type transaction struct {
	begun       bool
	explicit    bool // it ends with a commit or a rollback, and not with its first statement
	damaged     bool // it has an unreadable event, and is skipped
	hasGTID     bool
	gtid        span
	start       uint64
	micros      int64
	logged      time.Time // on MariaDB, where micros becomes the last write's
	acceptedGap string
	savepoints  savepoints

	outcome replication.EventKind // set by its last event
	xid     uint64
	xaName  string
}

func (d *decoder) start(header *binlog.EventHeader, body []byte) error {
	txn := transaction{begun: true, micros: int64(header.Timestamp) * 1e6}
	if err := txn.readGTID(header, body); err != nil {
		return err
	}
	at, before := &d.out.at, txn.gtid.first-1
	if d.lostGTID && at.byGTID && txn.gtid.first > 1 {
		// A GTID that could not be read was most likely the one before this. Without it the gap would come back.
		at.gtids = at.gtids.with(&span{origin: txn.gtid.origin, first: before, last: before})
	}
	d.lostGTID = false
	if err := d.abandon(); err != nil {
		return err
	}
	txn.start = d.offset
	d.advance(header)
	if !d.alreadyRead() {
		d.txn = txn
		d.shapes.forgetIDs()
	}
	return nil
}

func (t *transaction) readGTID(header *binlog.EventHeader, body []byte) error {
	var event binlog.GtidTaggedLogEvent
	switch header.EventType {
	case binlog.MARIADB_GTID_EVENT:
		if len(body) < 13 {
			return errMalformed
		}
		t.logged = time.Unix(int64(header.Timestamp), 0).UTC()
		t.hasGTID, t.explicit = true, body[12]&binlog.BINLOG_MARIADB_FL_STANDALONE == 0
		t.gtid = span{origin: origin{domain: binary.LittleEndian.Uint32(body[8:])}, last: binary.LittleEndian.Uint64(body), server: header.ServerID}
		return nil
	case binlog.GTID_TAGGED_LOG_EVENT:
		if err := safeParse(func() error { return event.Decode(body) }); err != nil {
			return err
		}
	default:
		if err := safeParse(func() error { return event.GTIDEvent.Decode(body) }); err != nil {
			return err
		}
	}
	if event.OriginalCommitTimestamp != 0 {
		t.micros = int64(event.OriginalCommitTimestamp)
	}
	t.hasGTID = header.EventType != binlog.ANONYMOUS_GTID_EVENT
	t.gtid = span{origin: origin{tag: event.Tag.String()}, first: uint64(event.GNO), last: uint64(event.GNO)}
	copy(t.gtid.uuid[:], event.SID)
	return nil
}

// safeParse runs one of go-mysql's parsers, which panic on short input and quote it in their errors.
func safeParse(parse func() error) (err error) {
	defer func() {
		if recover() != nil || err != nil {
			err = errMalformed
		}
	}()
	return parse()
}

func (t *transaction) prepare(body []byte) error {
	const idAt = 13
	if len(body) < idAt {
		return errMalformed
	}
	if onePhase := body[0] != 0; onePhase {
		t.outcome = replication.Commit
		return nil
	}
	order, id := binary.LittleEndian, body[idAt:]
	format, gtrid, bqual := order.Uint32(body[1:]), uint64(order.Uint32(body[5:])), uint64(order.Uint32(body[9:]))
	if gtrid+bqual > uint64(len(id)) {
		return errMalformed
	}
	t.outcome = replication.Prepare
	t.xaName = statement.XAName(hex.EncodeToString(id[:gtrid]), hex.EncodeToString(id[gtrid:gtrid+bqual]), strconv.FormatUint(uint64(format), 10))
	return nil
}

// finishIfComplete ends the transaction if its last event has been read.
func (d *decoder) finishIfComplete() error {
	txn, out := &d.txn, d.out
	if txn.outcome == 0 {
		if txn.begun {
			return nil
		}
		return d.skipEvent()
	}
	// Every XA outcome is emitted, since only the receiver knows whether that transaction prepared any rows.
	emitted := out.open || txn.xaName != ""
	if emitted {
		if err := out.flush(); err != nil {
			return err
		}
	}
	if txn.hasGTID && out.at.byGTID {
		out.at.gtids = out.at.gtids.with(&txn.gtid)
	}
	out.at.file, out.at.offset = d.file, d.offset
	last := replication.Event{Kind: txn.outcome, Name: txn.xaName}
	if emitted && (last.Kind == replication.Commit || last.Kind == replication.CommitPrepared) {
		last.Commit, last.Logged = d.commit(), txn.logged
	}
	*txn = (transaction{})
	if !emitted {
		return out.moved()
	}
	return out.end(last)
}

// commit describes the transaction. With a GTID it uses nothing that a replica would log differently, so ids survive a failover.
func (d *decoder) commit() change.Commit {
	commit := change.Commit{Time: time.UnixMicro(d.txn.micros).UTC()}
	if d.txn.hasGTID {
		commit.Position = d.txn.gtid.lastGTID(d.shapes.mariaDB)
		commit.ID = commit.Position
		return commit
	}
	commit.Position = d.out.at.coordinates()
	if d.txn.xid != 0 {
		commit.ID = strconv.FormatUint(d.txn.xid, 10)
	}
	return commit
}

// abandon ends a transaction that has no end of its own: a damaged one, or one that a crash cut short. The latter's
// GTID was never committed, and will be given out again.
func (d *decoder) abandon() error {
	if !d.txn.begun && !d.txn.damaged {
		return nil
	}
	d.txn = transaction{outcome: replication.Rollback, hasGTID: d.txn.hasGTID && d.txn.damaged, gtid: d.txn.gtid}
	return d.finishIfComplete()
}
