package compile

import (
	"ecad/change"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
)

var (
	txnNames = []string{"id", "position", "time"}
	txnType  = expr.RecordOf(
		expr.Field{Name: "id", Type: expr.Text}, expr.Field{Name: "position", Type: expr.Text}, expr.Field{Name: "time", Type: expr.Time})
)

// declareTxn keeps txn.meta out of txn as a whole, whose JSON consumers depend on.
func (s *Scope) declareTxn() {
	s.Names.TxnSlots[0] = s.Declare("txn", txnType, readTxn)
	s.Names.TxnSlots[1] = s.Provide(s.Symbols.DeclareMember("txn", "meta", s.metaType), readMeta)
}

func readTxn(c *eval.Context) (change.Value, error) {
	commit := &c.Cycle.Commit
	values := []change.Value{{}, change.TextValue(commit.Position), change.TimeValue(commit.Time)}
	if commit.ID != "" {
		values[0] = change.TextValue(commit.ID)
	}
	return change.MapValue(txnNames, values), nil
}

func readMeta(c *eval.Context) (change.Value, error) { return c.Cycle.Meta.Value, c.Cycle.Meta.Err }

// MetaTable resolves source.meta_table, whose columns txn.meta then has. Call it before making any scope.
func (c *Compiler) MetaTable() (_ change.TableName, isSet bool) {
	written := c.Config.Source.MetaTable
	name, shape := c.Table(written)
	if shape != nil {
		c.metaType = expr.RowOf(shape)
	}
	return name, written.Value != ""
}

// lacksMeta reports whether a program reads txn.meta from a source that cannot give any.
func (s *Scope) lacksMeta(program *expr.Program) bool {
	source := &s.Config.Source
	return source.MetaTable.Value == "" && program.Mentions(s.Names.TxnSlots[1]) && s.Symbols.Has("txn") && !source.URL.Value.IsPostgres()
}
