package redaction

import (
	"slices"
	"strings"

	"ecad/change"
	"ecad/replication"
)

// table is what is known, at the stream's position, of the table that has a certain name. It is stored in data_dir.
type table struct {
	Name change.TableName `json:"name"`
	// Redact and Reveal are the config's lists. From Bind until Settle, Redact may also have the previous config's
	// names, and Reveal has only those.
	Redact []string `json:"redact,omitempty"`
	Reveal []string `json:"reveal,omitempty"`
	// Fresh holds the names that Bind has added to Redact or Settle will take out. In the backlog, other columns may have them.
	Fresh   []string       `json:"fresh,omitempty"`
	Secrets []secretColumn `json:"secrets,omitempty"`
	// Earlier holds the last shape's columns that may get a Fresh name later in the log.
	Earlier []secretColumn `json:"earlier,omitempty"`
	// Unproven holds the added columns that no update has given a value of their own yet.
	Unproven []string `json:"unproven,omitempty"`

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

// secretColumn is a column that holds redacted values, or is suspected to.
type secretColumn struct {
	Column string `json:"column"`
	origin
}

func namesOf(shape *change.Table) (names []string) {
	for _, column := range shape.Columns {
		names = append(names, column.Name)
	}
	return names
}

func namedSecrets(names []string) (secrets []secretColumn) {
	for _, name := range names {
		secrets = append(secrets, secretColumn{name, origin{From: name}})
	}
	return secrets
}

// allSecrets returns Secrets, and one for each name in the config.
func (t table) allSecrets() []secretColumn { return merged(t.Secrets, namedSecrets(t.Redact)) }

// meet returns what is known once rows of the shape have arrived. aligned reports that column numbers decided.
func (t table) meet(shape *change.Table, numbers relation, wanted Settings) (_ table, _ relation, aligned bool) {
	id, names := relationOf(shape), namesOf(shape)
	places, exact := numbers.align(shape)
	var secrets []secretColumn
	var added []string
	// Column numbers decide only if the table had this name before: they say nothing of what another table was filled with.
	if exact && numbers.Name == shape.TableName && t.Relation == id {
		added = numbers.added(names, places, t.Unproven)
	} else {
		secrets = withoutCleared(t.carried(names, t.Replaced || t.Relation != 0 && t.Relation != id), shape, wanted.Reveal)
		if len(t.Columns) > 0 {
			added = missing(names, t.Columns)
		}
	}
	if places != nil {
		numbers = numbers.named(shape.Numbering, wanted.Redact).learn(shape, places, merged(secrets, namedSecrets(t.Redact)))
		secrets = withoutCleared(numbers.secrets(shape, places), shape, wanted.Reveal)
	}
	return table{
		Name: shape.TableName, Redact: t.Redact, Reveal: t.Reveal, Fresh: t.Fresh, Secrets: secrets, Columns: names, Relation: id,
		Unproven: merged(common(t.Unproven, names), added),
	}, numbers, places != nil
}

// withoutCleared drops the suspects that the config reveals, and those in the key, since a key column is never a redacted one.
func withoutCleared(secrets []secretColumn, shape *change.Table, reveal []string) []secretColumn {
	return without(secrets, func(s secretColumn) bool {
		return s.Suspect && (slices.Contains(reveal, s.Column) || slices.Contains(shape.Key, shape.ColumnIndex(s.Column)))
	})
}

// earlierNames returns the columns of a backlog's shape that may since have got a name that is Fresh.
func (t table) earlierNames(present, shape *change.Table, wanted Settings) []secretColumn {
	gained := common(t.Fresh, wanted.Redact)
	later := table{Columns: namesOf(present), Redact: gained}
	return withoutCleared(later.carried(namesOf(shape), false), shape, wanted.Reveal)
}

// replaced notes that the next shape may be another table's, or come after statements that were not read.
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
		// In a replaced table a dropped column keeps its name: the user filled the new table, and may have put its
		// values anywhere.
		if at < 0 || step[at].To == "" && t.Replaced {
			return name
		}
		return step[at].To
	}
	renamed := func(names []string) (after []string) {
		for _, name := range names {
			if now := next(name); now != "" {
				after = append(after, now)
			}
		}
		return after
	}
	var secrets []secretColumn
	for _, s := range t.allSecrets() {
		s.Column = next(s.Column)
		if s.Column != "" && (s.Column != s.From || !slices.Contains(t.Redact, s.Column)) {
			secrets = merged(secrets, []secretColumn{s})
		}
	}
	t.Secrets, t.Columns, t.Added, t.Unproven, t.Altered = secrets, renamed(t.Columns), renamed(t.Added), renamed(t.Unproven), true
	for _, c := range step {
		if c.From == "" {
			t.Added = merged(t.Added, []string{c.To})
		}
	}
	return t
}
