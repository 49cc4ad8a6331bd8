package evaluator

import (
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/plan"
	"ecad/internal/state"
)

// RememberedShapes returns the shapes that the last plan was bound to.
func RememberedShapes(store state.Store) (shapes []*change.Table) {
	state.ScanPrefix(store, state.Shapes.Key(), func(_, value []byte) bool {
		record := codec.NewReader(slices.Clone(value))
		if shape := record.Table(); shape != nil {
			shapes = append(shapes, shape)
		}
		store.Fail(record.Err())
		return true
	})
	return shapes
}

// tableKey is a table's name as the last part of a key.
func tableKey(table change.TableName) string { return table.Schema + "\x00" + table.Name }

func parseTableKey(key string) change.TableName {
	schema, name, _ := strings.Cut(key, "\x00")
	return change.TableName{Schema: schema, Name: name}
}

// AuditKey is where package audit keeps its record of a table.
func AuditKey(table change.TableName) []byte { return state.Audits.Key(tableKey(table)) }

// AuditRecords returns all those records. One scan is much faster than a read for each of thousands.
func AuditRecords(store state.Store) map[change.TableName][]byte {
	records := map[change.TableName][]byte{}
	state.ScanPrefix(store, state.Audits.Key(), func(key, value []byte) bool {
		records[parseTableKey(string(key[1:]))] = slices.Clone(value)
		return true
	})
	return records
}

// checkedKey is missing from the store of an earlier release. See plan.Known.IsUpgrade.
var checkedKey = state.Rules.Key("checked")

// rememberPlan stores the rules and shapes of a plan, which a later start may have to run first. It also drops the
// audit records of the tables that are not watched any more: what happens to them from here on is no gap.
func rememberPlan(store state.Store, next *plan.Plan, watched []change.TableName) {
	store.Set(state.Rules.Key(), next.Config.Remembered())
	store.Set(checkedKey, []byte{1})

	isWatched := map[change.TableName]bool{}
	for _, table := range watched {
		isWatched[table] = true
	}
	for _, shape := range slices.Concat(RememberedShapes(store), next.Shapes) {
		store.Delete(shapeKey(shape))
		if !isWatched[shape.TableName] {
			store.Delete(AuditKey(shape.TableName))
		}
	}
	for _, shape := range next.Shapes {
		store.Set(shapeKey(shape), codec.AppendTable(nil, shape))
	}
}

func shapeKey(shape *change.Table) []byte { return state.Shapes.Key(tableKey(shape.TableName)) }
