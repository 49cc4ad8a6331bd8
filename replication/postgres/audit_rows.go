package postgres

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// rowAges says when a partition's first rows were written, relative to the command that attached it or gave it a new
// file. VACUUM FULL keeps each row's transaction id, ALTER TABLE stamps every row with its own, and after TRUNCATE
// there are only later ones.
type rowAges struct {
	unread     bool // the rows could not be read, for lack of a privilege, a lock or time
	emptyFile  bool
	earlier    bool // some row is from an earlier transaction than the command
	outlived   bool // some such row is also older than the last audit
	justBefore bool // some row is from the command's transaction, and no later than the command
}

// A row that was frozen long ago can seem to be from the future.
const rowAgesQuery = `
select coalesce(bool_or(age > age($1::xid) or age < 0), false), coalesce(bool_or(age > greatest(age($1::xid), age($3::xid)) or age < 0), false),
	coalesce(bool_or(age = age($1::xid) and command <= $2), false)
from (select age(xmin), cmin::text::bigint from %s limit 10000) rows (age, command)`

// sample reads the ages of a partition's first rows. It waits only briefly for a lock, since the application's queries
// may queue behind it.
func (t *tableAudit) sample(ctx context.Context, p *part, against command) (rows rowAges, err error) {
	if time.Now().After(t.sampleUntil) {
		return rowAges{unread: true}, nil
	}
	if _, err := t.conn.Exec(ctx, "savepoint sample; set local lock_timeout = '1s'; set local statement_timeout = '2s'"); err != nil {
		return rows, err
	}
	var bounds string
	err = t.conn.QueryRow(ctx, `select coalesce(pg_relation_size($1::oid) = 0, false), coalesce(pg_get_partition_constraintdef($1), 'true')`, p.oid).Scan(&rows.emptyFile, &bounds)
	from := "only " + quoteTable(p.name)
	if !p.readable { // a grant on the table does not reach its partitions by their own names
		from = fmt.Sprintf("%s where tableoid = %d and %s", quoteTable(p.root), p.oid, bounds)
	}
	if err == nil && !rows.emptyFile {
		err = t.conn.QueryRow(ctx, fmt.Sprintf(rowAgesQuery, from), pgx.QueryExecModeDescribeExec, against.xid, against.number, cmp.Or(t.before.NextXID, against.xid)).
			Scan(&rows.earlier, &rows.outlived, &rows.justBefore)
	}
	if err != nil && errorCode(err) == "" { // the connection has failed, not just the query
		return rows, err
	}
	rows.unread = err != nil
	_, err = t.conn.Exec(ctx, "rollback to sample; release sample") // which also frees the locks
	return rows, err
}
