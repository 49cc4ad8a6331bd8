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

// wait is what for and debounce keep for a key.
type wait struct {
	fired bool // for has fired, and no timer is set
	since time.Time
	timer keyspace.Timer
	// wanted is when the wait ends. Where that has moved past the timer, the timer is set again when it is due,
	// which spares a busy key two writes an event.
	wanted     keyspace.Timer
	opening    eval.ID
	keyText    string
	occurrence *eval.Occurrence
}

// waits stores them.
type waits struct {
	rule    *runtime.Rule
	keys    *keyer
	quiet   *throttle // may be nil
	space   *keyspace.Space
	records keyspace.Records
	// waiting counts those with a timer, and firing the others.
	waiting, firing *keyspace.Gauge
	scratch         []byte
}

func newWaits(rule *runtime.Rule, keys *keyer, quiet *throttle, space *keyspace.Space) *waits {
	return &waits{rule: rule, keys: keys, quiet: quiet, space: space, records: space.Records(), waiting: space.Gauge("waiting")}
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
	w := &wait{fired: r.Byte() != 0, since: time.UnixMicro(r.Varint()).UTC()}
	copy(w.timer[:], r.Bytes())
	if copy(w.wanted[:], r.Bytes()) == 0 {
		w.wanted = w.timer
	}
	copy(w.opening[:], r.Bytes())
	w.keyText, w.occurrence = r.String(), rt.ReadOccurrence(r)
	if rt.Damaged("a wait of the rule "+ws.rule.Name, r.Err()) {
		return nil
	}
	return w
}

func (ws *waits) save(stored []byte, w *wait) {
	var fired byte
	if w.fired {
		fired = 1
	}
	var wanted []byte
	if w.wanted != w.timer {
		wanted = w.wanted[:]
	}
	record := binary.AppendVarint(append(ws.scratch[:0], fired), w.since.UnixMicro())
	record = codec.AppendBytes(codec.AppendBytes(codec.AppendBytes(record, w.timer[:]), wanted), w.opening[:])
	record = ws.rule.Runtime.AppendOccurrence(codec.AppendString(record, w.keyText), w.occurrence)
	ws.records.Set(stored, bytes.Clone(record))
	if cap(record) < 1<<16 {
		ws.scratch = record
	}
}

// open begins a wait, which the caller then saves.
func (ws *waits) open(k key, o *eval.Occurrence) *wait {
	ws.waiting.Add(1)
	return &wait{since: ws.rule.Runtime.Clock, opening: ws.rule.IDOf(o), keyText: ws.keys.text(o, k), occurrence: o}
}

func (ws *waits) setTimer(stored []byte, w *wait, due time.Time) {
	w.timer = ws.space.SetTimer(due, stored)
	w.wanted = w.timer
}

// remove ends a wait whose timer, if it has one, is not yet due.
func (ws *waits) remove(stored []byte, w *wait) {
	ws.records.Delete(stored)
	if w.fired {
		ws.firing.Add(-1)
	} else {
		ws.space.CancelTimer(w.timer)
		ws.waiting.Add(-1)
	}
}

// ripe returns the wait whose timer is due, unless that has to be set again.
func (ws *waits) ripe(stored []byte) *wait {
	w := ws.load(stored)
	if w == nil {
		ws.rule.Runtime.Damaged("a wait of the rule "+ws.rule.Name, codec.ErrCorrupt)
		return nil
	}
	if w.wanted != w.timer {
		w.timer = w.wanted
		ws.space.StartTimer(w.timer, stored)
	} else if until := ws.quiet.until(stored); until.After(ws.rule.Runtime.Clock) {
		ws.setTimer(stored, w, until)
	} else {
		return w
	}
	ws.save(stored, w)
	return nil
}

// fire runs the rule's actions for the occurrence that a wait has kept.
func (ws *waits) fire(stored []byte, w *wait) {
	o := *w.occurrence
	o.Identity = w.opening[:]
	ws.rule.Context.Bind(&o)
	ws.rule.Fire(ws.rule.Do)
	ws.quiet.begin(stored, w.keyText)
}

// eachOf visits the waits whose latest change was to the table.
func (ws *waits) eachOf(truncate *change.Change, visit func(stored []byte, w *wait)) {
	if ws.empty() {
		return
	}
	table, prefix := truncate.Table.TableName, tablePrefix(change.TableName{})
	if ws.keys.isRowKey(truncate) {
		prefix = tablePrefix(table)
	}
	each := func(stored, record []byte) bool {
		// An event that resolve emits shares the record, and outlives the visit.
		if w := ws.decode(bytes.Clone(record)); w != nil && w.occurrence.Change.Table.TableName == table {
			visit(stored, w)
		}
		return ws.rule.Runtime.State.Err() == nil
	}
	if column, _ := ws.rule.Context.ByColumn(); column != "" {
		prefix = nil // whether the column is the key was decided row by row
	}
	ws.records.ScanPrefix(prefix, each)
}

func (ws *waits) describe(stored, record []byte, state, awaited string) runtime.Waiting {
	w := ws.decode(record)
	if w == nil {
		return runtime.Waiting{}
	}
	described := runtime.Waiting{Key: w.keyText, State: "firing", For: "the condition to stop holding", Since: w.since, Data: w.occurrence.DataJSON()}
	if !w.fired {
		described.State, described.For, described.Until = state, awaited, later(w.wanted.Due(), ws.quiet.until(stored))
	}
	return described
}
