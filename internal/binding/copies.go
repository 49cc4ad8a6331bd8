package binding

import (
	"context"
	"fmt"

	"ecad/change"
	"ecad/internal/config"
	"ecad/replication"
)

// cascader is a source whose log lacks what foreign keys do.
type cascader interface {
	CascadingKeys(context.Context, []change.TableName) (map[change.TableName]string, error)
}

// checkCopies refuses a table whose copy would go wrong unnoticed.
func (b *Bound) checkCopies(ctx context.Context, source replication.Source) (*Bound, error) {
	database, lacksCascades := source.(cascader)
	var tables []change.TableName
	for _, copied := range b.Engine.Copies() {
		tables = append(tables, copied.Table)
	}
	if !lacksCascades || len(tables) == 0 {
		return b, nil
	}
	keys, err := database.CascadingKeys(ctx, tables)
	if err != nil {
		return nil, fmt.Errorf("reading the foreign keys: %w", err)
	}
	var mistakes config.Errors
	for _, copied := range b.Engine.Copies() {
		if key, cascades := keys[copied.Table]; cascades {
			mistakes.Add(copied.At, "ecad cannot keep a copy of %s: its foreign key %s cascades, and MySQL does not log what a cascade changes; "+
				"make that key RESTRICT and have the application change the rows, or use a query lookup", copied.Table, key)
		}
	}
	if len(mistakes) > 0 {
		return nil, mistakes.Err()
	}
	return b, nil
}
