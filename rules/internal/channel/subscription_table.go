package channel

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/action"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/tablecopy"
)

// subscriptionTable keeps a subscription for each row of a table.
type subscriptionTable struct {
	channel  *Channel
	copy     *tablecopy.Copy
	store    *subscriptionStore
	context  *eval.Context
	row      expr.Slot
	params   []*expr.Program
	broker   *expr.Program
	lastScan tableScan
}

// tableScan describes the last scan of the whole table. It is stored under fingerprintKey.
type tableScan struct {
	Epoch       uint64 `json:"epoch"`
	Fingerprint []byte `json:"terms"`
}

func (c compiler) compileTable() {
	rt, source := c.rule.Runtime, c.source.Subscriptions
	if source == nil || source.Table.Value == "" {
		return
	}
	scope := c.scope.EmptyScope() // without txn: a row always makes the same subscription
	t := &subscriptionTable{channel: c.Channel, copy: c.copies.Copy(scope.Compiler, source.Table), store: newSubscriptionStore(c.rule, "table", false), context: rt.NewContext(scope.Names)}
	c.table = t
	if t.copy.Shape != nil && len(t.copy.Shape.Key) == 0 {
		scope.Mistakes.Add(source.Table.At, "the table %s has no key to give its subscriptions ids; add a primary key, or set its key under tables", source.Table.Value)
	}
	t.row = scope.Symbols.Declare("row", t.copy.Type())
	t.copy.ReadsIn(scope.Names, t.row)
	for i, name := range c.params.names {
		expression, _ := source.Params.Get(name)
		program, want := scope.Compile(&expression), c.params.wants[i]
		t.params = append(t.params, program)
		if program != nil && !mayFit(program.Type(), want.Type) {
			scope.Mistakes.Add(expression.At, "where needs the parameter %s to be %s, but this is %s; convert it, or correct where", name, want.Type, program.Type())
		}
	}
	t.compileBroker(scope, source)
	t.copy.Listen(tablecopy.Listener{Before: t.before, After: t.after})
}

func mayFit(given, want expr.Type) bool {
	kind, _ := want.Kind()
	writtenAsText := kind == change.TimeKind || kind == change.TimeOfDayKind || kind == change.DurationKind
	return given.Fits(want) || want.Fits(given) || writtenAsText && given.Fits(expr.Text)
}

func (t *subscriptionTable) compileBroker(scope *compile.Scope, source *config.SubscriptionTable) {
	t.broker = scope.Compile(source.Broker)
	if t.broker == nil {
		if source.Broker == nil && t.channel.results.retention == 0 {
			scope.Mistakes.Add(source.At, "%v", errNoBroker)
		}
		return
	}
	if !t.broker.Type().Fits(expr.Text) {
		scope.Mistakes.Add(source.Broker.At, `broker must be text that names a sink, such as '"pager"', but this is %s`, t.broker.Type())
	} else if name, isConstant := t.broker.Constant(); isConstant && !name.IsNull() {
		if err := scope.Config.CheckBroker(name.Text()); err != nil {
			scope.Mistakes.Add(source.Broker.At, "%v", err)
		}
	}
}

func (t *subscriptionTable) recordOf(row change.Row) (r record, err error) {
	frame, names := t.context.Frame, t.channel.params.names
	frame.Set(t.row, change.RowValue(row))
	values := make([]change.Value, len(names))
	for i, program := range t.params {
		value, err := program.Eval(frame)
		if kind := value.Kind(); err == nil && (kind == change.MapKind || kind == change.ListKind) {
			value, err = change.ParseJSON(value.AppendJSON(nil)) // it may hold the row, whose shape is not stored
		}
		values[i] = value
		if err != nil {
			return r, fmt.Errorf("params.%s: %w", names[i], err)
		}
	}
	r.params, r.epoch = change.MapValue(names, values), t.lastScan.Epoch
	if t.broker == nil {
		return r, nil
	}
	broker, err := t.broker.Eval(frame)
	if err != nil {
		return r, fmt.Errorf("broker: %w", err)
	}
	if !broker.IsNull() {
		r.broker = string(broker.AppendText(nil))
	}
	return r, nil
}

func idOf(row change.Row) []byte {
	if len(row.Table.Key) == 0 { // the table's key was dropped, so the copy is about to get a new snapshot
		return row.AppendJSON(nil)
	}
	return action.AppendRowKey(nil, row)
}

func (t *subscriptionTable) before(c *change.Change) {
	if c.Op == change.Truncate {
		t.store.each(func(id []byte, _ record) { t.channel.subscriptions.remove(t.store, id) })
	}
}

func (t *subscriptionTable) after(c *change.Change) {
	s := &t.channel.subscriptions
	if c.Op == change.Truncate || c.Op == change.Update && bytes.Equal(c.Old.Data, c.New.Data) || t.channel.isOnReader() {
		return
	}
	id, keepsID := idOf(c.Row()), false
	if c.Op == change.Update {
		oldID := idOf(c.Old)
		if keepsID = bytes.Equal(id, oldID); !keepsID {
			s.remove(t.store, oldID)
		}
	}
	if !t.channel.owns(id) {
		return
	}
	if c.Op == change.Delete {
		s.remove(t.store, id)
		return
	}
	r, err := t.recordOf(c.New)
	if keepsID && err == nil {
		// An update that does not change the subscription must not replace it. The table may also be under from, and
		// the subscriber would then miss this very change.
		if old, oldErr := t.recordOf(c.Old); oldErr == nil && sameSubscription(&old, &r) {
			return
		}
	}
	if err == nil {
		err = s.store(t.store, id, r)
	}
	if err != nil {
		s.remove(t.store, id)
		t.channel.refuse(id, &r, err)
	} else {
		s.remove(s.fromAPI, id)
	}
}

// start scans the whole table if the copy is new, or if the config that turns rows into subscriptions has changed.
// subscriptions.load then drops the records that still have an earlier epoch.
func (t *subscriptionTable) start() {
	if t == nil || t.channel.isOnReader() {
		return
	}
	c, s := t.channel, &t.channel.subscriptions
	if stored := t.store.space.Get([]byte{fingerprintKey}); stored != nil {
		c.rule.Runtime.Damaged("the subscriptions of "+c.rule.Name, json.Unmarshal(stored, &t.lastScan))
	}
	fingerprint := sha256.Sum256(fmt.Appendf(s.fingerprint(), "%d %q", t.copy.Generation(), t.context.Programs))
	if bytes.Equal(fingerprint[:], t.lastScan.Fingerprint) {
		return
	}
	t.lastScan = tableScan{t.lastScan.Epoch + 1, fingerprint[:]}
	stored, _ := json.Marshal(t.lastScan) // it has nothing that could fail
	t.store.space.Set([]byte{fingerprintKey}, stored)
	wasEmpty := t.store.count.Value() == 0 && t.copy.Unique()
	t.copy.Scan(func(row change.Row) bool {
		t.loadRow(row, wasEmpty)
		return true
	})
}

func (t *subscriptionTable) loadRow(row change.Row, isNew bool) {
	c, s, id := t.channel, &t.channel.subscriptions, idOf(row)
	if !c.owns(id) {
		return
	}
	r, err := t.recordOf(row)
	var m member
	if err == nil {
		m, err = s.fit(nil, id, &r)
	}
	if err != nil {
		c.refuse(id, &r, err)
		return
	}
	var old record
	replaces := false
	r.since = c.results.Last
	if !isNew {
		if old, replaces = t.store.get(id); replaces {
			r.since = old.since
		}
	}
	t.store.set(id, &r, !replaces)
	s.remove(s.fromAPI, id)
	if c.source.Initial && (!replaces || !sameSubscription(&old, &r)) {
		s.addPending(m)
	}
}
