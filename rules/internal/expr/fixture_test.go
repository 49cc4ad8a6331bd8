package expr_test

import (
	"testing"

	"ecad/change"
	"ecad/rules/internal/expr"
)

// cell is a column of the fixture with its value in new; null stands for NULL.
type cell struct {
	change.Column
	text string
}

const null = "\x00"

func column(name string, kind change.ColumnKind, text string) cell {
	return cell{change.Column{Name: name, Kind: kind}, text}
}

func arrayColumn(name string, element change.ColumnKind, text string) cell {
	return cell{change.Column{Name: name, Kind: change.ListColumn, Element: element}, text}
}

func rowOf(table string, cells ...cell) change.Row {
	row := change.Row{Table: &change.Table{TableName: change.TableName{Schema: "public", Name: table}, Key: []int{0}}}
	for _, c := range cells {
		row.Table.Columns = append(row.Table.Columns, c.Column)
		if c.text == null {
			row.Data = change.AppendNull(row.Data)
		} else {
			row.Data = change.AppendCell(row.Data, []byte(c.text))
		}
	}
	return row
}

func order() change.Row {
	row := rowOf("orders",
		column("id", change.IntegerColumn, "7"),
		column("status", change.TextColumn, "paid"),
		column("total", change.DecimalColumn, "110.50"),
		column("flag", change.IntegerColumn, "1"),
		column("off", change.IntegerColumn, "0"),
		column("paid", change.BooleanColumn, "true"),
		column("ratio", change.FloatColumn, "0.1"),
		column("nan", change.DecimalColumn, "NaN"),
		column("huge", change.IntegerColumn, "18446744073709551615"),
		column("note", change.TextColumn, null),
		column("qty", change.IntegerColumn, null),
		column("maybe", change.BooleanColumn, null),
		column("Order Date", change.DateColumn, "2026-03-01"),
		column("at", change.InstantColumn, "2026-03-01T09:30:00.12Z"),
		column("local", change.DateTimeColumn, "2026-03-01T09:00:00"),
		column("expires", change.InstantColumn, "infinity"),
		column("zero", change.DateColumn, "0000-00-00"),
		column("opens", change.TimeOfDayColumn, "09:30:00"),
		column("elapsed", change.TimeOfDayColumn, "838:59:59"),
		column("blob", change.BytesColumn, "abc"),
		column("place", change.GeometryColumn, `{"type":"Point","coordinates":[3,4]}`),
		column("area", change.GeometryColumn, `{"type":"LineString","coordinates":[[0,0],[1,1]]}`),
		column("doc", change.JSONColumn, `{"items": [{"sku": "a", "n": 2}, {"sku": "b", "n": 3}], "name": "Zoë", "n": 1.10,
			"yes": true, "when": "2026-03-01T10:30:00.12+01:00", "big": 123456789012345678901234567890, "bad": "("}`),
		arrayColumn("tags", change.TextColumn, `["vip","new",null]`),
		arrayColumn("grid", change.IntegerColumn, `[[1,2],[3,4]]`),
		arrayColumn("days", change.DateColumn, `["2026-03-01"]`),
		arrayColumn("none", change.IntegerColumn, null),
		cell{change.Column{Name: "password", Redacted: true}, "digest"},
	)
	row.Table.Unsent = []string{"computed"}
	return row
}

func item(id, price, currency string) change.Row {
	return rowOf("items", column("id", change.IntegerColumn, id), column("price", change.DecimalColumn, price),
		column("currency", change.TextColumn, currency))
}

// fixture is the scope and frame of a rule that sees an insert, with a lookup.
type fixture struct {
	scope *expr.Scope
	frame *expr.Frame
	slots map[string]expr.Slot
}

func newFixture() *fixture {
	x := &fixture{expr.NewScope(), expr.NewFrame(nil), map[string]expr.Slot{}}
	row := order()
	var items []change.Value
	for _, r := range []change.Row{item("1", "10.50", "EUR"), item("2", null, "USD"), item("3", "4.50", "EUR")} {
		items = append(items, change.RowValue(r))
	}
	itemsType := expr.ListOf(expr.RowOf(items[0].Row().Table))
	commit, _ := change.ParseTime("2026-03-01T10:00:00Z")

	x.declare("new", expr.RowOf(row.Table), change.RowValue(row))
	x.declare("old", expr.RowOf(row.Table), change.Value{})
	x.declare("key", expr.KeyOf(row.Table), row.KeyValue())
	x.declare("changed", expr.ColumnNamesOf(row.Table), change.ListValue([]change.Value{change.TextValue("status")}))
	x.declare("txn", expr.RecordOf(expr.Field{Name: "time", Type: expr.Time}), change.MapValue([]string{"time"}, []change.Value{commit}))
	x.declare("items", itemsType, change.ListValue(items))
	x.declare("count", expr.Number, change.IntValue(12))
	x.slots["inserted"] = x.scope.DeclareTableFunc("inserted", "ledger", itemsType)
	x.frame.Set(x.slots["inserted"], change.ListValue(items))
	return x
}

func (x *fixture) declare(name string, t expr.Type, v change.Value) {
	x.slots[name] = x.scope.Declare(name, t)
	x.frame.Set(x.slots[name], v)
}

func compile(t testing.TB, source string, scope *expr.Scope) *expr.Program {
	t.Helper()
	program, problems := expr.Compile(source, scope)
	if len(problems) > 0 {
		t.Fatalf("%s: %v", source, problems)
	}
	return program
}

// outcome is a value as JSON, or an error as the data files write it.
func outcome(v change.Value, err error) string {
	if err != nil {
		return "fails: " + err.Error()
	}
	return string(v.AppendJSON(nil))
}
