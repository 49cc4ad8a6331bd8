package sql

import (
	"context"
	"log/slog"
	"maps"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/exactlyonce"
	"ecad/internal/sqlaction"
	"ecad/sinks"
)

// maxPipelinedBytes bounds the actions that wait for one round trip.
const maxPipelinedBytes = 1 << 20

// compareAndSet writes the row with its next version, if the database still has the present one.
func (s *session) compareAndSet(ctx context.Context, row *appliedRow) error {
	row.Version++
	return s.connection.compareAndSet(ctx, s.update, append(append(row.values(), s.sink.key(s.shard.Index)...), change.IntValue(row.Version-1)))
}

// apply runs each group in a transaction of its own. The transaction first updates the sink's row, which takes the lock
// and tells rules the cascade depth of the writes that follow.
func (s *session) apply(ctx context.Context, work *exactlyonce.Work) error {
	row, out := s.row, sender{session: s, work: work}
	for i, g := range work.Groups {
		row.depth = g.Depth
		work.Advance(&row.Progress, g)
		current := noteReplacing(work, &row, g)
		var err error
		if out.retry, err = s.beginRetry(ctx, work, g); err != nil {
			return err
		}
		s.connection.begin()
		if err := s.compareAndSet(ctx, &row); err != nil {
			return err
		}
		if err := out.sendGroup(ctx, g, current); err != nil {
			return err
		}
		if err := s.connection.commit(ctx, i == len(work.Groups)-1); err != nil {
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
func noteReplacing(work *exactlyonce.Work, row *appliedRow, g *exactlyonce.Group) (current []string) {
	for _, table := range g.Replaces {
		if g.Requeued && row.replaced[table] > g.ID {
			work.Warn("a window close that was queued again is passed over, since a later one has replaced its table", slog.String("table", table))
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
	work              *exactlyonce.Work
	retry             *retry // nil unless the present group is one
	statements, bytes int
}

func (o *sender) sendGroup(ctx context.Context, g *exactlyonce.Group, replaces []string) error {
	emptied := make(map[string]bool, len(replaces))
	for _, table := range replaces {
		emptied[table] = false
	}
	return o.work.Each(g, func(actions []sinks.Action) error {
		for i := range actions {
			write, err := sqlaction.WriteOf(&actions[i])
			if err != nil {
				return refuse("%w", err)
			}
			o.bytes += len(actions[i].Topic)
			var v verdict
			if o.retry != nil {
				v, err = o.retry.judge(&actions[i], &write)
			}
			switch {
			case err != nil || v.isSuperseded:
			case write.Table == "":
				err = o.send(ctx, write.SQL, write.Values)
			default:
				err = o.sendRow(ctx, &write, v.newerColumns, emptied)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (o *sender) sendRow(ctx context.Context, write *sqlaction.Write, kept []string, emptied map[string]bool) error {
	isEmptied, isCurrent := emptied[write.Table]
	if write.Mode == config.Replace && !isCurrent {
		return nil
	}
	t, err := o.table(ctx, write.Table)
	if err != nil {
		return err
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
	statement, args, err := t.insert(write.Mode, write.Columns, write.Values, kept...)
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
