package sql

import (
	"context"
	"fmt"
	"slices"

	"ecad/internal/config"
	"ecad/internal/exactlyonce"
	"ecad/internal/suggest"
	"ecad/sinks"
)

// Inspect prepares the statements of the config's actions for this sink, and looks at their tables. It changes nothing.
func (s *Sink) Inspect(ctx context.Context, settings *config.Config) (mistakes config.Errors, err error) {
	err = s.with(ctx, func(c connection) (err error) {
		in := inspection{Sink: s, connection: c, mistakes: &mistakes, hasShards: settings.Shards() > 1}
		settings.EachWrite(func(rule *config.Rule, action *config.Action) {
			switch {
			case err != nil || action.Sink.Value != s.name:
			case action.SQL.At.Line > 0:
				err = in.statement(ctx, action)
			default:
				err = in.row(ctx, rule, action)
			}
		})
		return err
	})
	return mistakes, err
}

type inspection struct {
	*Sink
	connection connection
	mistakes   *config.Errors
	hasShards  bool
}

// note records the server's refusal as a mistake in the config, and returns any other error.
func (in inspection) note(at config.Place, err error) error {
	if exactlyonce.FaultOf(err) != sinks.BadAction {
		return err
	}
	in.mistakes.Add(at, "%v", err)
	return nil
}

func (in inspection) statement(ctx context.Context, action *config.Action) error {
	placeholders, err := in.connection.placeholders(ctx, action.SQL.Value)
	marks := in.dialect.pick("$1, $2 and so on", "?")
	if err != nil {
		return in.note(action.SQL.At, fmt.Errorf("the database refuses this statement: %w; correct it (its placeholders are %s)", err, marks))
	}
	if placeholders != len(action.Args) {
		in.mistakes.Add(action.SQL.At, "%s (placeholders are written %s)", miscount(placeholders, len(action.Args)), marks)
	}
	return nil
}

func (in inspection) row(ctx context.Context, rule *config.Rule, action *config.Action) error {
	t, err := in.find(ctx, in.connection, action.Table.Value)
	if err != nil {
		return in.note(action.Table.At, err)
	}
	columns, known := columnsOf(rule, action)
	names, before := config.Values(columns), len(*in.mistakes)
	if !known {
		for _, c := range t.columns {
			names = append(names, c.name)
		}
		if action.Mode.Value == config.Upsert {
			_, err = t.keyAmong(names)
			in.checkShardKey(t, rule, action, names)
		}
		return in.note(action.Table.At, err)
	}
	for _, name := range columns {
		if c, err := t.column(name.Value); err != nil {
			in.mistakes.Add(name.At, "%v", err)
		} else if c.generated {
			in.mistakes.Add(name.At, "the column %q of %s is generated, and cannot be written; leave it out of data", c.name, t.name)
		}
	}
	if len(*in.mistakes) > before {
		return nil
	}
	for _, c := range t.columns {
		if c.required && !slices.Contains(names, c.name) {
			in.mistakes.Add(action.Table.At, "the column %q of %s is NOT NULL and has no default; add it to data", c.name, t.name)
		}
	}
	if action.Mode.Value == config.Upsert {
		in.checkShardKey(t, rule, action, names)
	}
	statement, _, err := t.insert(action.TableMode(), names, nil)
	if err == nil {
		_, err = in.connection.placeholders(ctx, statement)
	}
	return in.note(action.Table.At, err)
}

// checkShardKey refuses an upsert by which two shards could write one row, since either might be the last.
func (in inspection) checkShardKey(t *table, rule *config.Rule, action *config.Action, written []string) {
	key, err := t.keyAmong(written)
	if !in.hasShards || err != nil {
		return
	}
	for _, column := range rule.KeyColumns(action) {
		if !slices.Contains(key, column) {
			in.mistakes.Add(action.Table.At, "shards divide this upsert by the column %q, which is not in the key of %s, so two of them could write one row; set by to the value of %q",
				column, t.name, key[0])
			return
		}
	}
}

// columnsOf returns the names in an action's data, unless an expression or the trigger decides them.
func columnsOf(rule *config.Rule, action *config.Action) (columns []config.Located[string], known bool) {
	add := func(name string, at config.Place) {
		columns = append(columns, config.Located[string]{Value: name, At: at})
	}
	switch {
	case action.Data != nil:
		for _, field := range action.Data.Fields {
			add(field.Name, field.At)
		}
	case rule.Window != nil:
		for _, entry := range slices.Concat(rule.Window.GroupBy, rule.Window.Aggregate) {
			add(entry.Name, entry.At)
		}
		if size, _ := rule.Window.Extents(); size.IsTime() {
			add("window_start", action.Table.At)
			add("window_end", action.Table.At)
		}
	case len(rule.On.Table) > 0:
		for _, name := range []string{"op", "table", "key", "old", "new", "changed"} {
			add(name, action.Table.At)
		}
	}
	return columns, columns != nil
}

// find describes a table that an action names.
func (s *Sink) find(ctx context.Context, c connection, written string) (*table, error) {
	names := config.TableNames(written, s.schema)
	for _, name := range names {
		if t, err := c.describe(ctx, name); err != nil {
			return nil, err
		} else if t != nil {
			return t, t.checkEngine()
		}
	}
	name := names[0]
	rows, err := c.query(ctx, "SELECT table_name FROM information_schema.tables WHERE table_schema = "+s.dialect.placeholder(1), name.Schema)
	if err != nil {
		return nil, err
	}
	return nil, refuse("the sink's database has no table %s, or hides it from this user%s", name, suggest.Hint(name.Name, slices.Concat(rows...)))
}
