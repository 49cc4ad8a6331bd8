package redaction

import (
	"maps"
	"slices"

	"ecad/change"
)

// Bind takes a config, and the shapes that its tables have at the end of the log. What it adds is redacted at once.
// A name that it has lost may be a renamed column's, which the rows still to be read use, so that waits for Settle.
func (t *Tracker) Bind(settings map[change.TableName]Settings, shapes []*change.Table) {
	t.wanted, t.catalog, t.pending = settings, map[change.TableName]*change.Table{}, true
	for _, shape := range shapes {
		t.catalog[shape.TableName] = shape
	}
	if t.Empty() && !slices.ContainsFunc(slices.Collect(maps.Values(settings)), func(s Settings) bool { return len(s.Redact) > 0 }) {
		t.pending = false
		return
	}
	t.everywhere(func(k knowledge) {
		for name, wanted := range settings {
			if _, tracked := k.tables[name]; !tracked && len(wanted.Redact) > 0 {
				k.tables[name] = table{Name: name}
			}
		}
		for name := range k.tables {
			k.bind(name, settings[name], t.catalog[name])
		}
	})
}

func missing(names, from []string) []string {
	return without(names, func(name string) bool { return slices.Contains(from, name) })
}

// releases reports which marks a config lets go: those of the columns that it has taken out of redact or put into
// reveal, and the suspects of the former, since whoever edits that name knows where the values are.
func releases(lost, revealed []string) func(mark) bool {
	return func(m mark) bool {
		return slices.Contains(lost, m.Column) || slices.Contains(revealed, m.Column) || m.Suspect && slices.Contains(lost, m.From)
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
	known.Fresh = merged(known.Fresh, gained)
	if lost == nil {
		known.Redact = merged(known.Redact, gained)
	}
	if present != nil && present.Numbering != nil {
		id := present.Numbering.Table
		k.relations[id] = k.relations[id].named(present.Numbering, wanted.Redact, releases(lost, revealed))
		if known.Relation == id { // the numbers cover the earlier names
			known.Redact = missing(known.Redact, lost)
		}
	} else if present != nil && gained == nil {
		// A name that is only taken out, and stands where it stood, is no rename.
		known.Redact = without(known.Redact, func(name string) bool {
			return slices.Contains(lost, name) && present.ColumnIndex(name) >= 0 && present.ColumnIndex(name) == slices.Index(known.Columns, name)
		})
	}
	known.Fresh = merged(known.Fresh, lost) // so that Settle still finds them lost
	k.tables[name] = known
}

// Pending reports whether a config waits for Settle.
func (t *Tracker) Pending() bool { return t.pending }

// Settle says that the stream has reached the place in the log of which the last Bind spoke.
func (t *Tracker) Settle() {
	if !t.pending {
		return
	}
	t.everywhere(func(k knowledge) {
		used := map[uint32]bool{}
		for name := range k.tables {
			k.settle(name, t.wanted[name], t.catalog[name])
			used[k.tables[name].Relation] = true
		}
		maps.DeleteFunc(k.relations, func(id uint32, _ relation) bool { return !used[id] })
	})
	t.catalog, t.pending = nil, false
}

func (k knowledge) settle(name change.TableName, wanted Settings, present *change.Table) {
	known := k.tables[name]
	released := releases(known.edits(wanted))
	switch {
	case present == nil:
	case present.Numbering != nil:
		var numbers relation
		known, numbers, _ = known.meet(present, k.relations[present.Numbering.Table], wanted.Reveal)
		numbers.Secrets = without(numbers.Secrets, func(s secret) bool {
			exists := slices.ContainsFunc(present.Numbering.Columns, func(c change.NumberedColumn) bool { return c.Number == s.Number })
			return !exists && s.Number <= present.Numbering.Last
		})
		k.relations[known.Relation] = numbers.named(present.Numbering, wanted.Redact, released)
	case len(known.Columns) == 0:
		known.Columns, known.Added, known.Replaced = namesOf(present), nil, false
	}
	known.Redact, known.Reveal, known.Fresh, known.Marks = wanted.Redact, wanted.Reveal, nil, without(known.Marks, released)
	if k.tables[name] = known; len(known.Redact)+len(known.Marks) == 0 {
		delete(k.tables, name)
	}
}
