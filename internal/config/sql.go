package config

import (
	"cmp"
	"go/token"
	"slices"
	"strings"
)

const defaultMaxCascade = 16

// SQL configures a sql sink.
type SQL struct {
	At      Place
	URL     Located[DatabaseURL] `key:"url" help:"The database to write to. Default: source.url."`
	Timeout Duration             `key:"timeout" help:"How long one statement may take. Default: 1m."`
	Common
}

// Write is the part of an action that only a sql sink takes.
type Write struct {
	SQL   Located[string] `key:"sql" help:"For a sql sink, one statement with the database's own placeholders."`
	Args  []Template      `key:"args" help:"An expression for each placeholder of sql."`
	Table Located[string] `key:"table" help:"For a sql sink, the table that data is a row of."`
	Mode  Located[string] `key:"mode" enum:"append,upsert,replace" help:"How the row enters the table. replace keeps the rows of the latest window close. Default: append."`
}

// The modes.
const (
	Append  = "append"
	Upsert  = "upsert"
	Replace = "replace"
)

// IsWrite reports whether the action is for a sql sink.
func (w *Write) IsWrite() bool { return w.SQL.At.Line > 0 || w.Table.At.Line > 0 }

// TableMode applies the default.
func (w *Write) TableMode() string { return cmp.Or(w.Mode.Value, Append) }

// Database returns the name in the URL's path.
func (u DatabaseURL) Database() string {
	_, address, _ := strings.Cut(u.String(), "://") // package url takes only one host
	_, path, _ := strings.Cut(address, "/")
	return unescapeIfEscaped(path)
}

// SQLSinks lists the sql sinks.
func (c *Config) SQLSinks() (found Map[SQL]) {
	for _, entry := range c.Sinks {
		if entry.Value.SQL != nil {
			found = append(found, Entry[SQL]{Name: entry.Name, At: entry.At, Value: *entry.Value.SQL})
		}
	}
	return found
}

func (c *Config) applySQLDefaults() {
	c.MaxCascade = cmp.Or(c.MaxCascade, defaultMaxCascade)
	for _, entry := range c.Sinks {
		if sink := entry.Value.SQL; sink != nil && sink.URL.Value == "" {
			sink.URL = c.Source.URL
		}
	}
}

// validateWrite checks the parts of an action that are for a sql sink. The action's sink may be unknown.
func validateWrite(action Action, sinks map[string]Sink, mistakes *Errors) {
	sink, found := sinks[action.Sink.Value]
	if !found && action.Emit.At.Line == 0 {
		return
	}
	if sink.SQL == nil {
		if action.IsWrite() || action.Args != nil || action.Mode.At.Line > 0 {
			mistakes.Add(action.At, "sql, args, table and mode go with a sql sink, such as db: {sql: {}}; name one, or remove them")
		}
		return
	}
	isStatement, isRow := action.SQL.At.Line > 0, action.Table.At.Line > 0
	requireOne("an action for a sql sink", action.At, mistakes, form{"sql", isStatement}, form{"table", isRow})
	if action.Key != nil {
		mistakes.Add(action.Key.At, "a sql sink keeps the whole order, and upsert finds a row by the table's own key; remove key")
	}
	switch {
	case isStatement == isRow:
	case isStatement && (action.Data != nil || action.Mode.At.Line > 0):
		mistakes.Add(action.At, "data and mode go with table; give the values of sql as args")
	case isStatement:
		if err := checkStatement(action.SQL.Value, sink.SQL.URL.Value); err != nil {
			mistakes.Add(action.SQL.At, "%v", err)
		}
	case action.Args != nil:
		mistakes.Add(action.At, "args go with sql; give the row for table as data")
	case action.Table.Value == "":
		mistakes.Add(action.Table.At, "table must name a table")
	case action.Data != nil && action.Data.Expr == nil && len(action.Data.Fields) == 0:
		mistakes.Add(action.At, "data must be a map of column names to expressions")
	}
}

// validateReplacing checks that each table with mode: replace is filled by one rule, with whole window closes.
func (c *Config) validateReplacing(mistakes *Errors) {
	type target struct{ sink, table string }
	owners := map[target]*Rule{}
	c.EachWrite(func(rule *Rule, action *Action) {
		if action.Mode.Value != Replace {
			return
		}
		var size, advance Extent
		if rule.Window != nil {
			size, advance = rule.Window.Extents()
		}
		at := target{action.Sink.Value, action.Table.Value}
		switch owner := owners[at]; {
		case rule.Window == nil:
			mistakes.Add(action.Mode.At, "replace keeps the rows of the latest window close, and this rule has no window; use upsert or append")
		case size.Unit == AllRows || advance.Unit == EachTransaction:
			mistakes.Add(action.Mode.At, "size: all and advance: each fire for the changed groups and close nothing, so replace would drop the others; use upsert")
		case rule.IsGated():
			mistakes.Add(action.Mode.At, "replace needs every row of a close at once, and for, debounce and throttle hold some back; remove that, or use upsert")
		case owner != nil && owner != rule:
			mistakes.Add(action.Table.At, "the rule %s replaces %s too, and each would delete the other's rows; use two tables", owner.Name.Value, at.table)
		case rule.IsEnabled():
			owners[at] = rule
		}
	})
}

// EachWrite visits the rules' actions for sql sinks.
func (c *Config) EachWrite(visit func(*Rule, *Action)) {
	for i := range c.Rules {
		rule := &c.Rules[i]
		for _, actions := range [][]Action{rule.Do, rule.Resolve} {
			for j := range actions {
				if actions[j].IsWrite() {
					visit(rule, &actions[j])
				}
			}
		}
	}
}

// KeyColumns returns the columns in which an action's row has the rule's by, or else its window's groups. It is nil if
// the row does not show them all. Shards divide an upsert by these, so the table's key must include them.
func (r *Rule) KeyColumns(action *Action) (columns []string) {
	var keys []string
	if r.By != nil {
		keys = []string{r.By.Source}
	} else if r.Window != nil {
		keys = r.Window.GroupBy.Names()
	}
	for _, key := range keys {
		column := r.columnOf(action.Data, strings.TrimSpace(key))
		if column == "" {
			return nil
		}
		columns = append(columns, column)
	}
	return columns
}

// columnOf returns the column to which a row's data gives an expression's value, or "".
func (r *Rule) columnOf(data *Template, expression string) string {
	switch {
	case data == nil:
		if r.Window != nil && slices.Contains(r.Window.GroupBy.Names(), expression) {
			return expression
		}
	case data.Expr != nil:
		if column, isField := strings.CutPrefix(expression, strings.TrimSpace(data.Expr.Source)+"."); isField && token.IsIdentifier(column) {
			return column
		}
	default:
		for _, field := range data.Fields {
			if value := field.Value.Expr; value != nil && (strings.TrimSpace(value.Source) == expression || value.Source == "by" && r.By != nil) {
				return field.Name
			}
		}
	}
	return ""
}
