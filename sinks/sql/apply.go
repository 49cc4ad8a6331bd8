package sql

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/sqlaction"
	"ecad/sinks"
)

// maxPipelinedBytes bounds the actions that wait for one round trip.
const maxPipelinedBytes = 1 << 20

var errTakenOver = &sinks.Failure{Fault: sinks.BadSink, Err: errors.New(
	"another ecad with this source.name and sink name has written to ecad_applied; stop one of them, or give each its own source.name, and restart this one")}

// claim reads the sink's row and writes it back as this store's. After that no earlier transaction can commit,
// and those that did are durable.
func (s *session) claim(ctx context.Context) error {
	if s.connection == nil {
		if err := s.connect(ctx); err != nil {
			return err
		}
	}
	row, err := s.sink.readApplied(ctx, s.connection)
	if err != nil {
		return s.sink.explainAppliedError(err)
	}
	if s.everClaimed && row.store != s.identity.Store && row.version > s.row.version {
		return errTakenOver
	}
	if err := s.findPlace(ctx, &row); err != nil {
		return err
	}
	row.handTo(s.identity.Store)
	row.depth = 0
	if err := transact(ctx, s.connection, func() error { return s.compareAndSet(ctx, &row) }); err != nil {
		return s.sink.explainAppliedError(err)
	}
	s.row, s.claimed, s.everClaimed = row, true, true
	return nil
}

func (s *session) connect(ctx context.Context) (err error) {
	if s.connection, err = s.sink.connect(ctx); err != nil {
		return err
	}
	// It ends before the server would end it for being idle.
	s.tables, s.cachesEmpty, s.expires = map[string]*table{}, true, time.Now().Add(min(maxConnectionAge, max(s.sink.timeout, time.Second)*3/4))
	statements, err := s.sink.ensureApplied(ctx, s.connection, false)
	if err != nil {
		return s.sink.explainAppliedError(err)
	}
	s.created = s.created || statements != nil
	if s.created && s.options.Created != nil {
		return s.options.Created(ctx)
	}
	return nil
}

// compareAndSet writes the row with its next version, if the database still has the present one.
func (s *session) compareAndSet(ctx context.Context, row *appliedRow) error {
	row.version++
	return s.connection.compareAndSet(ctx, s.update, append(append(row.values(), s.sink.key()...), change.IntValue(row.version-1)))
}

// apply runs each group in a transaction of its own. The transaction first updates the sink's row, which takes the lock
// and tells rules the cascade depth of the writes that follow.
func (s *session) apply(ctx context.Context, groups []*group) error {
	row, out := s.row, sender{session: s}
	for i, g := range groups {
		row.depth, row.sequence, row.action = g.Depth, g.last, g.lastID
		row.advance(g, s.reader())
		current := s.noteReplacing(&row, g)
		s.connection.begin()
		if err := s.compareAndSet(ctx, &row); err != nil {
			return err
		}
		if err := out.sendGroup(ctx, g, current); err != nil {
			return err
		}
		if err := s.connection.commit(ctx, i == len(groups)-1); err != nil {
			return err
		}
	}
	if err := s.connection.flush(ctx); err != nil {
		return err
	}
	s.row = row
	return nil
}

// noteReplacing returns the tables that the group replaces, except those that a later window close has replaced since.
func (s *session) noteReplacing(row *appliedRow, g *group) (current []string) {
	for _, table := range g.replaces {
		if g.requeued && row.replaced[table] > g.ID {
			s.health.Warn("a window close that was queued again is passed over, since a later one has replaced its table", slog.String("table", table))
			continue
		}
		replaced := map[string]uint64{}
		maps.Copy(replaced, row.replaced)
		replaced[table] = g.ID
		row.replaced, current = replaced, append(current, table)
	}
	return current
}

// sender turns actions into statements, and bounds those that wait for a round trip.
type sender struct {
	*session
	statements, bytes int
}

func (o *sender) sendGroup(ctx context.Context, g *group, replaces []string) error {
	emptied := make(map[string]bool, len(replaces))
	for _, table := range replaces {
		emptied[table] = false
	}
	return g.each(o.queue, func(actions []sinks.Action) error {
		for i := range actions {
			write, err := sqlaction.WriteOf(&actions[i])
			if err != nil {
				return refuse("%w", err)
			}
			o.bytes += len(actions[i].Topic)
			if write.Table == "" {
				err = o.send(ctx, write.SQL, write.Values)
			} else {
				err = o.sendRow(ctx, &write, emptied)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (o *sender) sendRow(ctx context.Context, write *sqlaction.Write, emptied map[string]bool) (err error) {
	isEmptied, isCurrent := emptied[write.Table]
	if write.Mode == config.Replace && !isCurrent {
		return nil
	}
	t := o.tables[write.Table]
	if t == nil {
		if t, err = o.sink.find(ctx, o.connection, write.Table); err != nil {
			return err
		}
		o.tables[write.Table] = t
	}
	if write.Mode == config.Replace && !isEmptied {
		// TRUNCATE would block readers or show them an empty table, and on MySQL it commits.
		if err := o.send(ctx, "DELETE FROM "+t.dialect.quoteTable(t.name), nil); err != nil {
			return err
		}
		emptied[write.Table] = true
	}
	if len(write.Columns) == 0 {
		return nil
	}
	statement, args, err := t.insert(write.Mode, write.Columns, write.Values)
	if err != nil {
		return err
	}
	return o.send(ctx, statement, args)
}

func (o *sender) send(ctx context.Context, statement string, args []change.Value) error {
	if err := o.connection.send(ctx, statement, args); err != nil {
		return err
	}
	o.statements++
	if o.statements < o.pipelineDepth && o.bytes < maxPipelinedBytes {
		return nil
	}
	o.statements, o.bytes = 0, 0
	return o.connection.flush(ctx)
}
