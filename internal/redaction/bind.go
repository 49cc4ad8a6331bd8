package redaction

import (
	"maps"
	"reflect"
	"slices"

	"ecad/change"
)

// Bind takes a config, and the shapes that its tables have at the end of the log. A name that the config adds is
// redacted at once. One that it removes stays redacted until Settle, since the backlog may still use it.
//
// It reports whether the config differs from the last. If so it has called Revert, and the stream must go back to the last Keep.
func (t *Tracker) Bind(settings map[change.TableName]Settings, shapes []*change.Table) bool {
	if t.wanted != nil && reflect.DeepEqual(settings, t.wanted) {
		return false
	}
	t.Revert()
	t.wanted, t.catalog = settings, map[change.TableName]*change.Table{}
	for _, shape := range shapes {
		t.catalog[shape.TableName] = shape
	}
	k := t.kept
	for name, wanted := range settings {
		if _, tracked := k.tables[name]; !tracked && len(wanted.Redact) > 0 {
			k.tables[name] = table{Name: name, Secrets: t.orphans(t.catalog[name])}
		}
	}
	for name := range k.tables {
		k.bind(name, settings[name], t.catalog[name])
	}
	if t.Empty() {
		t.catalog = nil
	}
	return true
}

// orphans handles a table that is new in the config, and may be a redacted table under a new name. It returns as
// suspects the secret columns of the tables that have gone, if this one has columns of those names. With column numbers
// there is no need to guess.
func (t *Tracker) orphans(present *change.Table) (secrets []secretColumn) {
	if present == nil || present.Numbering != nil {
		return nil
	}
	for _, other := range t.kept.tables {
		for _, s := range other.Secrets {
			if t.catalog[other.Name] == nil && present.ColumnIndex(s.Column) >= 0 {
				secrets = merged(secrets, []secretColumn{{s.Column, origin{From: s.From, Suspect: true}}})
			}
		}
	}
	return secrets
}

// releases returns a test for the secret columns that a config stops redacting: those that it has taken out of redact
// or put into reveal. Taking a name out of redact also releases its suspects, since whoever does that knows where the
// values are.
func releases(lost, revealed []string) func(secretColumn) bool {
	return func(s secretColumn) bool {
		return slices.Contains(lost, s.Column) || slices.Contains(revealed, s.Column) || s.Suspect && slices.Contains(lost, s.From)
	}
}

// edits returns the names that a config takes out of redact, and those that it puts into reveal.
func (t table) edits(wanted Settings) (lost, revealed []string) {
	return missing(merged(t.Redact, t.Fresh), wanted.Redact), missing(wanted.Reveal, t.Reveal)
}

func (k knowledge) bind(name change.TableName, wanted Settings, present *change.Table) {
	known := k.tables[name]
	lost, revealed := known.edits(wanted)
	gained := missing(wanted.Redact, known.Redact)
	known.Redact, known.Fresh = merged(known.Redact, gained), merged(known.Fresh, slices.Concat(gained, lost))
	if present != nil && present.Numbering != nil {
		id := present.Numbering.Table
		k.relations[id] = k.relations[id].released(present.Numbering, releases(lost, revealed)).named(present.Numbering, wanted.Redact)
		if known.Relation == id { // the numbers cover the earlier names
			known.Redact = missing(known.Redact, lost)
		}
	} else if present != nil && gained == nil {
		// If the config adds no name, and the column that it takes out is still in the same place, this is not a rename.
		known.Redact = without(known.Redact, func(name string) bool {
			return slices.Contains(lost, name) && present.ColumnIndex(name) >= 0 && present.ColumnIndex(name) == slices.Index(known.Columns, name)
		})
	}
	k.tables[name] = known
}

// Pending reports whether a config waits for Settle.
func (t *Tracker) Pending() bool { return t.catalog != nil }

// Settle says that the last Keep has reached the position where the log ended at Bind, so the log now uses the config's
// column names. It reports whether a transaction that was read since that Keep must be read again.
func (t *Tracker) Settle() (again bool) {
	if !t.Pending() {
		return false
	}
	again = t.forked
	t.Revert()
	k, used := t.kept, map[uint32]bool{}
	for name, known := range k.tables {
		again = again || len(known.Fresh) > 0 || !slices.Equal(known.Reveal, t.wanted[name].Reveal)
		k.settle(name, t.wanted[name], t.catalog[name])
		used[k.tables[name].Relation] = true
	}
	maps.DeleteFunc(k.relations, func(id uint32, _ relation) bool { return !used[id] })
	t.catalog = nil
	return again
}

func (k knowledge) settle(name change.TableName, wanted Settings, present *change.Table) {
	known := k.tables[name]
	released := releases(known.edits(wanted))
	switch {
	case present == nil:
	case present.Numbering != nil:
		now, numbers := present.Numbering, k.relations[present.Numbering.Table]
		if numbers.Base == nil || numbers.Base.Last <= now.Last || known.Relation != now.Table { // else the stream has seen a newer shape
			known, numbers, _ = known.meet(present, numbers, wanted)
		}
		numbers.Secrets = without(numbers.Secrets, func(s secretNumber) bool {
			return s.Number <= now.Last && !slices.ContainsFunc(now.Columns, func(c change.NumberedColumn) bool { return c.Number == s.Number })
		})
		k.relations[now.Table] = numbers.released(now, released).named(now, wanted.Redact)
	case len(known.Columns) == 0:
		known.Columns, known.Added, known.Replaced = namesOf(present), nil, false
	}
	known.Redact, known.Reveal, known.Secrets = wanted.Redact, wanted.Reveal, without(known.Secrets, released)
	known.Fresh, known.Earlier = nil, nil
	k.tables[name] = known
	if len(known.Redact)+len(known.Secrets) == 0 {
		delete(k.tables, name)
	}
}
