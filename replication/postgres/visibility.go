package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"ecad/internal/backoff"
)

// isVisible reports whether other sessions see a transaction from the log yet.
func isVisible(ctx context.Context, conn *pgx.Conn, xid uint32) (visible bool, err error) {
	// The log has only the low 32 bits of the transaction id. The high bits are chosen to make it nearest to the snapshot's.
	const query = `
		select pg_visible_in_snapshot(greatest(3, next + (($1 - next + 2147483648) & 4294967295) - 2147483648)::text::xid8, now)
		from pg_current_snapshot() now, lateral (select pg_snapshot_xmax(now)::text::bigint) x(next)`
	err = conn.QueryRow(ctx, query, int64(xid)).Scan(&visible)
	return visible, err
}

// awaitMigration waits until the catalog shows what the logged transaction did to the table. A commit is in the log
// before other sessions see it, so its rows could otherwise get the key or the name that the table had before.
// A transaction that only wrote rows is not waited for.
func awaitMigration(ctx context.Context, conn *pgx.Conn, logged *relation) error {
	// This comes first because it is nearly always true, and pg_locks is slow to read on a busy server.
	if visible, err := isVisible(ctx, conn, logged.xid); err != nil || visible {
		return err
	}
	// A transaction keeps its locks until other sessions see it. A change of a key or a name needs one of these modes.
	const query = `
		select current_setting('synchronous_standby_names'), current_setting('application_name'), exists (
			select from pg_locks where granted group by virtualtransaction
			having bool_or(transactionid = $1::bigint::text::xid and mode = 'ExclusiveLock')
				and bool_or(relation = $2 and mode in ('ShareLock', 'ShareRowExclusiveLock', 'AccessExclusiveLock')))`
	delay := backoff.Policy{First: time.Millisecond / 2, Max: 100 * time.Millisecond}
	for polls := 1; ; polls++ {
		var standbys, application string
		var migrating bool
		err := conn.QueryRow(ctx, query, int64(logged.xid), logged.oid).Scan(&standbys, &application, &migrating)
		if polls > 1 && errors.Is(ctx.Err(), context.DeadlineExceeded) { // at the first poll, it is only a slow server
			return fmt.Errorf("the transaction %d altered or locked %s, and other sessions do not see it yet; is a synchronous standby away?",
				logged.xid, logged.name)
		}
		// If ecad can count as a standby, the commit may be waiting for ecad, and neither would ever go on.
		if err != nil || !migrating || couldBeSynchronous(standbys, application) {
			return err
		}
		backoff.Sleep(ctx, delay.After(polls)) // if ctx ends, the next query says so
	}
}
