package channel

import (
	"encoding/base64"
	"encoding/json"

	"ecad/change"
)

// makes reports whether a row of the copy makes the subscription of that id, on whichever shard. It finds no row of a
// table whose key the database does not enforce, since the copy does not store those by their keys.
func (t *subscriptionTable) makes(id string) bool {
	key, ok := keyRow(t.copy.Shape, id)
	if !ok {
		return false
	}
	row, count := t.copy.Get(t.copy.AppendID(nil, key))
	if count == 0 || string(idOf(row)) != id { // 01 finds the row 1, but is not its id
		return false
	}
	r, err := t.recordOf(row)
	if err == nil {
		_, err = t.channel.subscriptions.fit(nil, nil, &r)
	}
	return err == nil
}

// keyRow is the reverse of idOf. It returns a row that has only the table's key.
func keyRow(table *change.Table, id string) (_ change.Row, ok bool) {
	var parts map[string]json.RawMessage
	if len(table.Key) == 0 || len(table.Key) > 1 && json.Unmarshal([]byte(id), &parts) != nil {
		return change.Row{}, false
	}
	row := change.Row{Table: &change.Table{}}
	for i, at := range table.Key {
		column, text := table.Columns[at], id
		if len(table.Key) > 1 {
			text = cellText(&column, parts[column.Name])
		}
		cell := []byte(text)
		if column.Kind == change.BytesColumn {
			cell, _ = base64.StdEncoding.DecodeString(text) // what is not base64 is no row's id
		}
		row.Table.Columns, row.Table.Key = append(row.Table.Columns, column), append(row.Table.Key, i)
		row.Data = change.AppendCell(row.Data, cell)
	}
	return row, true
}

// cellText takes the quotes off a cell's JSON, unless the column itself holds JSON.
func cellText(column *change.Column, encoded json.RawMessage) (text string) {
	if column.Kind == change.JSONColumn || json.Unmarshal(encoded, &text) != nil {
		return string(encoded)
	}
	return text
}
