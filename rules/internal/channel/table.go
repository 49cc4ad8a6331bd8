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
	channel *Channel
	copy    *tablecopy.Copy
	shelf   *shelf
	context *eval.Context
	row     expr.Slot
	params  []*expr.Program
	broker  *expr.Program
	reading reading
}

// reading is stored under termsKey. It describes the last time that the whole table was read.
type reading struct {
	Epoch uint64 `json:"epoch"`
	Terms []byte `json:"terms"`
}

func (c compiler) compileTable() {
	rt, source := c.rule.Runtime, c.source.Subscriptions
	if source == nil || source.Table.Value == "" {
		return
	}
	scope := c.scope.EmptyScope() // without txn: a row always makes the same subscription
	t := &subscriptionTable{channel: c.Channel, copy: c.copies.Copy(scope.Compiler, source.Table), shelf: newShelf(c.rule, "table", false), context: rt.NewContext(scope.Names)}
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
	spelt := kind == change.TimeKind || kind == change.TimeOfDayKind || kind == change.DurationKind
	return given.Fits(want) || want.Fits(given) || spelt && given.Fits(expr.Text)
}

func (t *subscriptionTable) compileBroker(scope *compile.Scope, source *config.SubscriptionTable) {
	t.broker = scope.Compile(source.Broker)
	if t.broker == nil {
		if source.Broker == nil && t.channel.kept.period == 0 {
			scope.Mistakes.Add(source.At, "%v", errUnheard)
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
	r.params, r.epoch = change.MapValue(names, values), t.reading.Epoch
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
	if len(row.Table.Key) == 0 { // it was dropped, so the copy is about to be taken anew
		return row.AppendJSON(nil)
	}
	return action.AppendRowKey(nil, row)
}

func (t *subscriptionTable) before(c *change.Change) {
	if s := &t.channel.subscriptions; c.Op == change.Truncate {
		t.shelf.each(func(id []byte, _ record) { s.remove(t.shelf, id) })
	}
}

func (t *subscriptionTable) after(c *change.Change) {
	s := &t.channel.subscriptions
	if c.Op == change.Truncate || c.Op == change.Update && bytes.Equal(c.Old.Data, c.New.Data) {
		return
	}
	id := idOf(c.Row())
	if c.Op == change.Delete {
		s.remove(t.shelf, id)
		return
	}
	r, err := t.recordOf(c.New)
	if c.Op == change.Update {
		// An update that leaves the subscription as it is does not interrupt it: the row may be a from row too.
		if old, oldErr := t.recordOf(c.Old); err == nil && oldErr == nil && sameSubscription(&old, &r) && bytes.Equal(id, idOf(c.Old)) {
			return
		} else if oldID := idOf(c.Old); !bytes.Equal(id, oldID) {
			s.remove(t.shelf, oldID)
		}
	}
	if err == nil {
		err = s.store(t.shelf, id, r)
	}
	if err != nil {
		s.remove(t.shelf, id)
		t.channel.refuse(id, &r, err)
	} else {
		s.remove(s.put, id)
	}
}

// start reads the whole table if the copy, or how its rows become subscriptions, is not as it was. What is left
// with an earlier epoch is dropped as the subscriptions are loaded.
func (t *subscriptionTable) start() {
	if t == nil {
		return
	}
	c, s := t.channel, &t.channel.subscriptions
	if stored := t.shelf.space.Get([]byte{termsKey}); stored != nil {
		c.rule.Runtime.Damaged("the subscriptions of "+c.rule.Name, json.Unmarshal(stored, &t.reading))
	}
	terms := sha256.Sum256(fmt.Appendf(s.terms(), "%d %q", t.copy.Generation(), t.context.Programs))
	if bytes.Equal(terms[:], t.reading.Terms) {
		return
	}
	t.reading = reading{t.reading.Epoch + 1, terms[:]}
	stored, _ := json.Marshal(t.reading) // it has nothing that could fail
	t.shelf.space.Set([]byte{termsKey}, stored)
	wasEmpty := t.shelf.count.Value() == 0 && t.copy.Unique()
	t.copy.Scan(func(row change.Row) bool {
		t.reread(row, wasEmpty)
		return true
	})
}

func (t *subscriptionTable) reread(row change.Row, isNew bool) {
	c, s, id := t.channel, &t.channel.subscriptions, idOf(row)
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
	r.since = c.kept.Last
	if !isNew {
		if old, replaces = t.shelf.get(id); replaces {
			r.since = old.since
		}
	}
	t.shelf.set(id, &r, !replaces)
	s.remove(s.put, id)
	if c.source.Initial && (!replaces || !sameSubscription(&old, &r)) {
		s.newcomers.add(s.newcomers.encode(m))
		c.hook.Schedule()
	}
}
