package channel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/eval"
)

// maxIDsPerAction is how many subscriptions one action names.
const maxIDsPerAction = 1000

// kind says how a result has changed.
type kind uint8

const (
	added kind = iota
	updated
	removed
	current
	failed
	kinds
)

var kindNames = [kinds]string{"added", "updated", "removed", "current", "failed"}

// notification is what subscribers receive for one combination of rows. For a failure, the text is the cause.
type notification struct {
	kind   kind
	text   string
	broker int
	repeat int // counts from 0 among the results of rows that share their keys
}

// outgoing groups the subscribers of one combination of rows by notification, so that one action serves many.
type outgoing struct {
	combination, partition string
	initial                bool
	batches                []batch
	indexes                map[notification]int // into batches; nil until there are several
	data, identity, params []byte
}

// batch is a notification and the subscriptions that get it.
type batch struct {
	notification
	ids [][]byte
}

// notificationFor returns an entry's notification, and whether the subscribers want it.
func (c *Channel) notificationFor(e *entry, initial bool) (_ notification, wanted bool) {
	what, side := updated, e.after
	switch {
	case e.after.state == whereFailed:
		return notification{kind: failed, text: e.after.text}, true
	case e.before == e.after && e.after.state != dataFailed, !e.before.exists() && !e.after.exists():
		return notification{}, false
	case c.source.Every != nil:
		what = current
	case !e.before.exists():
		what = added
	case !e.after.exists():
		what, side = removed, e.before
	}
	wanted = initial || c.notify[what]
	if side.state == dataFailed {
		what = failed
	}
	return notification{kind: what, text: side.text}, wanted
}

// notifyMembers empties the diff, and sends its actions to a set of members.
func (c *Channel) notifyMembers(to *memberSet, initial bool) {
	out := &c.outgoing
	out.initial = initial
	last, repeat := "", 0
	paired := pairing{visit: func(e *entry) {
		n, wanted := c.notificationFor(e, initial)
		if !wanted {
			return
		}
		if e.key[:e.rowsAt] != last {
			last, repeat = e.key[:e.rowsAt], 0
		}
		n.repeat = repeat
		repeat++
		if combination := e.key[:e.paramsAt]; combination != out.combination || len(out.batches) == 0 {
			c.sendBatches()
			out.combination, out.partition = combination, e.partition
		}
		out.params = append(out.params[:0], e.key[e.paramsAt:e.rowsAt]...)
		to.eachWithParams(out.params, func(m member) bool {
			if n.kind != failed {
				n.broker = m.broker
			}
			out.add(n, m.id)
			return true
		})
	}}
	c.diff.drain(paired.add)
	paired.flush()
	c.sendBatches()
	c.partition.combination = "" // drop the cached text: equal keys can differ in it, as 1.0 and 1.00 do
}

func (out *outgoing) add(n notification, id []byte) {
	at := len(out.batches) - 1
	if at < 0 || out.batches[at].notification != n {
		at = out.batchFor(n)
	}
	out.batches[at].ids = append(out.batches[at].ids, id)
}

func (out *outgoing) batchFor(n notification) int {
	if len(out.batches) == 1 {
		out.indexes = map[notification]int{out.batches[0].notification: 0}
	}
	at, known := out.indexes[n]
	if known {
		return at
	}
	at = len(out.batches)
	if at > 0 {
		out.indexes[n] = at
	}
	out.batches = slices.Grow(out.batches, 1)[:at+1]
	out.batches[at] = batch{n, out.batches[at].ids[:0]}
	return at
}

func (c *Channel) sendBatches() {
	out := &c.outgoing
	for i := range out.batches {
		b := &out.batches[i]
		slices.SortFunc(b.ids, bytes.Compare)
		for ids := range slices.Chunk(b.ids, maxIDsPerAction) {
			c.send(b.notification, ids)
		}
		clear(b.ids)
		if cap(b.ids) > maxIDsPerAction {
			b.ids = nil
		}
	}
	out.batches, out.indexes = out.batches[:0], nil
	if cap(out.batches) > maxReusedEntries {
		out.batches = nil
	}
}

func (c *Channel) send(n notification, ids [][]byte) {
	out := &c.outgoing
	if n.kind == failed {
		c.fail(ids, errors.New(n.text))
		return
	}
	out.data = append(append(append(out.data[:0], `{"change":"`...), kindNames[n.kind]...), `","result":`...)
	out.data = append(appendIDs(append(out.data, n.text...), ids), '}')
	// A subscription gets one notification for a combination in a cycle, apart from repeats. So the first
	// subscription's id makes the action's identity unique.
	out.identity = codec.AppendBytes(codec.AppendString(append(out.identity[:0], byte(n.kind)), out.combination), ids[0])
	if n.repeat > 0 {
		out.identity = binary.AppendUvarint(out.identity, uint64(n.repeat))
	}
	if out.initial && c.table != nil { // the table may be scanned twice at the same clock time
		out.identity = append(binary.AppendUvarint(out.identity, c.table.lastScan.Epoch), c.table.lastScan.Fingerprint...)
	}
	sequence, err := c.rule.Send(c.subscriptions.brokers[n.broker], out.identity, []byte(out.partition), out.data)
	if err != nil {
		c.fail(ids, err)
	} else if n.broker == 0 || c.results.forBrokers {
		c.results.add(sequence, n, out.partition, ids)
	}
}

func appendIDs(dst []byte, ids [][]byte) []byte {
	dst, separator := append(dst, `,"subscriptions":`...), byte('[')
	for _, id := range ids {
		dst, separator = change.AppendJSONString(append(dst, separator), unsafe.String(unsafe.SliceData(id), len(id))), ','
	}
	return append(dst, ']')
}

func (c *Channel) fail(ids [][]byte, cause error) {
	data, _ := change.ParseJSON(append(appendIDs(change.AppendJSONString([]byte(`{"key":`), c.outgoing.partition), ids), '}')) // it is well formed
	c.rule.Fail(&eval.Occurrence{Data: data}, cause)
}
