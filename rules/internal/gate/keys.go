package gate

import (
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/config"
	"ecad/rules/internal/core"
)

// keyer finds the key of an occurrence. Where by is the row's key, a stored key begins with the row's table.
type keyer struct {
	rule        *core.Rule
	tables      []change.TableName
	fingerprint string
}

// key is a value of by.
type key struct {
	stored []byte
	value  change.Value
	isRow  bool // it is the key of the occurrence's row
}

func newKeyer(rule *core.Rule) *keyer {
	k := &keyer{rule: rule}
	parts := []string{rule.Kind, rule.Subject, sourceOf(rule.ByProgram())}
	if s := rule.Selector; s != nil {
		k.tables = s.Tables
		var tables []string
		for _, table := range s.Tables {
			tables = append(tables, fmt.Sprintf("%q %q", table, configuredKey(rule.Runtime, table)))
		}
		slices.Sort(tables)
		parts = append(append(parts, s.Event), tables...)
	}
	k.fingerprint = fmt.Sprintf("%q", parts)
	return k
}

func configuredKey(rt *core.Runtime, table change.TableName) []string {
	for _, entry := range rt.Config.Tables {
		if rt.Schema.Find(entry.Name) == table {
			return config.Values(entry.Value.Key)
		}
	}
	return nil
}

// tablePrefix begins the keys of a table's rows. All other keys begin with that of no table.
func tablePrefix(table change.TableName) []byte {
	return codec.AppendString(codec.AppendString(make([]byte, 0, 64), table.Schema), table.Name)
}

// of returns the key of the bound occurrence. If that fails, it makes a dead letter of blamed.
func (k *keyer) of(o, blamed *core.Occurrence) (_ key, ok bool) {
	if c := o.Change; c != nil && k.isRowKey(c) {
		value := c.Row().KeyValue()
		return key{core.AppendStateKey(tablePrefix(c.Table.TableName), sole(value)), value, true}, true
	}
	value, err := k.rule.By()
	if err != nil {
		k.rule.Fail(blamed, err)
		return key{}, false
	}
	plain := value
	if o.ByIsGroup && k.rule.ByProgram() == nil {
		plain = sole(value)
	}
	return key{stored: core.AppendStateKey(tablePrefix(change.TableName{}), plain), value: value}, true
}

// isRowKey also knows the key where by spells it out, as key or, on one table, as its only column.
func (k *keyer) isRowKey(c *change.Change) bool {
	column, isKey := k.rule.ByColumn()
	if isKey || column == "" || len(k.tables) != 1 {
		return isKey
	}
	return c.Op == change.Truncate || len(c.Table.Key) == 1 && c.Table.Columns[c.Table.Key[0]].Name == column
}

// text spells the bound occurrence's key for people.
func (k *keyer) text(o *core.Occurrence, of key) string {
	if of.value.IsNull() {
		return ""
	}
	return string(core.AppendKeyText(nil, of.value, of.isRow || o.ByIsGroup && k.rule.ByProgram() == nil))
}

func sole(value change.Value) change.Value {
	if value.Kind() == change.MapKind && value.Len() == 1 {
		return value.Entries()[0].Value
	}
	return value
}

// inspector describes the records that are asked for.
func (k *keyer) inspector(records core.Records, describe func(stored, record []byte) core.Waiting) core.Inspector {
	return func(values []change.Value) (found []core.Waiting) {
		if values == nil {
			records.ScanPrefix(nil, func(stored, record []byte) bool {
				found = append(found, describe(stored, record))
				return len(found) < core.MostWaiting
			})
		}
		for _, table := range append([]change.TableName{{}}, k.tables...) {
			for _, value := range values {
				stored := core.AppendStateKey(tablePrefix(table), value)
				record := records.Get(stored)
				if record == nil {
					stored = core.AppendStateKey(tablePrefix(table), sole(value))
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
