package plan

import (
	"context"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/foreignkey"
	"ecad/replication"
)

// cascader is a source whose log may lack what foreign keys do.
type cascader interface {
	ForeignKeys(context.Context, []change.TableName) (*foreignkey.Catalog, error)
}

// checkCopies has the copies follow their tables' foreign keys, which makes the parents watched.
func (b *Plan) checkCopies(ctx context.Context, source replication.Source) (*Plan, error) {
	database, lacksCascades := source.(cascader)
	var tables []change.TableName
	for _, copied := range b.Engine.Copies() {
		tables = append(tables, copied.Table)
	}
	if !lacksCascades || len(tables) == 0 {
		return b, nil
	}
	catalog, err := database.ForeignKeys(ctx, tables)
	if err != nil {
		return nil, fmt.Errorf("reading the foreign keys: %w", err)
	}
	b.Schema.ForeignKeys = catalog
	if err := b.Engine.FollowForeignKeys(catalog); err != nil {
		return nil, err
	}
	for _, table := range b.Engine.Watched() {
		if catalog.Tables[table] != nil && !slices.Contains(b.Present, table) {
			b.Present = append(b.Present, table)
		}
	}
	return b, nil
}
