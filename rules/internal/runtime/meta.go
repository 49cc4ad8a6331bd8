package runtime

import (
	"errors"
	"fmt"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/eval"
	"ecad/txnassembler"
)

// UseMetaTable makes the last row that a transaction inserts into the table its txn.meta.
func (rt *Runtime) UseMetaTable(table change.TableName) {
	rt.metaTable = &table
	rt.Watch(table)
}

// readMetaRow goes by the writes as logged, so the transaction may delete the row again.
func (rt *Runtime) readMetaRow(txn *txnassembler.Transaction) error {
	if rt.metaTable == nil {
		return nil
	}
	return txn.Each(func(write *change.Change) error {
		if write.Op == change.Insert && write.Table.TableName == *rt.metaTable {
			rt.Cycle.Meta = eval.Meta{Value: change.RowValue(write.New)}
		}
		return nil
	})
}

func parseMeta(payload []byte) eval.Meta {
	const remedy = "send a JSON object in pg_logical_emit_message(true, 'ecad', …)"
	switch value, err := change.ParseJSON(payload); {
	case err != nil:
		return eval.Meta{Err: fmt.Errorf("the transaction's message is not JSON (%w); %s", err, remedy)}
	case value.Kind() != change.MapKind && !value.IsNull():
		return eval.Meta{Err: fmt.Errorf("the transaction's message is %s; %s", value.Kind(), remedy)}
	default:
		return eval.Meta{Value: value}
	}
}

// appendMeta adds the cycle's txn.meta to the end of a dead letter's record, if it has any.
func (rt *Runtime) appendMeta(record []byte) []byte {
	switch meta := &rt.Cycle.Meta; {
	case meta.Err != nil:
		return codec.AppendString(rt.AppendValue(record, change.Value{}), meta.Err.Error())
	case !meta.Value.IsNull():
		return rt.AppendValue(record, meta.Value)
	}
	return record
}

func (rt *Runtime) readMeta(record *codec.Reader) (meta eval.Meta) {
	if record.Len() > 0 {
		meta.Value = rt.ReadValue(record)
	}
	if record.Len() > 0 {
		meta.Err = errors.New(record.String())
	}
	return meta
}
