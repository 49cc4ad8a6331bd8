package tail

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/replication"
	"ecad/txnassembler"
)

// rewinding takes a snapshot back to where the log begins. The first write to a key says what it had then: its old
// row, or for an insert none. All other rows are as they were.
type rewinding struct {
	shape   *change.Table         // the snapshot's, with the config's key; nil if it has no rows
	earlier map[string]change.Row // by key; the zero Row for none
	// obstacle is why the past rows cannot be known.
	obstacle string
}

// rewind reads the log once without the rules, if their copies or the redactions depend on all of it.
func (r *replay) rewind(ctx context.Context, taken copies) error {
	r.columns = newPastColumns(r.watcher)
	keys := map[change.TableName]txnassembler.TableSettings{}
	for table, settings := range r.bound.TableSettings() {
		keys[table] = txnassembler.TableSettings{Key: settings.Key}
	}
	assembler := txnassembler.New(txnassembler.Options{Tables: keys, Scratch: r.scratch})
	defer assembler.Close()
	tables := map[change.TableName]*rewinding{}
	for table, copied := range taken {
		if !r.uncopied[table] {
			tables[table] = &rewinding{shape: assembler.AdaptTable(copied.shape), earlier: map[string]change.Row{}}
		}
	}
	if len(tables) == 0 && (r.readsTopic() || r.tracker.Empty()) { // the topic's rows were redacted as they were written
		return nil
	}
	var alterations []replication.Event
	_, err := r.log.read(ctx, pastVisitor{gap: func(string) {}, command: func(*evaluator.Command) error { return nil }, event: func(event *replication.Event) error {
		if event.Kind == replication.Altered && event.Alteration != nil {
			alterations = append(alterations, *event)
			// Before its first write, this is most often the table's creation.
			if table := tables[event.Change.Table.TableName]; table != nil && event.Alteration.Replaced && len(table.earlier) > 0 {
				table.obstacle = "it was dropped or replaced since"
			}
		} else if event.Kind == replication.Write && tables[event.Change.Table.TableName] == nil {
			return nil
		}
		txn, err := assembler.Add(event)
		if errors.Is(err, txnassembler.ErrUnknownPrepared) {
			return nil
		} else if txn == nil {
			return err
		}
		return errors.Join(txn.Each(func(write *change.Change) error {
			tables[write.Table.TableName].undo(write, txn, r.CopyRows)
			return nil
		}), assembler.Done(txn))
	}})
	if err != nil {
		return err
	}
	r.columns.trace(alterations)
	for _, name := range slices.SortedFunc(maps.Keys(tables), change.TableName.Compare) {
		if table := tables[name]; table.obstacle != "" {
			delete(taken, name)
			r.leaveOut(name, "its past rows are not known, as "+table.obstacle)
		} else {
			table.applyTo(taken[name], &r.columns)
		}
	}
	return nil
}

func (t *rewinding) undo(write *change.Change, txn *txnassembler.Transaction, maxRows int) {
	switch {
	case write.Op == change.Truncate:
		t.obstacle = "it was truncated at " + stamp(txn.Clock)
	case t.obstacle != "":
	case len(write.Table.Key) == 0 || t.shape != nil && len(t.shape.Key) == 0:
		t.obstacle = "it has no key"
	case write.Partial():
		t.obstacle = "the log lacks its old rows"
	case len(t.earlier) > maxRows:
		t.obstacle = fmt.Sprintf("more have changed than --copy-rows %d", maxRows)
	default:
		t.note(write.Old, write.Old)
		t.note(write.New, change.Row{})
	}
}

// note keeps what an image's key had before, unless an earlier write has said.
func (t *rewinding) note(image, before change.Row) {
	if !image.Exists() {
		return
	}
	key := string(image.AppendKey(nil))
	if _, known := t.earlier[key]; !known {
		t.earlier[key] = change.Row{Table: before.Table, Data: bytes.Clone(before.Data)}
	}
}

func (t *rewinding) applyTo(copied *tableCopy, columns *pastColumns) {
	if len(t.earlier) == 0 {
		return
	}
	maps.DeleteFunc(copied.rows, func(data string, _ int) bool {
		_, hasChanged := t.earlier[string(change.Row{Table: t.shape, Data: []byte(data)}.AppendKey(nil))]
		return hasChanged
	})
	for _, row := range t.earlier {
		if row.Exists() {
			copied.earlier = append(copied.earlier, columns.adaptRow(row))
		}
	}
}
