package expr

import (
	"errors"
	"fmt"

	"ecad/change"
)

// Refused returns the type of a name or a field that it is a mistake to read, for this reason.
func Refused(reason string) Type { return Type{parts: &typeParts{refusal: reason}} }

func (t Type) refusal() string {
	if t.parts == nil {
		return ""
	}
	return t.parts.refusal
}

func (c *compiler) checkRefusal(n *node) {
	if reason := n.typ.refusal(); reason != "" {
		c.errorf(n.at, "%s cannot be read: %s", n.quoted(), reason)
		n.typ = Dynamic
	}
}

// ErrChangedUnknown is the outcome of reading changed for an update whose old row is not known.
var ErrChangedUnknown = errors.New("the old row is not known, so neither is which columns changed; see the table's old_rows")

func absentColumn(table *change.Table, name string) error {
	return fmt.Errorf("the log has no value for column %q of this row of %s: it is a large value that the update left alone, or an old value outside the key; see the table's old_rows", name, table)
}

// checkAbsent tells a column whose value is not known from the null that reading it has given.
func checkAbsent(object, field change.Value, name string) error {
	if table := object.Row().Table; table != nil && field.IsNull() {
		if at := table.ColumnIndex(name); at >= 0 && table.Columns[at].Absent && !table.Columns[at].Redacted {
			return absentColumn(table, name)
		}
	}
	return nil
}
