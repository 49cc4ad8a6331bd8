package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"ecad/change"
	"ecad/internal/backoff"
	"ecad/replication"
)

// The sizes of the headers of a page of log, and of the first page of a file.
const (
	pageHeader    = 24
	segmentHeader = 40
)

// flushWait is how long Head waits for another session to flush the log, before it forces a flush itself.
const flushWait = 10 * time.Millisecond

// logEnd is where the server writes now.
type logEnd struct {
	history
	time              time.Time
	inserted, flushed pglogrepl.LSN
}

const logEndQuery = `
select statement_timestamp(), pg_current_wal_insert_lsn()::text, pg_current_wal_flush_lsn()::text, system_identifier,
	('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int,
	current_setting('wal_block_size')::int, pg_size_bytes(current_setting('wal_segment_size'))
from pg_control_system()`

func readLogEnd(ctx context.Context, conn *pgx.Conn) (end logEnd, err error) {
	var system, page, segment int64
	err = conn.QueryRow(ctx, logEndQuery).Scan(&end.time, &end.inserted, &end.flushed, &system, &end.timeline, &page, &segment)
	if err != nil {
		return end, fmt.Errorf("reading the end of the log: %w", err)
	}
	end.system = uint64(system)
	end.inserted = lastRecordEnd(end.inserted, pglogrepl.LSN(page), pglogrepl.LSN(segment))
	return end, nil
}

// lastRecordEnd moves the insert position back over a page header. After a record that fills its page, the insert
// position is past the next page's header, and no stream reaches it until another record is written.
func lastRecordEnd(next, page, segment pglogrepl.LSN) pglogrepl.LSN {
	if next%page <= pageHeader || next%segment <= segmentHeader {
		return next - next%page
	}
	return next
}

// Head returns the insert position, since a commit with synchronous_commit off is not yet flushed. Streams read only
// flushed log, and an open transaction's records may stay unflushed for many seconds, so Head may write to force a
// flush.
func (s *source) Head(ctx context.Context) (head replication.Head, err error) {
	err = s.runQueries(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		end, err := readLogEnd(ctx, conn)
		if err != nil {
			return err
		}
		head = replication.Head{Time: end.time.UTC(), Position: end.at(end.inserted)}
		if end.flushed >= end.inserted {
			return nil
		}
		if !backoff.Sleep(ctx, flushWait) {
			return context.Cause(ctx)
		}
		_, err = conn.Exec(ctx, `select pg_logical_emit_message(true, 'ecad', '') where pg_current_wal_flush_lsn() < $1::text::pg_lsn`,
			end.inserted.String())
		if errorCode(err) == codeNoPrivilege {
			_, err = conn.Exec(ctx, `select pg_current_xact_id()`) // slower: the WAL writer flushes this commit on its next round
		}
		return err
	})
	return head, err
}

func (s *source) Backlog(ctx context.Context, at change.Position) (backlog replication.Backlog, err error) {
	from, err := ownPosition(at)
	if err != nil {
		return backlog, err
	}
	err = s.runQueries(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `
			select greatest(pg_current_wal_lsn() - $1::text::pg_lsn, 0)::bigint,
				greatest((select pg_current_wal_lsn() - restart_lsn from pg_replication_slots where slot_name = $2), 0)::bigint`,
			from.String(), s.name).Scan(&backlog.Unread, &backlog.Retained)
	})
	return backlog, err
}
