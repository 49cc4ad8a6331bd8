package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"ecad/change"
	"ecad/replication"
)

// rowPatience is how long a snapshot that has begun to deliver may take over one row.
const rowPatience = 2 * time.Minute

// snapshot reads one query's rows as they arrive, so the socket's buffers bound its memory.
type snapshot struct {
	conn      *pgx.Conn
	at        position
	estimate  int64
	shape     *shape
	result    *pgconn.ResultReader
	rows      rowWriter
	delivered bool
	finished  bool
	err       error
}

func (s *source) Snapshot(ctx context.Context, request replication.SnapshotRequest) (replication.Snapshot, error) {
	conn, err := s.connect(ctx, nil)
	if err != nil {
		return nil, err
	}
	opened := &snapshot{conn: conn}
	if opened.at, err = s.importSnapshot(ctx, conn); err == nil {
		err = opened.query(ctx, request)
	}
	if err != nil {
		opened.Close()
		if errorCode(err) == codeNoPrivilege {
			role := quoteName(s.address.User())
			return nil, problem(replication.Blocking,
				fmt.Sprintf("GRANT SELECT ON %s TO %s; and if it has row security: ALTER ROLE %[2]s BYPASSRLS;", quoteTable(request.Table), role),
				"cannot read all of %s: %v", request.Table, err)
		}
		return nil, fmt.Errorf("reading %s: %w", request.Table, err)
	}
	return opened, nil
}

// importSnapshot begins a transaction that sees exactly the commits before a position. The slot goes once it has.
func (s *source) importSnapshot(ctx context.Context, conn *pgx.Conn) (position, error) {
	exporter, err := s.connectSender(ctx)
	if err != nil {
		return position{}, err
	}
	defer hangUp(exporter.PgConn)
	name := temporarySlotName()
	at, exported, err := s.createSlot(ctx, exporter, name, pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "EXPORT_SNAPSHOT"})
	if err != nil {
		return at, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.timing.query)
	defer cancel()
	if _, err := conn.Exec(ctx, "begin isolation level repeatable read read only; set transaction snapshot "+quoteText(exported)); err != nil {
		return at, err
	}
	// Hanging up would drop it too, but the next snapshot might need its place first.
	return at, pglogrepl.DropReplicationSlot(ctx, exporter.PgConn, quoteName(name), pglogrepl.DropReplicationSlotOptions{})
}

// TRUNCATE and a rewriting ALTER TABLE hide rows even from older snapshots. Here pg_class is as of the snapshot, and the
// functions are as of now.
const unchangedQuery = `
select coalesce(bool_and(relfilenode = coalesce(pg_relation_filenode(oid), 0)), false) and $2::text::regclass = $1::oid,
	coalesce(sum(greatest(reltuples, 0)) filter (where relkind = 'r'), 0)::bigint
from pg_class where oid = $1 or oid in (select relid from pg_partition_tree($1::oid))`

func (s *snapshot) query(ctx context.Context, request replication.SnapshotRequest) error {
	table, err := readTable(ctx, s.conn, request.Table)
	if err != nil {
		return err
	}
	if table == nil {
		return problem(replication.Blocking, "create it, or correct its name in the config", "the table %s does not exist", request.Table)
	}
	if _, err := s.conn.Exec(ctx, "select from "+table.fromSQL()+" limit 0"); err != nil { // locks it until we are done
		return err
	}
	var unchanged bool
	if err := s.conn.QueryRow(ctx, unchangedQuery, table.oid, quoteTable(request.Table)).Scan(&unchanged, &s.estimate); err != nil {
		return err
	}
	if !unchanged {
		return fmt.Errorf("it was truncated or rewritten as the snapshot began at %s", s.at)
	}
	if s.shape, err = table.shapeOf(ctx, s.conn, table.columns, newTypeCatalog()); err != nil {
		return err
	}
	query, arguments, err := selectSQL(table, s.shape, request)
	if err != nil {
		return err
	}
	if arguments != nil {
		if _, err := s.conn.Exec(ctx, keyOperatorsSQL, table.oid, request.Key); err != nil {
			return err
		}
	}
	// The query outlives ctx, and Next has a context of its own.
	stop := context.AfterFunc(ctx, s.interrupt)
	s.result = s.conn.PgConn().ExecParams(context.Background(), query, arguments, nil, nil, nil)
	if !stop() {
		return ctx.Err()
	}
	if s.result.FieldDescriptions() == nil && len(table.columns) > 0 {
		_, err = s.result.Close()
	}
	return err
}

func (s *snapshot) interrupt() { s.conn.PgConn().Conn().Close() }

func (s *snapshot) Position() change.Position { return s.at }

func (s *snapshot) EstimatedRows() int64 { return s.estimate }

func (s *snapshot) Next(ctx context.Context) (change.Row, error) {
	if s.finished {
		return change.Row{}, s.err
	}
	if err := ctx.Err(); err != nil {
		return change.Row{}, err
	}
	if s.delivered { // the first row may wait for a sort of the whole table
		_ = s.conn.PgConn().Conn().SetReadDeadline(time.Now().Add(rowPatience)) // the read reports a closed connection
	}
	stop := context.AfterFunc(ctx, s.interrupt)
	defer stop()
	if !s.result.NextRow() {
		s.finished = true
		if _, err := s.result.Close(); err != nil {
			if ctx.Err() != nil {
				err = ctx.Err()
			}
			s.err = fmt.Errorf("reading %s: %w", s.shape.table.TableName, err)
		}
		return change.Row{}, s.err
	}
	s.delivered = true
	values, size := s.result.Values(), 0
	for _, text := range values {
		size += len(text) + 5
	}
	data := s.rows.begin(size)
	for i, text := range values {
		if text == nil {
			data = change.AppendNull(data)
		} else {
			data = s.rows.appendCell(data, s.shape.types[i], text)
		}
	}
	return s.rows.finish(s.shape.table, data), nil
}

func (s *snapshot) Close() { hangUp(s.conn.PgConn()) }
