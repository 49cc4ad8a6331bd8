package placement

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ecad/internal/config"
)

// target is a table of a sql sink. It has no schema and no case, so that all spellings of one table are one target.
type target struct{ sink, table string }

func targetOf(sink, written string) target {
	name := written[strings.LastIndexByte(written, '.')+1:]
	return target{sink, strings.ToLower(strings.Trim(name, "\"`"))}
}

// write is an action for a sql sink.
type write struct {
	rule Rule
	mode string
	// keys pairs the columns that hold the rule's key with its parts. It is empty if the row does not show that key.
	keys string
}

// plainInsert matches a statement that adds one row of placeholders, and so reads nothing.
var plainInsert = regexp.MustCompile("(?is)^\\s*insert\\s+into\\s+([\\w.\"`]+)\\s*(?:\\([\\w\\s,\"`]*\\))?\\s*values\\s*\\((?:\\s*(?:\\$\\d+|\\?)(?:::\\w+)*\\s*,?)+\\)[\\s;]*$")

// joinByWrites keeps whole the rules whose writes might leave other rows if shards applied them in another order.
func joinByWrites(rules []Rule) {
	var targets []target
	writes, statements := map[target][]write{}, map[string]string{}
	for _, r := range rules {
		for _, a := range slices.Concat(r.Source.Do, r.Source.Resolve) {
			table := a.Table.Value
			if insert := plainInsert.FindStringSubmatch(a.SQL.Value); insert != nil {
				table = insert[1]
			} else if a.SQL.Value != "" {
				r.keepWhole("it runs a SQL statement, whose outcome may depend on the order of all writes")
				statements[a.Sink.Value] = r.Name
			}
			if table == "" {
				continue
			}
			t := targetOf(a.Sink.Value, table)
			if writes[t] == nil {
				targets = append(targets, t)
			}
			writes[t] = append(writes[t], write{r, a.TableMode(), r.keysOf(&a)})
		}
	}
	for moved := true; moved; { // a rule that moves for one table may take the writers of another with it
		moved = false
		for _, t := range targets {
			why := whyInOrder(t.table, writes[t])
			if runner := statements[t.sink]; runner != "" {
				why = fmt.Sprintf("it writes to the sink %s, where a statement of %s may depend on the order of all writes", t.sink, runner)
			}
			for _, w := range writes[t] {
				moved = why != "" && w.rule.keepWhole(why) || moved
			}
		}
	}
}

func (r Rule) keysOf(a *config.Action) string {
	switch columns := r.Source.KeyColumns(a); {
	case len(columns) > 1: // the key's text has the groups' names
		return fmt.Sprintf("%q %s", columns, r.Source.Window.GroupBy.Names())
	case len(columns) == 1:
		return columns[0]
	}
	return ""
}

// whyInOrder says why a table's writes must all come from one shard, or returns "".
func whyInOrder(table string, writes []write) string {
	has := func(mode string) bool {
		return slices.ContainsFunc(writes, func(w write) bool { return w.mode == mode })
	}
	if has(config.Replace) {
		return fmt.Sprintf("the table %s is replaced as a whole", table)
	}
	if !has(config.Upsert) {
		return ""
	}
	for _, w := range writes {
		switch {
		case w.keys == "":
			return fmt.Sprintf("the table %s is upserted, and the row of %s does not show its by or its groups; set by to the value of a column of that table's key", table, w.rule.Name)
		case w.keys != writes[0].keys:
			return fmt.Sprintf("the table %s is upserted, and its writers have their keys in different columns", table)
		case w.rule.WhyWhole != "":
			return fmt.Sprintf("the table %s is upserted, and %s, which writes to it too, is whole", table, w.rule.Name)
		}
	}
	return ""
}
