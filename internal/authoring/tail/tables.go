package tail

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/rules"
)

const (
	// maxNamed is how many things a note names.
	maxNamed = 10
	// catalogPoll is how often tail looks for tables that have come to match a wildcard.
	catalogPoll = 5 * time.Second
)

func (w *watcher) tableName(table change.TableName) string {
	return config.WrittenName(table, w.bound.Schema.Default)
}

func (w *watcher) listTables(tables []change.TableName) string {
	var names []string
	for _, table := range tables {
		names = append(names, w.tableName(table))
	}
	return abridge(names, "table")
}

func abridge(names []string, noun string) string {
	if len(names) > maxNamed {
		names = append(names[:maxNamed:maxNamed], "and "+counted(len(names)-maxNamed, "more "+noun))
	}
	return strings.Join(names, ", ")
}

func (w *watcher) namedTables() []change.TableName {
	return slices.DeleteFunc(slices.Clone(w.bound.Present), func(table change.TableName) bool { return !w.bound.Engine.IsNamed(table) })
}

func (w *watcher) noteLeftOut() {
	if left := w.bound.LeftOutTables(); left != nil {
		w.Note(fmt.Sprintf("leaving out [%s], which cannot be watched; ecad check says why", w.listTables(left)))
	}
}

func (w *watcher) noteWatched() {
	w.noteLeftOut()
	w.Note(fmt.Sprintf("watching [%s] from %s; nothing is delivered, and Ctrl-C stops", w.listTables(w.namedTables()), w.position))
}

// noteNewTables names each table once that has come to match, since the stream stays with those that it began with.
func (w *watcher) noteNewTables(ctx context.Context) error {
	all, err := w.source.Tables(ctx)
	if err != nil {
		return fmt.Errorf("listing the tables: %w", err)
	}
	if w.known == nil {
		w.known = map[change.TableName]bool{}
		for _, table := range w.bound.Schema.Names {
			w.known[table] = true
		}
	}
	added := slices.DeleteFunc(plan.Candidates(w.bound.Selections, all), func(table change.TableName) bool { return w.known[table] })
	for _, table := range added {
		w.known[table] = true
	}
	if len(added) > 0 {
		w.Note(fmt.Sprintf("new since tail began, and not shown: [%s]; start it again to see their changes", w.listTables(added)))
	}
	return nil
}

// changeJSON adds the schema if the config has a wildcard, whose tables may differ in nothing else.
func (w *watcher) changeJSON(c *change.Change) []byte {
	plain := rules.AppendChangeJSON(nil, c)
	if w.bound.Selections == nil {
		return plain
	}
	return slices.Concat([]byte(`{"schema":`), change.AppendJSONString(nil, c.Table.Schema), []byte(","), plain[1:])
}
