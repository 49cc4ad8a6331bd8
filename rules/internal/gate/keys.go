package gate

import (
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/action"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

// keyer finds the key of an occurrence. Where by is the row's key, a stored key begins with the row's table.
type keyer struct {
	rule        *runtime.Rule
	tables      []change.TableName
	fingerprint string
	buffer      []byte
}

// key is a value of by.
type key struct {
	stored []byte
	value  change.Value
	isRow  bool // it is the key of the occurrence's row
}

func newKeyer(c *compile.Compiler, rule *runtime.Rule) *keyer {
	k := &keyer{rule: rule}
	parts := []string{rule.Kind, rule.Fingerprint, sourceOf(rule.Context.ByProgram)}
	if s := rule.Selector; s != nil {
		k.tables = s.Tables
		var tables []string
		for _, table := range s.Exact() {
			columns, _ := c.TableSettings(table)
			tables = append(tables, fmt.Sprintf("%q %q", table, columns))
		}
		slices.Sort(tables)
		if s.Selection != nil {
			tables = append(tables, fmt.Sprintf("%q", *s.Selection))
		}
		parts = append(append(parts, s.Event), tables...)
	}
	k.fingerprint = fmt.Sprintf("%q", parts)
	return k
}

// tablePrefix begins the keys of a table's rows. All other keys begin with that of no table.
func tablePrefix(table change.TableName) []byte {
	return codec.AppendString(codec.AppendString(make([]byte, 0, 64), table.Schema), table.Name)
}

// of returns the key of o, which must be bound. If by fails, it makes a dead letter with the data of letter.
func (k *keyer) of(o, letter *eval.Occurrence) (_ key, ok bool) {
	if c := o.Change; c != nil && k.isRowKey(c) {
		value := c.Row().KeyValue()
		return key{keyspace.AppendKey(tablePrefix(c.Table.TableName), unwrapSingle(value)), value, true}, true
	}
	value, err := k.rule.Context.By()
	if err != nil {
		if k.isOwn(o) {
			k.rule.Fail(letter, err)
		}
		return key{}, false
	}
	plain := value
	if o.ByIsGroup && k.rule.Context.ByProgram == nil {
		plain = unwrapSingle(value)
	}
	return key{stored: keyspace.AppendKey(tablePrefix(change.TableName{}), plain), value: value}, true
}

// isRowKey reports whether by is the row's key: by default, as by: key, or as the only key column of the rule's only
// table.
func (k *keyer) isRowKey(c *change.Change) bool {
	column, isKey := k.rule.Context.ByColumn()
	if isKey || column == "" || len(k.tables) != 1 || k.rule.Selector.Selection != nil {
		return isKey
	}
	return c.Op == change.Truncate || len(c.Table.Key) == 1 && c.Table.Columns[c.Table.Key[0]].Name == column
}

// text formats the bound occurrence's key for people.
func (k *keyer) text(o *eval.Occurrence, of key) string {
	if of.value.IsNull() {
		return ""
	}
	return string(action.AppendKeyText(nil, of.value, of.isRow || o.ByIsGroup && k.rule.Context.ByProgram == nil))
}

// unwrapSingle returns the value in a map of one entry, and any other value as it is.
func unwrapSingle(value change.Value) change.Value {
	if value.Kind() == change.MapKind && value.Len() == 1 {
		return value.Entries()[0].Value
	}
	return value
}

// inspector returns an Inspector that finds keys in the records, and calls describe for each.
func (k *keyer) inspector(records keyspace.Records, describe func(stored, record []byte) runtime.Waiting) runtime.Inspector {
	return func(values []change.Value) (found []runtime.Waiting) {
		if values == nil {
			records.ScanPrefix(nil, func(stored, record []byte) bool {
				found = append(found, describe(stored, record))
				return len(found) < runtime.MaxWaiting
			})
		}
		for _, table := range append([]change.TableName{{}}, k.tables...) {
			for _, value := range values {
				stored := keyspace.AppendKey(tablePrefix(table), value)
				record := records.Get(stored)
				if record == nil {
					stored = keyspace.AppendKey(tablePrefix(table), unwrapSingle(value))
					record = records.Get(stored)
				}
				if record != nil {
					found = append(found, describe(stored, record))
				}
			}
		}
		return found
	}
}
