package window

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/core"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/tablecopy"
	"ecad/rules/internal/window/cache"
)

// The first byte of a standing aggregate's keys. They are stored in data_dir: never reuse one.
const (
	basisKey    = 'l'
	totalsKeys  = 't'
	countKeys   = 'v'
	extremeKeys = 'm'
	watcherKeys = 'w'
)

// standing is size: all. It keeps each group's totals as rows of a table's copy come and go.
type standing struct {
	*output
	*input
	runtime *core.Runtime
	space   *core.Space
	pool    *cache.Pool
	hook    *core.Hook
	copy    *tablecopy.Copy // nil while the rule is disabled
	columns []column        // one for each call; that of count() has no argument
	totals  *cache.Table[totals]
	counts  *cache.Table[occurrences] // of each distinct value
	basis   basis
	started uint64 // the moment

	row       change.Row
	old, new  contribution
	touched   sorter
	lookups   []*lookup.Lookup
	watches   []*watch
	touchAll  bool
	reoffer   bool // for starts anew, so it must hear of every group
	rewatched bool // the lookups were edited, which is no change to the data
	scratch   []byte
}

// basis is what the stored totals were derived from.
type basis struct {
	Generation uint64   `json:"generation"` // of the copy
	Lookups    string   `json:"lookups"`
	Awaited    string   `json:"awaited"` // the digest of what for waits on
	Looked     []uint64 `json:"looked"`  // the generations of the lookups' copies
}

// contribution is what one row gives.
type contribution struct {
	counts bool
	row    change.Row
	key    []byte
	group  []change.Value
	values []change.Value // by column
}

func compileStanding(rule *core.Rule, source *config.Rule) *standing {
	rt := rule.Runtime
	s := &standing{runtime: rt, pool: windowsOf(rt).pool, input: compileInput(rt, source, true)}
	s.context.Provide(s.rowSlot, func() (change.Value, error) { return change.RowValue(s.row), nil })
	s.output, rule.Kind = compileOutput(rule, source, s.input), "standing"
	s.setBounds(change.Value{}, change.Value{})
	fingerprint := fmt.Sprintf("%q %t %q", s.selector.Tables, rule.Enabled, s.fingerprint())
	for i := range s.calls {
		c := column{}
		if columns := columnsOf(&s.calls[i], s.labels[i]); len(columns) > 0 {
			c = columns[0]
		}
		s.columns, fingerprint = append(s.columns, c), fingerprint+fmt.Sprintf(" %q", c.key)
	}
	fingerprint += fmt.Sprintf("%q %q", s.names, s.inner.Programs)
	s.space = rule.Space(core.SpaceClaim{Name: "standing/" + rule.Name, Fingerprint: fingerprint})
	s.totals = cache.NewTable(s.pool, rt, s.space, totalsKeys, s.space.Gauge("groups"), s.totalsFormat())
	s.counts = cache.NewTable(s.pool, rt, s.space, countKeys, s.space.Gauge("distinct_values"), occurrencesFormat)
	s.touched = sorter{runtime: rt, space: s.space, groups: s.groups}
	s.hook = rule.NewHook(core.AfterRows, s.fireTouched)
	if rule.Enabled {
		s.copy = tablecopy.Of(rt).Copy(source.On.Table[0])
		s.copy.ReadsIn(s.context, s.rowSlot)
		s.copy.Listen(tablecopy.Listener{Before: s.apply})
		rule.Inspectors = append(rule.Inspectors, s.inspect)
		rt.OnStart(s.start)
	}
	return s
}

// start derives the totals from the copy, if that is new. Only the groups that then differ fire.
func (s *standing) start() {
	var old basis
	if stored := s.space.Get([]byte{basisKey}); stored != nil {
		s.runtime.Damaged("a standing aggregate", json.Unmarshal(stored, &old))
	}
	s.basis, s.started = basis{Generation: s.copy.Generation()}, s.runtime.Moment.Serial
	s.startWatches()
	if s.waits {
		s.basis.Awaited = digest(fmt.Sprintf("%q", []*expr.Program{s.rule.When, s.rule.ByProgram()}))
	}
	stored, _ := json.Marshal(s.basis) // numbers and names cannot fail
	s.space.Set([]byte{basisKey}, stored)
	isNew := s.space.Fresh || old.Generation != s.basis.Generation
	if isNew {
		if !s.space.Fresh {
			s.space.Discard(extremesPrefix(old.Generation))
			s.dropCounts()
		}
		s.copy.Scan(func(row change.Row) bool {
			s.move(&change.Change{Op: change.Insert, Table: row.Table, New: row})
			return true
		})
	}
	s.rewatched, s.reoffer = old.Lookups != s.basis.Lookups, s.waits && old.Awaited != s.basis.Awaited
	s.touchAll = isNew || s.rewatched || s.reoffer || !slices.Equal(old.Looked, s.basis.Looked)
	if s.touchAll {
		s.hook.Touch()
	}
}

// dropCounts uses the sorter as a list on disk, since a table cannot be edited while it is walked.
func (s *standing) dropCounts() {
	keys := sorter{runtime: s.runtime, space: s.space}
	s.counts.Each(func(count *cache.Record[occurrences]) { keys.addKey(count.Key) })
	keys.drain(func(next *item) bool {
		count := s.counts.Edit([]byte(next.key))
		count.Value = 0
		s.counts.Changed(count)
		s.pool.Trim()
		return true
	})
}

func (s *standing) apply(c *change.Change) {
	if c.Op != change.Truncate {
		if !sameRow(c.Old, c.New) {
			s.move(c)
		}
		return
	}
	s.copy.Scan(func(row change.Row) bool {
		s.move(&change.Change{Op: change.Delete, Table: row.Table, Old: row})
		return true
	})
}

func sameRow(a, b change.Row) bool { return a.Table == b.Table && bytes.Equal(a.Data, b.Data) }

// move retracts the old row and adds the new one.
func (s *standing) move(c *change.Change) {
	_ = s.evaluate(c.Old, &s.old) // a row that fails was never added, and had its dead letter then
	if err := s.evaluate(c.New, &s.new); err != nil {
		s.rule.Fail(&core.Occurrence{Change: c}, err)
	}
	if s.old.counts && s.new.counts && bytes.Equal(s.old.key, s.new.key) {
		s.edit(&s.old, &s.new)
		return
	}
	if s.old.counts {
		s.edit(&s.old, nil)
	}
	if s.new.counts {
		s.edit(nil, &s.new)
	}
}

func (s *standing) evaluate(row change.Row, into *contribution) error {
	into.counts, into.row, s.row = false, row, row
	if !row.Exists() {
		return nil
	}
	s.context.Bind(nil)
	holds, err := s.context.Holds("when", s.when)
	if holds {
		err = s.evaluateGroup()
	}
	if !holds || err != nil {
		return err
	}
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
	into.counts = true
	return nil
}

// editTotals returns a group's record. Totals from an earlier copy count for nothing.
func (s *standing) editTotals(key []byte) *cache.Record[totals] {
	group := s.totals.Edit(key)
	if t := &group.Value; t.generation != s.basis.Generation || t.tallies == nil {
		t.generation, t.rows, t.tallies = s.basis.Generation, 0, make([]tally, len(s.columns))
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
		if in != nil && out != nil && same(in.values[i], out.values[i]) {
			continue
		}
		if out != nil {
			s.count(i, &t.tallies[i], out, -1)
		}
		if in != nil {
			s.count(i, &t.tallies[i], in, +1)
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

// same tells 1 from 1.0, which print differently.
func same(a, b change.Value) bool {
	var x, y [32]byte
	return a.Kind() == b.Kind() && change.Equal(a, b) && bytes.Equal(a.AppendText(x[:0]), b.AppendText(y[:0]))
}

func (s *standing) touch(group *cache.Record[totals]) {
	if t, serial := &group.Value, s.runtime.Moment.Serial; t.touched != serial {
		t.touched = serial
		s.touched.add(item{key: group.Key, values: t.group})
		s.hook.Touch()
	}
}

func (s *standing) fireTouched() {
	if s.touchAll {
		s.totals.Each(func(group *cache.Record[totals]) { s.touched.add(item{key: group.Key, values: group.Value.group}) })
	}
	// A start has no position of its own, and the clock may not have moved since the last.
	s.identify(0, 0)
	if s.runtime.Moment.Serial == s.started {
		s.identity = fmt.Append(s.identity, s.runtime.Started.UnixMicro(), s.basis, digest(s.space.Fingerprint))
	}
	s.touched.drain(func(touched *item) bool {
		s.fire(s.editTotals([]byte(touched.key)))
		s.pool.Trim()
		return s.runtime.State.Err() == nil
	})
	s.touchAll, s.rewatched, s.reoffer = false, false, false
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
	told, looked := markOf(s.scratch), s.rewatch(group)
	differs := told != t.told || looked != t.looked && !s.rewatched || s.reoffer
	if t.rows == 0 {
		differs = t.told != mark{}
	}
	if differs {
		s.offerBound(group.Key, failure)
	}
	if t.rows == 0 {
		*t = totals{}
	} else if t.looked = looked; !s.rule.Paused() || t.told == (mark{}) {
		t.told = told
	}
	s.totals.Changed(group)
}

// mark stands for some values.
type mark [12]byte

func markOf(encoded []byte) mark {
	sum := sha256.Sum256(encoded)
	return mark(sum[:len(mark{})])
}
