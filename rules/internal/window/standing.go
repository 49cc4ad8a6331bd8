package window

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/tablecopy"
	"ecad/rules/internal/window/cache"
)

// The first byte of a standing aggregate's keys. They are stored in data_dir: never reuse one.
const (
	inputsKey    = 'l'
	totalsKeys   = 't'
	countKeys    = 'v'
	oldValueKeys = 'm'
	treeKeys     = 'o'
	watcherKeys  = 'w'
)

// standing is a window of size: all. The table's copy calls apply with each change, which updates the totals of the
// row's group. After the cycle's rows, fireTouched offers the groups whose aggregates or lookups differ from before.
type standing struct {
	*output
	*input
	runtime    *runtime.Runtime
	space      *keyspace.Space
	pool       *cache.Pool
	hook       *runtime.Hook
	copy       *tablecopy.Copy // nil while the rule is disabled
	columns    []column        // one for each call; that of count() has no argument
	totals     *cache.Table[totals]
	counts     *cache.Table[refCount] // of each distinct value
	trees      valueTrees
	inputs     standingInputs
	startCycle uint64

	row            change.Row
	old, new       contribution
	touched        sorter
	lookups        []*lookup.Lookup
	watches        []*lookupWatch
	answerHashes   map[string]shortHash // of this cycle; see hashAnswers
	touchAll       bool                 // every group is to be looked at
	reoffer        bool                 // the for was edited and has lost its waits, so every group must be offered
	lookupsEdited  bool                 // a group is then not offered merely because its lookups' hash differs
	scratch, order []byte
}

// standingInputs is what the stored totals were derived from. Its values, in this order, go into the ids of a start's actions.
type standingInputs struct {
	Generation        uint64   `json:"generation"` // of the copy
	Lookups           string   `json:"lookups"`    // a digest of their definitions
	Condition         string   `json:"awaited"`    // the digest of what for waits on
	LookupGenerations []uint64 `json:"looked"`
}

// contribution is what one row adds to its group.
type contribution struct {
	grouped  bool // the row exists, passes when and is of one of this shard's groups
	included bool // and no aggregate has failed on it
	row      change.Row
	key      []byte
	group    []change.Value
	values   []change.Value // by column
}

func (all *Set) compileStanding(scope *compile.Scope, rule *runtime.Rule, source *config.Rule) *standing {
	rt := rule.Runtime
	in := compileInput(scope.Compiler, rt, source, nil)
	s := &standing{runtime: rt, pool: all.budget.pool, input: in.input}
	in.scope.Provide(s.rowSlot, func(*eval.Context) (change.Value, error) { return change.RowValue(s.row), nil })
	s.output, rule.Kind = compileOutput(scope, rule, source, in), "standing"
	s.setBounds(change.Value{}, change.Value{})
	fingerprint := fmt.Sprintf("%s %t %q", s.selector.TablesFingerprint(), rule.Enabled, s.fingerprint())
	for i := range s.calls {
		c := column{}
		if columns := columnsOf(&s.calls[i], s.labels[i]); len(columns) > 0 {
			c = columns[0]
		}
		s.columns, fingerprint = append(s.columns, c), fingerprint+fmt.Sprintf(" %q", c.key)
	}
	fingerprint += fmt.Sprintf("%q %q", s.names, s.inner.Programs)
	s.space = rule.Space(keyspace.Claim{Name: "standing/" + rule.Name, Fingerprint: fingerprint})
	s.totals = cache.NewTable(s.pool, rt, s.space, totalsKeys, s.space.Gauge("groups"), s.totalsFormat())
	s.counts = cache.NewTable(s.pool, rt, s.space, countKeys, s.space.Gauge("distinct_values"), refCountFormat)
	s.trees = valueTrees{runtime: rt, pages: cache.NewTable(s.pool, rt, s.space, treeKeys, nil, valuePageFormat)}
	s.touched = sorter{runtime: rt, space: s.space, budget: &all.budget, groups: s.groups}
	s.hook = rule.NewHook(runtime.AfterRows, s.fireTouched)
	if rule.Enabled {
		s.copy = all.copies.Copy(scope.Compiler, source.On.Table[0])
		s.copy.ReadsIn(s.context.Names, s.rowSlot)
		s.copy.Listen(tablecopy.Listener{Before: s.apply})
		rule.Inspectors = append(rule.Inspectors, s.inspect)
		rt.OnStart(s.start)
		rt.OnPrune(s.prune)
	}
	return s
}

// start computes the totals from the copy, if either is new. Only the groups that then differ fire.
func (s *standing) start() {
	if s.elsewhere = s.rule.IsElsewhere(); s.elsewhere {
		s.space.Delete([]byte{inputsKey}) // any totals will be out of date
		return
	}
	var old standingInputs
	if stored := s.space.Get([]byte{inputsKey}); stored != nil {
		s.runtime.Damaged("a standing aggregate", json.Unmarshal(stored, &old))
	}
	s.inputs, s.startCycle = standingInputs{Generation: s.copy.Generation()}, s.runtime.Cycle.Serial
	s.startWatches()
	if s.hasFor {
		s.inputs.Condition = digest(fmt.Sprintf("%q", []*expr.Program{s.rule.When, s.rule.Context.ByProgram}))
	}
	stored, _ := json.Marshal(s.inputs) // numbers and names cannot fail
	s.space.Set([]byte{inputsKey}, stored)
	isNew := s.space.Fresh || old.Generation != s.inputs.Generation
	if s.discardValueKeys(old.Generation) && !isNew {
		s.buildTrees()
	}
	if isNew {
		dropAll(s, s.counts)
		dropAll(s, s.trees.pages)
		s.copy.Scan(func(row change.Row) bool {
			s.replaceRow(&change.Change{Op: change.Insert, Table: row.Table, New: row})
			return true
		})
	}
	s.lookupsEdited, s.reoffer = old.Lookups != s.inputs.Lookups, s.hasFor && old.Condition != s.inputs.Condition
	s.touchAll = isNew || s.lookupsEdited || s.reoffer || !slices.Equal(old.LookupGenerations, s.inputs.LookupGenerations)
	if s.touchAll {
		s.hook.Schedule()
	}
}

// dropAll lists the keys in a sorter first, since a cache.Table cannot be edited during Each.
func dropAll[T any](s *standing, table *cache.Table[T]) {
	keys := sorter{runtime: s.runtime, space: s.space, budget: s.touched.budget}
	table.Each(func(record *cache.Record[T]) { keys.addKey(record.Key) })
	keys.drain(func(next *item) bool {
		deleteRecord(table, next.key)
		s.pool.Trim()
		return s.runtime.State.Err() == nil
	})
}

func (s *standing) apply(c *change.Change) {
	if s.elsewhere {
		return
	}
	if c.Op != change.Truncate {
		if !sameRow(c.Old, c.New) {
			s.replaceRow(c)
		}
		return
	}
	s.copy.Scan(func(row change.Row) bool {
		s.replaceRow(&change.Change{Op: change.Delete, Table: row.Table, Old: row})
		return true
	})
}

func sameRow(a, b change.Row) bool { return a.Table == b.Table && bytes.Equal(a.Data, b.Data) }

// replaceRow retracts the old row and adds the new one.
func (s *standing) replaceRow(c *change.Change) {
	_ = s.evaluate(c.Old, &s.old) // a row that fails was never added, and had its dead letter then
	if err := s.evaluate(c.New, &s.new); err != nil && s.new.grouped {
		s.rule.Fail(&eval.Occurrence{Change: c}, err)
	} else if err != nil {
		s.rule.FailOnFirst(&eval.Occurrence{Change: c}, err)
	}
	if s.old.included && s.new.included && bytes.Equal(s.old.key, s.new.key) {
		s.edit(&s.old, &s.new)
		return
	}
	if s.old.included {
		s.edit(&s.old, nil)
	}
	if s.new.included {
		s.edit(nil, &s.new)
	}
}

func (s *standing) evaluate(row change.Row, into *contribution) error {
	into.grouped, into.included, into.row, s.row = false, false, row, row
	if !row.Exists() {
		return nil
	}
	s.context.Bind(nil)
	holds, err := s.context.Holds("when", s.when)
	if holds {
		err = s.evaluateGroup()
	}
	if !holds || err != nil || !s.owns(s.group) {
		return err
	}
	into.grouped = true
	into.key, into.group, into.values = append(into.key[:0], s.key...), append(into.group[:0], s.group...), into.values[:0]
	for i := range s.columns {
		value := one
		if c := &s.columns[i]; c.argument != nil {
			if value, err = c.evaluate(s.context.Frame); err != nil {
				return err
			}
		}
		into.values = append(into.values, value)
	}
	into.included = true
	return nil
}

// editTotals returns a group's record, zeroed if its totals are from an earlier generation of the copy.
func (s *standing) editTotals(key []byte) *cache.Record[totals] {
	group := s.totals.Edit(key)
	if t := &group.Value; t.generation != s.inputs.Generation || t.accumulators == nil {
		t.generation, t.rows, t.accumulators = s.inputs.Generation, 0, make([]accumulator, len(s.columns))
	}
	return group
}

// edit takes one row out of a group, puts one in, or both.
func (s *standing) edit(out, in *contribution) {
	either := in
	if in == nil {
		either = out
	}
	group := s.editTotals(either.key)
	t := &group.Value
	if !t.exists {
		t.exists, t.group = true, change.ListValue(either.group).Clone().Items()
	}
	for i := range s.columns {
		if in != nil && out != nil && identicalValues(in.values[i], out.values[i]) {
			continue
		}
		if out != nil {
			s.accumulate(i, &t.accumulators[i], out, -1)
		}
		if in != nil {
			s.accumulate(i, &t.accumulators[i], in, +1)
		}
	}
	if out == nil {
		t.rows++
	} else if in == nil {
		t.rows--
	}
	s.touch(group)
	s.totals.Changed(group)
	s.pool.Trim()
}

// identicalValues tells 1 from 1.0, which print differently.
func identicalValues(a, b change.Value) bool {
	var x, y [32]byte
	return a.Kind() == b.Kind() && change.Equal(a, b) && bytes.Equal(a.AppendText(x[:0]), b.AppendText(y[:0]))
}

func (s *standing) touch(group *cache.Record[totals]) {
	if t, serial := &group.Value, s.runtime.Cycle.Serial; t.touchedCycle != serial {
		t.touchedCycle = serial
		s.touched.add(item{key: group.Key, values: t.group})
		s.hook.Schedule()
	}
}

func (s *standing) fireTouched() {
	if s.touchAll {
		s.totals.Each(func(group *cache.Record[totals]) { s.touched.add(item{key: group.Key, values: group.Value.group}) })
	}
	// Two starts can have the same position and clock, so more must tell their actions' ids apart.
	s.identify(0, 0)
	if s.runtime.Cycle.Serial == s.startCycle {
		s.identity = fmt.Append(s.identity, s.runtime.Started.UnixMicro(), s.inputs, digest(s.space.Fingerprint))
	}
	s.touched.drain(func(touched *item) bool {
		s.fire(s.editTotals([]byte(touched.key)))
		s.pool.Trim()
		return s.runtime.State.Err() == nil
	})
	s.touchAll, s.lookupsEdited, s.reoffer = false, false, false
	s.answerHashes = nil
	for _, w := range s.watches {
		w.touched = nil
	}
}

// fire offers a group if it differs from what it was when last offered.
func (s *standing) fire(group *cache.Record[totals]) {
	t := &group.Value
	s.findExtremes(group)
	failure := s.bind(s.results(t))
	s.scratch = s.occurrence.Data.AppendHashKey(s.scratch[:0])
	if failure != nil {
		s.scratch = append(s.scratch, failure.Error()...)
	}
	aggregatesHash := shortHashOf(s.scratch)
	lookupsHash := s.rewatch(group) // which overwrites scratch
	differs := aggregatesHash != t.aggregatesHash || lookupsHash != t.lookupsHash && !s.lookupsEdited || s.reoffer
	if t.rows == 0 {
		differs = t.aggregatesHash != shortHash{}
	}
	if differs {
		s.offerBound(group.Key, failure)
	}
	if t.rows == 0 {
		*t = totals{}
	} else {
		t.lookupsHash = lookupsHash
		if !s.rule.Paused() || t.aggregatesHash == (shortHash{}) {
			t.aggregatesHash = aggregatesHash
		}
	}
	s.totals.Changed(group)
}

type shortHash [12]byte

func shortHashOf(encoded []byte) shortHash {
	sum := sha256.Sum256(encoded)
	return shortHash(sum[:len(shortHash{})])
}
