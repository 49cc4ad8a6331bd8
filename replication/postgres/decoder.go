package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/jackc/pglogrepl"

	"ecad/change"
	"ecad/replication"
)

const messagePrefix = "ecad."

// metaPrefix marks the message that is a transaction's txn.meta.
const metaPrefix = "ecad"

var errMalformed = errors.New("the server sent a malformed replication message")

// decoder turns the messages of pgoutput, protocol 1, into events.
type decoder struct {
	watched   map[change.TableName]bool
	bareNames map[string]bool // of the watched tables, without their schemas
	keysOnly  replication.KeysOnly
	// matched has the matched tables by OID, if the reader wants Missed events.
	matched map[uint32]change.TableName
	// returnPrefix is that of the message which says that a withdrawn table is published again.
	returnPrefix string

	describe  func(context.Context, *relation, *typeCatalog) (*shape, error)
	emit      func(context.Context, *replication.Event) error
	acceptGap func(*replication.Gap) bool
	// nameNow returns a table's present name, or the zero name if it is gone.
	nameNow func(context.Context, *relation) (change.TableName, error)

	// addOrigins gives the shape of a bound relation its Origins.
	addOrigins func(context.Context, *relation) error

	partitions *partitionLog

	at      position      // after the last transaction or progress emitted
	emitted atomic.Uint64 // the LSN of at, for other goroutines
	skipped pglogrepl.LSN // the log holds nothing for us up to here

	inTransaction bool
	xid           uint32
	commitLSN     pglogrepl.LSN
	committed     pgTime
	hasEvents     bool

	relations map[uint32]*relation
	announced *relation // the relation in the previous message, ignoring Type messages
	types     *typeCatalog
	text      *transcoder
	rows      rowWriter
	variants  change.Variants
	event     replication.Event
}

func newDecoder(request *replication.StreamRequest, from position, describe func(context.Context, *relation, *typeCatalog) (*shape, error)) *decoder {
	d := &decoder{
		watched: map[change.TableName]bool{}, bareNames: map[string]bool{}, describe: describe, emit: request.Emit, acceptGap: request.AcceptGap,
		keysOnly: request.KeysOnly, at: from, relations: map[uint32]*relation{}, types: newTypeCatalog(), partitions: &partitionLog{},
	}
	d.moveTo(from.lsn)
	for _, table := range request.Tables {
		d.watched[table], d.bareNames[table.Name] = true, true
	}
	if request.Matches != nil {
		d.matched = map[uint32]change.TableName{}
		for table, oid := range request.Matched {
			d.matched[oid] = table
		}
	}
	return d
}

func (d *decoder) decode(ctx context.Context, message []byte) error {
	in := wireReader{rest: message}
	switch kind := in.byte(); kind {
	case 'B':
		d.commitLSN, d.committed, d.xid = in.lsn(), in.time(), in.uint32()
		if in.short || d.inTransaction {
			return errMalformed
		}
		d.inTransaction, d.hasEvents = true, false
		return nil
	case 'C':
		return d.commit(ctx, &in)
	case 'I', 'U', 'D':
		return d.write(ctx, kind, &in)
	case 'T':
		return d.truncate(ctx, &in)
	case 'M':
		return d.message(ctx, &in)
	case 'R':
		return d.relation(ctx, &in)
	case 'Y':
		d.types.logged[in.uint32()] = change.TableName{Schema: in.text(), Name: in.text()}
		return nil
	case 'O', 'A': // an origin; a Stream Abort, which version 18 may send though it streamed nothing
		return nil
	default:
		return fmt.Errorf("%w: its kind is %q", errMalformed, kind)
	}
}

// isRepeat reports a transaction from before the stream's start. The server should not send one, but ecad does not rely on that.
func (d *decoder) isRepeat() bool { return d.commitLSN < d.at.lsn }

func (d *decoder) emitInTransaction(ctx context.Context) error {
	if !d.inTransaction {
		return errMalformed
	}
	if err := d.text.failure(); err != nil || d.isRepeat() {
		return err
	}
	d.hasEvents = true
	return d.emit(ctx, &d.event)
}

func (d *decoder) commit(ctx context.Context, in *wireReader) error {
	_, _, end, committed := in.byte(), in.lsn(), in.lsn(), in.time()
	if in.short || !d.inTransaction {
		return errMalformed
	}
	d.inTransaction = false
	if !d.hasEvents {
		d.skipTo(end)
		return nil
	}
	var buffer [32]byte
	id := strconv.AppendUint(buffer[:0], uint64(d.xid), 10)
	both := string(appendLSN(id, end))
	d.moveTo(end)
	d.event = replication.Event{
		Kind:   replication.Commit,
		Commit: change.Commit{ID: both[:len(id)], Position: both[len(id):], Time: committed.time()},
		End:    d.at,
	}
	return d.emit(ctx, &d.event)
}

func (d *decoder) moveTo(lsn pglogrepl.LSN) {
	d.at.lsn = lsn
	d.emitted.Store(uint64(lsn))
}

// skipTo notes that the server has read this far.
func (d *decoder) skipTo(lsn pglogrepl.LSN) {
	if !d.inTransaction {
		d.skipped = max(d.skipped, lsn)
	}
}

// reportProgress emits the position that skipTo has noted, if it is new.
func (d *decoder) reportProgress(ctx context.Context) error {
	if d.inTransaction || d.skipped <= d.at.lsn {
		return nil
	}
	d.moveTo(d.skipped)
	d.event = replication.Event{Kind: replication.Progress, End: d.at}
	return d.emit(ctx, &d.event)
}

func (d *decoder) message(ctx context.Context, in *wireReader) error {
	flags, _, prefix, payload := in.byte(), in.lsn(), in.text(), in.counted()
	if in.short {
		return errMalformed
	}
	if prefix == d.returnPrefix && flags&1 != 0 {
		oid, _ := strconv.ParseUint(string(payload), 10, 32) // no table has 0
		return d.reportMissed(ctx, uint32(oid))
	}
	// One that is not transactional would have survived a rollback.
	name, ours := strings.CutPrefix(prefix, messagePrefix)
	if prefix == metaPrefix {
		name, ours = "", len(payload) > 0 // ecad itself sends an empty one, to flush the log
	} else if name == "" {
		ours = false
	}
	if flags&1 == 0 || !ours {
		return nil
	}
	d.event = replication.Event{Kind: replication.Message, Name: d.text.string(ctx, name), Payload: bytes.Clone(d.text.payload(ctx, payload))}
	return d.emitInTransaction(ctx)
}

func (d *decoder) relation(ctx context.Context, in *wireReader) error {
	r := readRelation(in)
	if in.short {
		return errMalformed
	}
	r.xid, r.name = d.xid, change.TableName{Schema: d.text.string(ctx, r.name.Schema), Name: d.text.string(ctx, r.name.Name)}
	for i := range r.columns {
		r.columns[i].Name = d.text.string(ctx, r.columns[i].Name)
	}
	if err := d.text.failure(); err != nil {
		return err
	}
	previous := d.relations[r.oid]
	if previous != nil {
		r.partial = previous.partial
	}
	if err := d.bind(ctx, r); err != nil {
		return err
	}
	if r.shape != nil && previous != nil && previous.shape != nil && sameShape(previous.shape.table, r.shape.table) {
		r.shape.table = previous.shape.table
	}
	d.relations[r.oid], d.announced = r, r
	return nil
}

// bind gives the relation a shape if it is watched.
func (d *decoder) bind(ctx context.Context, r *relation) (err error) {
	// The log has the name that the table had then. Its writes from before it was renamed to a watched name count too.
	if !d.watched[r.name] && d.nameNow != nil {
		now, err := d.nameNow(ctx, r)
		if err != nil {
			return err
		}
		if d.watched[now] {
			r.name = now
		}
	}
	if d.watched[r.name] {
		r.shape, err = d.describe(ctx, r, d.types)
	}
	r.keysOnly = d.keysOnly[r.name]
	if err != nil || r.shape == nil || !r.keysOnly {
		return err
	}
	r.takeLoggedKey()
	return d.addOrigins(ctx, r)
}

// written returns the relation that a write or a truncate names. The server does not describe a table again when its
// schema is renamed, so one that is unwatched only because of its schema's name is looked up in each transaction.
func (d *decoder) written(ctx context.Context, in *wireReader) (*relation, error) {
	r := d.relations[in.uint32()]
	if in.short || r == nil {
		return nil, errMalformed
	}
	if r.shape == nil && r.xid != d.xid && d.bareNames[r.name.Name] {
		r.xid = d.xid
		if err := d.bind(ctx, r); err != nil {
			return nil, err
		}
	}
	return r, d.reportRenamed(ctx, r)
}

// reportRenamed is for a write to a matched table that has lost its name. Nobody sees that write, so should the table
// get its name back before ecad has looked at the catalog, it must count as a new one all the same.
func (d *decoder) reportRenamed(ctx context.Context, r *relation) error {
	if r.shape != nil || r.renamedIn == d.xid {
		return nil
	}
	r.renamedIn = d.xid
	return d.reportMissed(ctx, r.oid)
}

func (d *decoder) reportMissed(ctx context.Context, oid uint32) error {
	table, matched := d.matched[oid]
	if !matched {
		return nil
	}
	d.event = replication.Event{Kind: replication.Missed, Change: change.Change{Table: &change.Table{TableName: table}}}
	return d.emitInTransaction(ctx)
}

func (d *decoder) truncate(ctx context.Context, in *wireReader) error {
	d.announced = nil
	count, _ := in.uint32(), in.byte()
	for ; count > 0; count-- {
		r, err := d.written(ctx, in)
		if err != nil {
			return err
		}
		if r.shape == nil {
			continue
		}
		d.partitions.noteTruncate(r.oid, d.xid)
		d.event = replication.Event{Kind: replication.Write, Change: change.Change{Op: change.Truncate, Table: r.shape.table}}
		if err := d.emitInTransaction(ctx); err != nil {
			return err
		}
	}
	return nil
}
