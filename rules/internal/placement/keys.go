package placement

import (
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
)

const (
	rowKey      = "the row's key"
	externalKey = "its key reads a query or a get"
)

func nameOf(key *expr.Program) string {
	if key == nil {
		return rowKey
	}
	return key.String()
}

func isKeyless(shape *change.Table) bool { return len(shape.Key) == 0 }

// whyNoRowKey says why all the rule's occurrences have one default key, if they do. A wildcard may come to match other tables.
func (r Rule) whyNoRowKey() string {
	switch s := r.Selector; {
	case s.Event != "":
		return "its events have no key; set by to what tells them apart"
	case s.Selection == nil && len(s.Shapes) > 0 && !slices.ContainsFunc(s.Shapes, func(shape *change.Table) bool { return !isKeyless(shape) }):
		return "its rows have no key; set by, or the table's key"
	}
	return ""
}

// mayChangeRowKey reports whether Debezium's records of one change may have two keys, or none.
func (r Rule) mayChangeRowKey() bool {
	s := r.Selector
	return s.Logged || s.Selection != nil || slices.ContainsFunc(s.Shapes, isKeyless)
}

// divideStateless is for a row or event rule without a gate.
func (r Rule) divideStateless() (whyWhole string) {
	var keys []string
	readsExternal, readsItem := r.Lookups.Reading(lookup.IsExternal), false
	for _, a := range r.Do.Actions {
		key := a.KeyProgram(r.Context.Names)
		if readsExternal(key) || key.Mentions(r.Context.BySlot) && readsExternal(r.Context.ByProgram) {
			return externalKey
		}
		readsItem = readsItem || a.ForEach != nil && key.Mentions(a.ForEach.Slot)
		if !slices.Contains(keys, nameOf(key)) {
			keys = append(keys, nameOf(key))
		}
	}
	if why := r.whyNoRowKey(); why != "" && slices.Equal(keys, []string{rowKey}) {
		return why
	}
	r.Division, r.SpreadBy = runtime.ByAction, "each action's key"
	if len(keys) == 1 && !readsItem {
		r.Division, r.SpreadBy = runtime.ByFiring, keys[0]
	}
	shardsShare := r.Division == runtime.ByAction || r.Do.HasDebezium() && r.mayChangeRowKey()
	if shardsShare && slices.ContainsFunc(r.Lookups.Lookups, lookup.IsExternal) {
		return "one firing's actions may differ in their keys, and each shard would ask its query or get"
	}
	return ""
}

// divideByGate is for a row or event rule with for, at, debounce or throttle.
func (r Rule) divideByGate() (whyWhole string) {
	names := r.Context.Names
	by := new(action.Action).KeyProgram(names)
	r.SpreadBy = nameOf(by)
	readsCopy := r.Lookups.Reading(func(l *lookup.Lookup) bool { return l.Copy != nil }, names.TxnSlots[:]...)
	switch {
	case by == nil && r.whyNoRowKey() != "":
		return r.whyNoRowKey()
	case r.Lookups.Reading(lookup.IsExternal)(by):
		return externalKey
	case readsCopy(by) && (r.Source.Waits() || r.Source.Debounce != nil):
		return "its by reads a lookup or txn, which may give the action another key by the time that it fires"
	case r.mayLackKeyColumn():
		return fmt.Sprintf("%s is null for some of its changes, which wait under the row's key all the same; write by: key", by)
	case by == nil && r.Selector.Logged && len(r.Resolve.Actions) > 0:
		return "with net: false, an update of a row's key resolves the old key's wait under the new key"
	case (r.Do.HasDebezium() || r.Resolve.HasDebezium()) && (by != nil || r.mayChangeRowKey()):
		return "its records in Debezium's format may have other keys than its state"
	}
	for _, a := range r.Do.Actions {
		if key := a.KeyProgram(names); nameOf(key) != r.SpreadBy && (by != nil || !r.givesRowKey(key, r.Source.Waits())) {
			return keysDiffer(key, r.SpreadBy)
		}
	}
	// A row that leaves a wait has another value of by, unless the gate supplies that.
	for _, a := range r.Resolve.Actions {
		switch key := a.KeyProgram(names); {
		case a.IsKeyedByDefault(names), by == nil && (key == nil || r.givesRowKey(key, false)):
		case nameOf(key) == r.SpreadBy:
			return fmt.Sprintf("the key %s of a resolve may have changed since the wait began; remove that key, to have the wait's", key)
		default:
			return keysDiffer(key, r.SpreadBy)
		}
	}
	return ""
}

func keysDiffer(key *expr.Program, stateKey string) string {
	return fmt.Sprintf("an action goes by %s, but its state by %s", nameOf(key), stateKey)
}

// keyColumn reports whether a program reads just the one key column of the rule's tables, and from which row.
func (r Rule) keyColumn(program *expr.Program) (_ eval.Image, isKeyColumn bool) {
	s := r.Selector
	if program == nil || s.Selection != nil || len(s.Shapes) == 0 {
		return 0, false
	}
	use, isField := program.Field()
	image, isImage := r.Context.Images[use.Slot]
	if r.Context.Keys[use.Slot] {
		image, isImage = eval.EitherImage, true
	}
	return image, isField && isImage && len(use.Path) == 1 && !slices.ContainsFunc(s.Shapes, func(shape *change.Table) bool {
		return len(shape.Key) != 1 || shape.Columns[shape.Key[0]].Name != use.Path[0]
	})
}

// givesRowKey reports whether a key is the row's in every firing. hasNew says that those always have a new row.
func (r Rule) givesRowKey(key *expr.Program, hasNew bool) bool {
	image, isKeyColumn := r.keyColumn(key)
	ops := r.Selector.Ops
	return isKeyColumn && (r.Source.Waits() || !ops.Has(change.Truncate)) &&
		(image == eval.EitherImage || image == eval.NewImage && (hasNew || !r.Source.Waits() && !ops.Has(change.Delete)))
}

// mayLackKeyColumn reports whether by is the key column of a row that some firings lack.
func (r Rule) mayLackKeyColumn() bool {
	image, isKeyColumn := r.keyColumn(r.Context.ByProgram)
	if !isKeyColumn || len(r.Selector.Tables) != 1 {
		return false
	}
	ops := r.Selector.Ops
	return image == eval.OldImage && (ops.Has(change.Insert) || r.Selector.Logged) ||
		image == eval.NewImage && !r.Source.Waits() && ops.Has(change.Delete)
}

// divideByTrigger is for a pattern or a window, whose state has the key of its steps or its group.
func (r Rule) divideByTrigger() (whyWhole string) {
	if window := r.Source.Window; window != nil {
		groups := window.GroupBy.Names()
		if len(groups) == 0 {
			return "its window has no group_by"
		}
		if r.SpreadBy = strings.Join(groups, ", "); len(groups) == 1 {
			r.KeySpellings = groups
		}
	}
	names := r.Context.Names
	if by := names.ByProgram; by != nil && !slices.Contains(r.KeySpellings, by.String()) {
		return fmt.Sprintf("its by is %s, but its state goes by %s", by, r.SpreadBy)
	}
	for _, a := range r.actions() {
		if key := a.KeyProgram(names); key != nil && !slices.Contains(r.KeySpellings, key.String()) {
			return keysDiffer(key, r.SpreadBy)
		}
	}
	return ""
}
