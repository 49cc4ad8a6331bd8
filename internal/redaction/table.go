package redaction

import (
	"cmp"
	"slices"
	"strings"

	"ecad/change"
	"ecad/replication"
)

// table is what is known of a table's name at the stream's position. It is stored in data_dir.
type table struct {
	Name change.TableName `json:"name"`
	// Redact and Reveal are the config's lists as they apply here. A newer config speaks of the end of the log.
	Redact []string `json:"redact,omitempty"`
	Reveal []string `json:"reveal,omitempty"`
	// Fresh holds the names that a newer config has added or taken out. Here they may still be other columns'.
	Fresh []string `json:"fresh,omitempty"`
	Marks []mark   `json:"marks,omitempty"`

	// Columns and Relation are of the last shape. Renames and drops that were logged since are applied.
	Columns  []string `json:"columns,omitempty"`
	Relation uint32   `json:"relation,omitempty"`
	// What else has happened since that shape.
	Added    []string `json:"added,omitempty"`
	Altered  bool     `json:"altered,omitempty"` // by a logged statement, which explains a new order
	Replaced bool     `json:"replaced,omitempty"`
}

// origin is why a column is redacted.
type origin struct {
	From    string `json:"from"` // the name under which a config redacted its values
	Suspect bool   `json:"suspect,omitempty"`
}

// mark is a column that holds redacted values, or is suspected to.
type mark struct {
	Column string `json:"column"`
	origin
}

// merged is append without repeats. It changes neither list.
func merged[T comparable](list, more []T) []T {
	list = slices.Clip(list)
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// without is slices.DeleteFunc on a copy.
func without[T any](list []T, drop func(T) bool) (rest []T) {
	for _, item := range list {
		if !drop(item) {
			rest = append(rest, item)
		}
	}
	return rest
}

func namesOf(shape *change.Table) (names []string) {
	for _, column := range shape.Columns {
		names = append(names, column.Name)
	}
	return names
}

func marksOf(names []string) (marks []mark) {
	for _, name := range names {
		marks = append(marks, mark{name, origin{From: name}})
	}
	return marks
}

// secrets returns the marks, and one for each name in the config.
func (t table) secrets() []mark { return merged(t.Marks, marksOf(t.Redact)) }

// meet returns what is known once rows of the shape have arrived. aligned reports that column numbers decided.
func (t table) meet(shape *change.Table, numbers relation, reveal []string) (_ table, _ relation, aligned bool) {
	id := relationOf(shape)
	places := numbers.align(shape)
	var marks []mark
	// Numbers say nothing of what a table was filled with before it got this name.
	if places == nil || numbers.Name != shape.TableName {
		marks = t.carried(namesOf(shape), t.Replaced || t.Relation != 0 && t.Relation != id)
		marks = withoutCleared(marks, shape, reveal)
	}
	if places != nil {
		numbers = numbers.learn(shape, places, merged(marks, marksOf(t.Redact)))
		marks = withoutCleared(numbers.marks(shape, places), shape, reveal)
	}
	return table{Name: shape.TableName, Redact: t.Redact, Reveal: t.Reveal, Fresh: t.Fresh, Marks: marks, Columns: namesOf(shape), Relation: id},
		numbers, places != nil
}

// withoutCleared drops the suspects that the config reveals, and those in the key, which no redacted column is.
func withoutCleared(marks []mark, shape *change.Table, reveal []string) []mark {
	return without(marks, func(m mark) bool {
		return m.Suspect && (slices.Contains(reveal, m.Column) || slices.Contains(shape.Key, shape.ColumnIndex(m.Column)))
	})
}

// earlierNames returns the columns of a backlog's shape that may since have got a name that is Fresh.
func (t table) earlierNames(present, shape *change.Table, wanted Settings) []mark {
	gained := without(t.Fresh, func(name string) bool { return !slices.Contains(wanted.Redact, name) })
	later := table{Columns: namesOf(present), Redact: gained}
	return withoutCleared(later.carried(namesOf(shape), false), shape, wanted.Reveal)
}

func (t table) replaced() table {
	t.Columns, t.Added = merged(t.Columns, t.Added), nil
	t.Replaced, t.Altered = true, false
	return t
}

// altered applies the column changes of one statement.
func (t table) altered(step []replication.ColumnChange) table {
	// next returns a column's name after the statement, or "".
	next := func(name string) string {
		at := slices.IndexFunc(step, func(c replication.ColumnChange) bool { return strings.EqualFold(c.From, name) })
		// The table that takes another's place is filled by the user, who may put a dropped column's values anywhere.
		if at < 0 || step[at].To == "" && t.Replaced {
			return name
		}
		return step[at].To
	}
	renamed := func(names []string) (after []string) {
		for _, name := range names {
			if name = next(name); name != "" {
				after = append(after, name)
			}
		}
		return after
	}
	var marks []mark
	for _, m := range t.secrets() {
		if m.Column = next(m.Column); m.Column != "" && (m.Column != m.From || !slices.Contains(t.Redact, m.Column)) {
			marks = merged(marks, []mark{m})
		}
	}
	t.Marks, t.Columns, t.Added, t.Altered = marks, renamed(t.Columns), renamed(t.Added), true
	for _, c := range step {
		if c.From == "" {
			t.Added = merged(t.Added, []string{c.To})
		}
	}
	return t
}

// Hidden is a column that is redacted though the config does not name it.
type Hidden struct {
	Table  change.TableName
	Column string
	// From is the redacted column whose values it holds, or with Suspect may hold.
	From    string
	Suspect bool
}

// Hidden lists such columns, as of the last Keep.
func (t *Tracker) Hidden() (hidden []Hidden) {
	for _, name := range t.Tables() {
		known, wanted := t.kept.tables[name], t.wanted[name]
		marks := slices.Clone(known.Marks)
		slices.SortStableFunc(marks, func(a, b mark) int { return cmp.Or(cmp.Compare(a.Column, b.Column), a.doubt()-b.doubt()) })
		for _, m := range slices.CompactFunc(marks, func(a, b mark) bool { return a.Column == b.Column }) {
			named := slices.Contains(wanted.Redact, m.Column) || slices.Contains(known.Redact, m.Column)
			// A name that has just left the config is on its way out.
			if leaving := t.pending && m.Column == m.From; !named && !leaving {
				hidden = append(hidden, Hidden{name, m.Column, m.From, m.Suspect})
			}
		}
	}
	return hidden
}

func (o origin) doubt() int {
	if o.Suspect {
		return 1
	}
	return 0
}
