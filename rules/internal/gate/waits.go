package gate

import (
	"bytes"
	"encoding/binary"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

// phase says whether a wait has fired. The numbers are stored in data_dir: append only.
type phase byte

const (
	unfired phase = iota
	fired         // under for or at; no timer is set
	rearmed       // under at: it has fired, and waits for another deadline. Its resolve is still to come
)

// wait is the record that for, at and debounce store for a key.
type wait struct {
	phase phase
	since time.Time
	timer keyspace.Timer
	// deadline is when the wait ends, as a reserved timer. When an event extends the wait, only deadline moves, and
	// timer is set again once it is due. That spares a busy key two writes for each event.
	deadline   keyspace.Timer
	openedBy   eval.ID // the Identity of its firing
	keyText    string
	occurrence *eval.Occurrence
	at         int64 // the value of the rule's at, or 0; see never
}

// waits stores a gate's waits and their timers.
type waits struct {
	rule     *runtime.Rule
	keys     *keyer
	throttle *throttle // may be nil
	space    *keyspace.Space
	records  keyspace.Records
	// waiting counts the waits with a timer, and firing those that have fired.
	waiting, firing *keyspace.Gauge
}

func newWaits(rule *runtime.Rule, keys *keyer, limit *throttle, space *keyspace.Space) *waits {
	ws := &waits{rule: rule, keys: keys, throttle: limit, space: space, records: space.Records(), waiting: space.Gauge("waiting")}
	rule.Runtime.OnPrune(ws.prune)
	return ws
}

func (ws *waits) empty() bool {
	return ws.waiting.Value() == 0 && (ws.firing == nil || ws.firing.Value() == 0)
}

func (ws *waits) load(stored []byte) *wait {
	if ws.empty() {
		return nil
	}
	return ws.decode(ws.records.Get(stored))
}

func (ws *waits) decode(record []byte) *wait {
	if record == nil {
		return nil
	}
	rt, r := ws.rule.Runtime, codec.NewReader(record)
	w := &wait{phase: phase(r.Byte()), since: time.UnixMicro(r.Varint()).UTC()}
	copy(w.timer[:], r.Bytes())
	if copy(w.deadline[:], r.Bytes()) == 0 {
		w.deadline = w.timer
	}
	copy(w.openedBy[:], r.Bytes())
	w.keyText, w.occurrence = r.String(), rt.ReadOccurrence(r)
	if r.Len() > 0 {
		w.at = r.Varint()
	}
	if rt.Damaged("a wait of the rule "+ws.rule.Name, r.Err()) {
		return nil
	}
	return w
}

func (ws *waits) save(stored []byte, w *wait) {
	var deadline []byte
	if w.deadline != w.timer {
		deadline = w.deadline[:]
	}
	record := binary.AppendVarint(append(ws.rule.Runtime.Buffer(), byte(w.phase)), w.since.UnixMicro())
	record = codec.AppendBytes(codec.AppendBytes(codec.AppendBytes(record, w.timer[:]), deadline), w.openedBy[:])
	record = ws.rule.Runtime.AppendOccurrence(codec.AppendString(record, w.keyText), w.occurrence)
	if w.at != 0 {
		record = binary.AppendVarint(record, w.at)
	}
	ws.records.Set(stored, bytes.Clone(record))
}

// open begins a wait, which the caller then saves.
func (ws *waits) open(k key, o *eval.Occurrence) *wait {
	ws.waiting.Add(1)
	return &wait{since: ws.rule.Runtime.Clock, openedBy: ws.rule.IDOf(o), keyText: ws.keys.text(o, k), occurrence: o}
}

func (ws *waits) setTimer(stored []byte, w *wait, due time.Time) {
	w.timer = ws.space.SetTimer(due, stored)
	w.deadline = w.timer
}

// remove ends a wait whose timer, if it has one, is not yet due.
func (ws *waits) remove(stored []byte, w *wait) {
	ws.records.Delete(stored)
	if w.phase == fired {
		ws.firing.Add(-1)
	} else {
		ws.space.CancelTimer(w.timer)
		ws.waiting.Add(-1)
	}
}

// loadIfDue returns the wait whose timer has just fired. If the wait was extended or the key is throttled, it sets the
// timer again and returns nil.
func (ws *waits) loadIfDue(stored []byte) *wait {
	w := ws.load(stored)
	if w == nil {
		ws.rule.Runtime.Damaged("a wait of the rule "+ws.rule.Name, codec.ErrCorrupt)
		return nil
	}
	if w.deadline != w.timer {
		w.timer = w.deadline
		ws.space.StartTimer(w.timer, stored)
	} else if until := ws.throttle.until(stored); until.After(ws.rule.Runtime.Clock) {
		ws.setTimer(stored, w, until)
	} else {
		return w
	}
	ws.save(stored, w)
	return nil
}

// fire runs the rule's actions for a wait's stored occurrence.
func (ws *waits) fire(stored []byte, w *wait) {
	o := *w.occurrence
	o.Identity = w.openedBy[:]
	ws.rule.Context.Bind(&o)
	ws.rule.Fire(ws.rule.Do)
	ws.throttle.recordFiring(stored, w.keyText)
}

// eachTruncated visits the waits whose latest change was to the truncated table.
func (ws *waits) eachTruncated(truncate *change.Change, visit func(stored []byte, w *wait)) {
	if ws.empty() {
		return
	}
	table, prefix := truncate.Table.TableName, tablePrefix(change.TableName{})
	if ws.keys.isRowKey(truncate) {
		prefix = tablePrefix(table)
	}
	each := func(stored, record []byte) bool {
		// Clone the record: an event that resolve emits shares its memory, and outlives the visit.
		if w := ws.decode(bytes.Clone(record)); w != nil && w.occurrence.Change.Table.TableName == table {
			visit(stored, w)
		}
		return ws.rule.Runtime.State.Err() == nil
	}
	if column, _ := ws.rule.Context.ByColumn(); column != "" {
		prefix = nil // the column may have been the key for some rows and not others, so scan all
	}
	ws.records.ScanPrefix(prefix, each)
}

func (ws *waits) describe(stored, record []byte, state, awaited string) runtime.Waiting {
	w := ws.decode(record)
	if w == nil {
		return runtime.Waiting{}
	}
	described := runtime.Waiting{Key: w.keyText, State: "firing", For: "the condition to stop holding", Since: w.since, Data: w.occurrence.DataJSON()}
	if w.phase != fired {
		described.State, described.For, described.Until = state, awaited, later(w.deadline.Due(), ws.throttle.until(stored))
	}
	return described
}
