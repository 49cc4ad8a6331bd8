package core

import (
	"encoding/binary"

	"ecad/change"
	"ecad/internal/codec"
)

// Occurrence is one thing that a rule may fire for. Its owner reuses it, so to keep one, store it.
type Occurrence struct {
	// Change is set for a row event.
	Change *change.Change
	// Changes is set for a transaction rule.
	Changes []change.Change
	// Fields is a map of the names that the trigger declared with DeclareField.
	Fields change.Value
	// Data is the default data, where neither Change nor Changes is set.
	Data change.Value
	// By is the default of by, and of the action's key, if HasBy. ByIsGroup marks a map of group values, which
	// stands as a key for its one value if it has just one.
	By               change.Value
	HasBy, ByIsGroup bool
	// ByIsFixed makes By stand even where the rule has its own by.
	ByIsFixed bool
	// Lapsed marks a group that a close has left out, for which the condition counts as false.
	Lapsed bool
	// Identity tells the occurrence from the rule's others in the same moment, or of the same due time. A Change
	// counts by itself.
	Identity []byte
}

func (o *Occurrence) appendIdentity(dst []byte) []byte {
	dst = codec.AppendBytes(dst, o.Identity)
	if c := o.Change; c != nil {
		dst = codec.AppendString(codec.AppendString(dst, c.Table.Schema), c.Table.Name)
		// The place also keeps apart two rows under a configured key that is not unique.
		dst = binary.AppendUvarint(append(dst, byte(c.Op)), c.Place)
		if row := c.Row(); row.Exists() {
			dst = row.AppendKey(dst)
		}
	}
	return dst
}

// appendData adds the default data as JSON.
func (o *Occurrence) appendData(dst []byte, changed *[]int) []byte {
	switch {
	case o.Change != nil:
		return appendChange(dst, o.Change, changed)
	case o.Changes != nil:
		dst = append(dst, `{"changes":[`...)
		for i := range o.Changes {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = appendChange(dst, &o.Changes[i], changed)
		}
		return append(dst, "]}"...)
	}
	return o.Data.AppendJSON(dst)
}

// DataValue returns the default data.
func (o *Occurrence) DataValue() change.Value {
	switch {
	case o.Change != nil:
		return ChangeValue(o.Change)
	case o.Changes != nil:
		items := make([]change.Value, len(o.Changes))
		for i := range o.Changes {
			items[i] = ChangeValue(&o.Changes[i])
		}
		return change.MapValue([]string{"changes"}, []change.Value{change.ListValue(items)})
	}
	return o.Data
}

// AppendChangeJSON adds a change in the form of a row rule's default data.
func AppendChangeJSON(dst []byte, c *change.Change) []byte { return appendChange(dst, c, new([]int)) }

func appendChange(dst []byte, c *change.Change, changed *[]int) []byte {
	dst = append(append(append(dst, `{"op":"`...), c.Op.String()...), `","table":`...)
	dst = appendKeyJSON(append(change.AppendJSONString(dst, c.Table.Name), `,"key":`...), c.Row())
	dst = c.New.AppendJSON(append(c.Old.AppendJSON(append(dst, `,"old":`...)), `,"new":`...))
	dst = append(dst, `,"changed":[`...)
	*changed = c.AppendChanged((*changed)[:0])
	for i, index := range *changed {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = change.AppendJSONString(dst, c.New.Table.Columns[index].Name)
	}
	return append(dst, "]}"...)
}

func hasKey(row change.Row) bool { return row.Exists() && len(row.Table.Key) > 0 }

func appendKeyJSON(dst []byte, row change.Row) []byte {
	if !hasKey(row) {
		return append(dst, "null"...)
	}
	separator := byte('{')
	for _, index := range row.Table.Key {
		column := &row.Table.Columns[index]
		dst = append(change.AppendJSONString(append(dst, separator), column.Name), ':')
		dst, separator = change.AppendCellJSON(dst, column, row.Cell(index)), ','
	}
	return append(dst, '}')
}

var changeNames = []string{"op", "table", "key", "old", "new", "changed"}

// ChangeValue returns a change as the map that is a row rule's default data.
func ChangeValue(c *change.Change) change.Value {
	return change.MapValue(changeNames, []change.Value{
		change.TextValue(c.Op.String()), change.TextValue(c.Table.Name), c.Row().KeyValue(),
		change.RowValue(c.Old), change.RowValue(c.New), changedValue(c),
	})
}

func changedValue(c *change.Change) change.Value {
	var names []change.Value
	for _, index := range c.AppendChanged(make([]int, 0, 16)) {
		names = append(names, change.TextValue(c.New.Table.Columns[index].Name))
	}
	return change.ListValue(names)
}
