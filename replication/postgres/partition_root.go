package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"ecad/change"
)

func (s *source) PartitionRoot(ctx context.Context, partition change.TableName) (root *change.TableName, err error) {
	err = s.runQueries(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `
			select rn.nspname, r.relname from pg_class c join pg_namespace n on n.oid = c.relnamespace
			join pg_class r on r.oid = pg_partition_root(c.oid) join pg_namespace rn on rn.oid = r.relnamespace
			where c.relispartition and `+byName, partition.Schema, partition.Name)
		root, err = pgx.CollectOneRow(rows, pgx.RowToAddrOfStructByPos[change.TableName])
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		return err
	})
	return root, err
}
