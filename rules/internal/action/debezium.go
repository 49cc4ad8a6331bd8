package action

import (
	"bytes"
	"errors"
	"slices"

	"ecad/change"
	"ecad/internal/connect"
	"ecad/internal/debezium"
	"ecad/internal/extras"
	"ecad/rules/internal/eval"
)

// The headers that link the records of a change of key.
const (
	newKeyHeader = "__debezium.newkey"
	oldKeyHeader = "__debezium.oldkey"
)

// debeziumTable is one shape in Debezium's format.
type debeziumTable struct {
	*debezium.Table
	packed map[*connect.Schema][]byte // the key's and the value's schemas, by the value's
}

// debeziumRecord is one record of a change.
type debeziumRecord struct {
	key     []byte
	change  *change.Change // nil for a tombstone
	headers []byte
}

var errNoChange = errors.New("format debezium takes the change of a row, and this firing has none")

// renderDebezium renders the records that Debezium writes for a change: none for a truncate, a delete and a tombstone
// for a delete, and those two and a create for a change of key.
func (r *Renderer) renderDebezium(e *Envelope, a *Action, id eval.ID, c *eval.Context) error {
	written := c.Occurrence.Change
	if written == nil {
		return errNoChange
	}
	if written.Op == change.Truncate {
		return nil
	}
	table := r.debeziumTables.get(a, []*change.Table{written.Table}, func() *debeziumTable {
		return &debeziumTable{debezium.NewTable(*a.Debezium, written.Table), map[*connect.Schema][]byte{}}
	})
	headers, err := r.renderHeaders(a, c.Frame)
	if err != nil {
		return err
	}
	oldKey, newKey, err := r.renderKeys(table, written)
	if err != nil {
		return err
	}
	var records []debeziumRecord
	switch {
	case written.Op == change.Delete:
		records = []debeziumRecord{{oldKey, written, headers}, {oldKey, nil, headers}}
	case written.Op == change.Update && !bytes.Equal(oldKey, newKey):
		deleted := &change.Change{Op: change.Delete, Table: written.Table, Old: written.Old, Place: written.Place}
		created := &change.Change{Op: change.Insert, Table: written.Table, New: written.New, Place: written.Place}
		ofDeleted := extras.AppendHeader(slices.Clip(headers), newKeyHeader, table.KeyHeader(newKey))
		ofCreated := extras.AppendHeader(slices.Clip(headers), oldKeyHeader, table.KeyHeader(oldKey))
		records = []debeziumRecord{{oldKey, deleted, ofDeleted}, {oldKey, nil, ofDeleted}, {newKey, created, ofCreated}}
	default:
		records = []debeziumRecord{{newKey, written, headers}}
	}
	for i := range records {
		if i > 0 {
			id = eval.Hash(id[:])
		}
		if err := r.renderRecord(e, a, id, c, table, &records[i]); err != nil {
			return err
		}
	}
	return nil
}

// renderKeys returns the keys of a change's rows. One is empty if there is no such row, or the table has no key.
func (r *Renderer) renderKeys(table *debeziumTable, written *change.Change) (oldKey, newKey []byte, err error) {
	r.text = r.text[:0]
	if table.Key != nil && written.Old.Exists() {
		r.text, err = table.AppendKey(r.text, written.Old)
	}
	oldEnd := len(r.text)
	if table.Key != nil && written.New.Exists() && err == nil {
		r.text, err = table.AppendKey(r.text, written.New)
	}
	if err != nil {
		return nil, nil, err
	}
	return r.text[:oldEnd], r.text[oldEnd:], nil
}

// renderRecord makes a record the key and the data of an action, so that it is queued, shown and set aside like any other.
func (r *Renderer) renderRecord(e *Envelope, a *Action, id eval.ID, c *eval.Context, table *debeziumTable, record *debeziumRecord) (err error) {
	out, at := append(r.buffer, record.key...), Rendered{Sink: a.Sink, keyAt: len(r.buffer), hidesKey: record.change != nil}
	at.topicAt, at.keyedBy = len(out), newRowKey
	if record.change == nil || record.change.Op == change.Delete {
		at.keyedBy = oldRowKey
	}
	if a.Topic == nil {
		out = append(out, table.Topic...)
	} else if out, err = a.appendTopic(out, c); err != nil {
		return err
	}
	out = r.appendAttributes(out, e, id, c.Occurrence, &at)
	schema := table.Value
	if record.change == nil {
		out = append(out, "null"...)
	} else if out, schema, err = table.AppendValue(out, record.change, c.Cycle.Commit, c.Cycle.IsBackfill()); err != nil {
		return err
	}
	// The schemas go along under any encoding, so that a reload can change it for the actions that are queued.
	packed := table.packed[schema]
	if packed == nil {
		packed = connect.Pack(table.Key, schema)
		table.packed[schema] = packed
	}
	return r.finishWith(out, &at, &extras.Extras{Format: extras.Debezium, Schemas: packed, Headers: record.headers})
}
