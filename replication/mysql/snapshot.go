package mysql

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/mysql/internal/cell"
)

const (
	// lockAttempts of a second each: a lock that is waited for holds up the application.
	lockAttempts = 20
	// rowPatience allows for a server that scans far between two rows.
	rowPatience = 5 * time.Minute
)

type snapshot struct {
	reader *connection
	table  *catalogTable
	at     *position
	next   func() (change.Row, error, bool)
	stop   func()
	ended  error // io.EOF after the last row
}

func (s *source) Snapshot(ctx context.Context, request replication.SnapshotRequest) (replication.Snapshot, error) {
	locker, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer locker.close()
	reader, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	snap := &snapshot{reader: reader, stop: func() {}}
	if err := snap.open(ctx, s, locker, request); err != nil {
		snap.Close()
		return nil, fmt.Errorf("snapshot of %s: %w", request.Table, err)
	}
	return snap, nil
}

func (n *snapshot) open(ctx context.Context, s *source, locker *connection, request replication.SnapshotRequest) (err error) {
	if n.table, err = locker.describe(ctx, request.Table); err != nil {
		return err
	} else if n.table == nil {
		return noSuchTable(request.Table)
	} else if obstacles := n.table.obstacles(); len(obstacles) > 0 {
		return obstacles[0]
	}
	sql, err := n.table.selectStatement(request)
	if err != nil {
		return err
	}
	if err := n.reader.exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", "SET character_set_results = NULL, net_write_timeout = "+
		forEver+", "+n.reader.pick("max_execution_time", "max_statement_time")+" = 0"); err != nil {
		return err
	}
	hasReadView := n.table.engine == "InnoDB"
	if err := s.lockTable(ctx, locker, request.Table, hasReadView); err != nil {
		return err
	}
	if err := n.reader.exec(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"); err != nil {
		return err
	}
	if _, n.at, err = locker.head(ctx); err != nil {
		return err
	}
	// Without a read view, the query's own lock has to take over from ours.
	if hasReadView {
		if err := locker.exec(ctx, "UNLOCK TABLES"); err != nil {
			return err
		}
	}
	n.next, n.stop = iter.Pull2(n.rows(sql))
	n.reader.socket.patience = 0 // a sort may take any time
	if _, err := n.Next(ctx); err != nil {
		return n.reader.needing("SELECT", quoteTable(request.Table), err)
	}
	n.reader.socket.patience = rowPatience
	if err := locker.exec(ctx, "UNLOCK TABLES"); err != nil {
		return err
	}
	// The query now keeps the table from being altered, but it may have been since it was described.
	if again, err := locker.describe(ctx, request.Table); err != nil {
		return err
	} else if again == nil || !again.shape().SameColumns(n.table.shape()) {
		return errors.New("the table was altered meanwhile")
	}
	return nil
}

// lockTable waits out the table's writers, and keeps new ones out. The server lets writers overtake a read lock
// that waits, so a busy table takes a write lock, which for that moment keeps readers out too.
func (s *source) lockTable(ctx context.Context, c *connection, table change.TableName, mayExclude bool) error {
	// Without autocommit InnoDB locks the table too, and so waits for prepared XA transactions.
	if err := c.exec(ctx, "SET autocommit = 0, lock_wait_timeout = 1, innodb_lock_wait_timeout = 1"); err != nil {
		return err
	}
	for attempt := range lockAttempts {
		exclusive := mayExclude && s.readLockStarves.Load() == (attempt%2 == 0)
		mode := " READ"
		if exclusive {
			mode = " WRITE"
		}
		switch err := c.exec(ctx, "LOCK TABLES "+quoteTable(table)+mode); errorCode(err) {
		case gomysql.ER_LOCK_WAIT_TIMEOUT, gomysql.ER_LOCK_DEADLOCK:
		case gomysql.ER_OPTION_PREVENTS_STATEMENT: // read_only
			mayExclude = false
		default:
			s.readLockStarves.Store(exclusive)
			return c.needing("SELECT, LOCK TABLES", quoteName(table.Schema)+".*", err)
		}
	}
	return errors.New("a long or prepared transaction keeps the table from being locked")
}

// rows yields the zero Row once the server has begun to answer, and then each row.
func (n *snapshot) rows(sql string) iter.Seq2[change.Row, error] {
	return func(yield func(change.Row, error) bool) {
		var slab cell.Slab
		shape, stopped := n.table.shape(), false
		give := func(row change.Row) error {
			if stopped = !yield(row, nil); stopped {
				return io.EOF
			}
			return nil
		}
		var result gomysql.Result
		err := n.reader.client.ExecuteSelectStreaming(sql, &result, func(values []gomysql.FieldValue) (err error) {
			data := slab.Next()
			for i := range values {
				if data, err = n.table.columns[i].format.AppendSelected(data, &values[i]); err != nil {
					return fmt.Errorf("column %s: %w", n.table.columns[i].name, err)
				}
			}
			return give(slab.Keep(shape, data))
		}, func(*gomysql.Result) error { return give(change.Row{}) })
		if err != nil && !stopped {
			yield(change.Row{}, err)
		}
	}
}

func (n *snapshot) Position() change.Position { return n.at }

func (n *snapshot) EstimatedRows() int64 { return n.table.estimatedRows }

func (n *snapshot) Next(ctx context.Context) (row change.Row, err error) {
	if n.ended == nil {
		n.ended = n.reader.do(ctx, func() (err error) {
			var more bool
			if row, err, more = n.next(); !more {
				return io.EOF
			}
			return err
		})
	}
	if n.ended != nil && n.ended != io.EOF { //nolint:errorlint // a connection that broke may wrap io.EOF
		return change.Row{}, n.ended
	}
	return row, nil
}

func (n *snapshot) Close() {
	n.stop()
	n.reader.close()
}
