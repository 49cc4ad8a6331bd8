package redaction

import (
	"cmp"
	"fmt"
	"slices"

	"ecad/change"
)

// Withheld is a column that is redacted though the config does not name it.
type Withheld struct {
	Table  change.TableName
	Column string
	// From is the redacted column whose values it holds, or with Suspect may hold.
	From    string
	Suspect bool
}

// Cause says why, and what to do about it.
func (w Withheld) Cause() string {
	holds := "holds"
	if w.Suspect {
		holds = "may hold"
	}
	return fmt.Sprintf("since a migration it %s values of the redacted column %s; add it to the table's redact (in place of %[2]s, if that is gone), or if it holds no secret to its reveal, and reload",
		holds, w.From)
}

// Withheld lists such columns of some tables, as of the last Keep.
func (t *Tracker) Withheld(tables []change.TableName) (list []Withheld) {
	for _, name := range tables {
		known := t.kept.tables[name]
		named, first := slices.Concat(t.wanted[name].Redact, known.Redact), len(list)
		secrets := slices.Concat(known.Secrets, known.Earlier)
		for _, s := range slices.Concat(without(secrets, func(s secretColumn) bool { return s.Suspect }), secrets) {
			// A name that has just left the config is not listed, since Settle will release it.
			if leaving := t.Pending() && slices.Contains(known.Fresh, s.Column); !leaving && !slices.Contains(named, s.Column) {
				list, named = append(list, Withheld{name, s.Column, s.From, s.Suspect}), append(named, s.Column)
			}
		}
		slices.SortFunc(list[first:], func(a, b Withheld) int { return cmp.Compare(a.Column, b.Column) })
	}
	return list
}
