package eval

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"ecad/change"
	"ecad/internal/codec"
)

// Occurrence is one thing that a rule may fire for, such as a row change, a match or a window's group. Its trigger
// reuses the memory, so encode one in order to keep it.
type Occurrence struct {
	// Change is set for a row event.
	Change *change.Change
	// Changes is set for a transaction rule.
	Changes []change.Change
	// Fields is a map of the names that the trigger declared with DeclareField.
	Fields change.Value
	// Data is the default data, which an action without data sends. Change and Changes take its place if they are set.
	Data change.Value
	// By is the default of by, and of the action's key, if HasBy. ByIsGroup says that it is a map of a
	// window's group values; as a key, such a map of one entry is written as that entry's value.
	By               change.Value
	HasBy, ByIsGroup bool
	// ByIsFixed makes By override the rule's own by.
	ByIsFixed bool
	// Lapsed is set for a group that was in the last window, but is not in this one. Its condition counts as false.
	Lapsed bool
	// ShowsSchema adds the table's schema to the default data and the subject. It comes from the rule, and is not stored.
	ShowsSchema bool
	// Identity goes into action ids. It must be unique among the rule's occurrences in one cycle, or with one due time.
	// An occurrence with a Change needs none.
	Identity []byte
}

// Subject is the CloudEvent's subject, for an occurrence with a Change.
func (o *Occurrence) Subject() string {
	if o.ShowsSchema {
		return o.Change.Table.String()
	}
	return o.Change.Table.Name
}

// AppendIdentity adds bytes that distinguish the occurrence from the rule's others in its cycle.
func (o *Occurrence) AppendIdentity(dst []byte) []byte {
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

// AppendData adds the default data as JSON. changed is a buffer that it may reuse.
func (o *Occurrence) AppendData(dst []byte, changed *[]int) []byte {
	switch {
	case o.Change != nil:
		return appendChange(dst, o.Change, o.ShowsSchema, changed)
	case o.Changes != nil:
		dst = append(dst, `{"changes":[`...)
		for i := range o.Changes {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = appendChange(dst, &o.Changes[i], o.ShowsSchema, changed)
		}
		return append(dst, "]}"...)
	}
	return o.Data.AppendJSON(dst)
}

// DataJSON returns the default data as JSON.
func (o *Occurrence) DataJSON() json.RawMessage { return o.AppendData(nil, new([]int)) }

// DataValue returns the default data.
func (o *Occurrence) DataValue() change.Value {
	switch {
	case o.Change != nil:
		return changeValue(o.Change, o.ShowsSchema)
	case o.Changes != nil:
		items := make([]change.Value, len(o.Changes))
		for i := range o.Changes {
			items[i] = changeValue(&o.Changes[i], o.ShowsSchema)
		}
		return change.MapValue([]string{"changes"}, []change.Value{change.ListValue(items)})
	}
	return o.Data
}

// AppendChangeJSON adds a change in the form of a row rule's default data.
func AppendChangeJSON(dst []byte, c *change.Change) []byte {
	return appendChange(dst, c, false, new([]int))
}

func appendChange(dst []byte, c *change.Change, showsSchema bool, changed *[]int) []byte {
	dst = AppendKeyJSON(append(AppendChangeHead(dst, c, showsSchema), `,"key":`...), c.Row())
	dst = c.New.AppendJSON(append(c.Old.AppendJSON(append(dst, `,"old":`...)), `,"new":`...))
	return AppendChangeTail(dst, c, changed)
}

// AppendChangeHead adds what a change's JSON has before its key and its rows.
func AppendChangeHead(dst []byte, c *change.Change, showsSchema bool) []byte {
	dst = append(append(append(dst, `{"op":"`...), c.Op.String()...), '"')
	if showsSchema {
		dst = change.AppendJSONString(append(dst, `,"schema":`...), c.Table.Schema)
	}
	return change.AppendJSONString(append(dst, `,"table":`...), c.Table.Name)
}

// AppendChangeTail adds what it has after them. changed is a buffer that it may reuse.
func AppendChangeTail(dst []byte, c *change.Change, changed *[]int) []byte {
	if !c.KnowsChanged() {
		return append(dst, `,"changed":null}`...)
	}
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

// HasKey reports whether the row exists, in a table with a key.
func HasKey(row change.Row) bool { return row.Exists() && len(row.Table.Key) > 0 }

// AppendKeyJSON adds a row's key as a JSON object, or null.
func AppendKeyJSON(dst []byte, row change.Row) []byte {
	if !HasKey(row) {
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

var (
	changeNames     = []string{"op", "table", "key", "old", "new", "changed"}
	namesWithSchema = slices.Insert(slices.Clone(changeNames), 1, "schema")
)

// changeValue returns a change as the map that is a row rule's default data.
func changeValue(c *change.Change, showsSchema bool) change.Value {
	values := []change.Value{
		change.TextValue(c.Op.String()), change.TextValue(c.Table.Name), c.Row().KeyValue(),
		change.RowValue(c.Old), change.RowValue(c.New), ChangedColumns(c),
	}
	if showsSchema {
		return change.MapValue(namesWithSchema, slices.Insert(values, 1, change.TextValue(c.Table.Schema)))
	}
	return change.MapValue(changeNames, values)
}

// ChangedColumns returns the list that expressions call changed, or null if that is not known.
func ChangedColumns(c *change.Change) change.Value {
	if !c.KnowsChanged() {
		return change.Value{}
	}
	var names []change.Value
	for _, index := range c.AppendChanged(make([]int, 0, 16)) {
		names = append(names, change.TextValue(c.New.Table.Columns[index].Name))
	}
	return change.ListValue(names)
}

var eventNames = []string{"event"}

// EventOccurrence returns the occurrence of a named event with that data.
func EventOccurrence(data change.Value) Occurrence {
	return Occurrence{Fields: change.MapValue(eventNames, []change.Value{data}), Data: data}
}
