package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"ecad/internal/backoff"
)

// A transaction keeps its locks until other sessions see it, and these are the modes that DDL takes and writes do not.
// If ecad itself counts as a synchronous standby, the commit is waiting for ecad, which must not wait in turn.
const migratingQuery = `
select exists (
		select from pg_locks where granted group by virtualtransaction
		having bool_or(transactionid = $1::bigint::text::xid and mode = 'ExclusiveLock')
			and bool_or(relation = $2 and mode in ('ShareLock', 'ShareRowExclusiveLock', 'AccessExclusiveLock')))
	and not exists (
		select from pg_stat_replication
		where application_name = current_setting('application_name') and sync_state in ('sync', 'quorum'))`

// awaitMigration waits until the catalog shows what the logged transaction did to the table. A commit is in the log
// before other sessions see it, so its rows could otherwise get the key or the name that the table had before.
// A transaction that only wrote rows is not waited for.
func awaitMigration(ctx context.Context, conn *pgx.Conn, logged *relation) error {
	delay := backoff.Policy{First: time.Millisecond / 2, Max: 100 * time.Millisecond}
	for polls := 1; ; polls++ {
		var migrating bool
		err := conn.QueryRow(ctx, migratingQuery, int64(logged.xid), logged.oid).Scan(&migrating)
		if polls > 1 && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return fmt.Errorf("the transaction %d altered %s, and other sessions do not see it yet; is a synchronous standby away?", logged.xid, logged.name)
		}
		if err != nil || !migrating {
			return err
		}
		backoff.Sleep(ctx, delay.After(polls)) // if ctx ends, the next query says so
	}
}
