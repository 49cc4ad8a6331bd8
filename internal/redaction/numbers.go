package redaction

import (
	"slices"

	"ecad/change"
)

// relation is what is known of a table whose catalog numbers its columns. It is stored in data_dir.
type relation struct {
	// Name is the table's name in its last shape.
	Name change.TableName `json:"name"`
	// Base has its columns as they were at or before the stream's position, if that is known.
	Base    *change.Numbering `json:"base,omitempty"`
	Secrets []secretNumber    `json:"secrets,omitempty"`
}

// secretNumber is a secretColumn by its number, which a rename does not change.
type secretNumber struct {
	Number int `json:"number"`
	origin
}

func relationOf(shape *change.Table) uint32 {
	if shape.Numbering == nil {
		return 0
	}
	return shape.Numbering.Table
}

// places holds, for each column of a shape, the numbers that it may have.
type places [][]int

// slot is what is known of one column number at the time of a logged shape.
type slot struct {
	may      bool   // the shape may have it
	must     bool   // the column still exists, so the shape has it if it has any with a higher number
	maybeNew bool   // the column may be younger than the shape
	name     string // the column's, if that is known
}

// align finds the numbers of a shape's columns, or returns nil if it cannot. The log gives only their names, in the
// order of their numbers. But the shape dates from between Base and the present catalog, so it has every column that
// both have. The only doubt is whether it still has those that were dropped in between, and already has those that were
// added.
//
// exact is false if the shape fits no such history, as when the catalog does not show its transaction yet.
func (r relation) align(shape *change.Table) (found places, exact bool) {
	now := shape.Numbering
	if now == nil || len(now.Columns) == 0 {
		return nil, false
	}
	if !now.Logged && len(now.Columns) == len(shape.Columns) {
		for _, column := range now.Columns {
			found = append(found, []int{column.Number})
		}
		return found, true
	}
	names := namesOf(shape)
	if found := fit(names, r.slots(now, names)); found != nil {
		return found, true
	}
	return fit(names, relation{}.slots(now, nil)), false
}

// slots returns one for each number from 1. Without a Base, a column is taken to have had its present name if that
// is among the names.
func (r relation) slots(now *change.Numbering, names []string) []slot {
	base := r.Base
	if base == nil {
		base = &change.Numbering{}
	}
	slots := make([]slot, max(now.Last, base.Last))
	for i := base.Last; i < len(slots); i++ {
		slots[i] = slot{may: true, maybeNew: true}
	}
	earlier := map[int]change.NumberedColumn{}
	for _, column := range base.Columns {
		earlier[column.Number], slots[column.Number-1].may = column, true
	}
	for _, column := range now.Columns {
		s := &slots[column.Number-1]
		s.may, s.must = true, s.may // one that Base lacks was generated then, and not logged
		if earlier[column.Number] == column || r.Base == nil && slices.Contains(names, column.Name) {
			s.name, s.maybeNew = column.Name, false
		}
	}
	return slots
}

// fit finds every way to put the names into the slots in order, and returns the numbers that each gets in any of them.
func fit(names []string, slots []slot) places {
	takes := func(i, s int) bool { return slots[s].may && (slots[s].name == "" || slots[s].name == names[i]) }
	// rest[i][s] says whether names[i:] fit slots[s:].
	rest := make([][]bool, len(names)+1)
	for i := len(names); i >= 0; i-- {
		rest[i] = make([]bool, len(slots)+1)
		rest[i][len(slots)] = i == len(names)
		for s := len(slots) - 1; s >= 0; s-- {
			if i == len(names) {
				rest[i][s] = rest[i][s+1] && (!slots[s].must || slots[s].maybeNew)
			} else {
				rest[i][s] = rest[i][s+1] && !slots[s].must || rest[i+1][s+1] && takes(i, s)
			}
		}
	}
	if !rest[0][0] {
		return nil
	}
	found := make(places, len(names))
	reached := make([]bool, len(slots)+1) // the slots that the next name may be offered
	reached[0] = true
	for i := range names {
		next := make([]bool, len(slots)+1)
		for s := range slots {
			if !reached[s] {
				continue
			}
			if takes(i, s) && rest[i+1][s+1] {
				found[i], next[s+1] = append(found[i], s+1), true
			}
			reached[s+1] = reached[s+1] || !slots[s].must
		}
		reached = next
	}
	return found
}

// learn notes the numbers of the secret columns, and takes the shape for its Base if all its numbers are certain.
func (r relation) learn(shape *change.Table, numbers places, secrets []secretColumn) relation {
	r.Name = shape.TableName
	for _, s := range secrets {
		if at := shape.ColumnIndex(s.Column); at >= 0 {
			for _, number := range numbers[at] {
				if !slices.Contains(r.Secrets, secretNumber{number, origin{From: s.From}}) {
					r.Secrets = merged(r.Secrets, []secretNumber{{number, origin{s.From, s.Suspect || len(numbers[at]) > 1}}})
				}
			}
		}
	}
	if slices.ContainsFunc(numbers, func(choices []int) bool { return len(choices) > 1 }) {
		return r
	}
	base := &change.Numbering{Table: shape.Numbering.Table}
	if r.Base != nil {
		base.Last = r.Base.Last
	}
	for i, column := range shape.Columns {
		base.Columns = append(base.Columns, change.NumberedColumn{Number: numbers[i][0], Name: column.Name})
		base.Last = max(base.Last, numbers[i][0])
	}
	alike := func(a, b change.NumberedColumn) bool { return a.Number == b.Number && a.Name == b.Name }
	if !shape.Numbering.Logged {
		base.Last = max(base.Last, shape.Numbering.Last)
	}
	// The present versions may be later than the shape, so they count only if nothing shows that they are.
	versions := shape.Numbering.Columns
	if r.Base != nil && (shape.Numbering.Newer || !slices.EqualFunc(base.Columns, versions, alike)) {
		versions = r.Base.Columns
	}
	for i, column := range base.Columns {
		if at := slices.IndexFunc(versions, func(other change.NumberedColumn) bool { return alike(column, other) }); at >= 0 {
			base.Columns[i] = versions[at]
		}
	}
	r.Base = base
	return r
}

// secrets returns the shape's columns that may have a secret number.
func (r relation) secrets(shape *change.Table, numbers places) (secrets []secretColumn) {
	for i, choices := range numbers {
		for _, s := range r.Secrets {
			if slices.Contains(choices, s.Number) {
				secrets = merged(secrets, []secretColumn{{shape.Columns[i].Name, origin{s.From, s.Suspect || len(choices) > 1}}})
			}
		}
	}
	return secrets
}

// added returns the columns that Base lacks, or has under one of the unproven names.
func (r relation) added(names []string, numbers places, unproven []string) (added []string) {
	if r.Base == nil {
		return nil
	}
	isNew := func(number int) bool {
		return !slices.ContainsFunc(r.Base.Columns, func(c change.NumberedColumn) bool { return c.Number == number && !slices.Contains(unproven, c.Name) })
	}
	for i, choices := range numbers {
		if slices.ContainsFunc(choices, isNew) {
			added = append(added, names[i])
		}
	}
	return added
}

// named adds the columns that have a redacted name in the present catalog, whatever they were called before.
func (r relation) named(now *change.Numbering, redact []string) relation {
	for _, column := range now.Columns {
		if slices.Contains(redact, column.Name) {
			r.Secrets = merged(r.Secrets, []secretNumber{{column.Number, origin{From: column.Name}}})
		}
	}
	return r
}

// released drops the secrets that a config stops redacting, going by their present names.
func (r relation) released(now *change.Numbering, releases func(secretColumn) bool) relation {
	for _, column := range now.Columns {
		r.Secrets = without(r.Secrets, func(s secretNumber) bool {
			return s.Number == column.Number && releases(secretColumn{column.Name, s.origin})
		})
	}
	return r
}
