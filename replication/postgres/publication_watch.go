package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"ecad/change"
	"ecad/internal/backoff"
	"ecad/replication"
)

// failuresToWarn is how many failed checks in a row are worth a warning. Fewer suggest a restart, which the stream reports.
const failuresToWarn = 3

// publicationWatch looks for changes to the publication that make the server silently leave out writes.
type publicationWatch struct {
	source  *source
	tables  []change.TableName
	entries map[change.TableName]uint32 // as first seen, for a publication that has no notes
}

func (s *source) newPublicationWatch(tables []change.TableName) *publicationWatch {
	return &publicationWatch{source: s, tables: tables, entries: map[change.TableName]uint32{}}
}

// run returns why the stream must end.
func (w *publicationWatch) run(ctx context.Context, from position) error {
	for failures := 0; backoff.Sleep(ctx, w.source.timing.audit); {
		notes, err := w.check(ctx)
		if err == nil {
			if gap, _ := w.source.lapseGap(notes, from, w.tables); gap != nil {
				return errors.New(gap.Cause) // the next stream asks what to do about it
			}
			failures = 0
			continue
		}
		if errorCode(err) == codeShuttingDown {
			return errShuttingDown // the reader cannot tell while Emit blocks
		}
		if found, ok := errors.AsType[*replication.Problem](err); ok && found.Severity == replication.NeedsSetup {
			return err
		}
		failures++
		if failures == failuresToWarn && ctx.Err() == nil {
			w.source.log.Warn("cannot look at the publication, so a change to it would go unnoticed; trying again", "error", err.Error())
		}
	}
	return nil //nolint:nilerr // ctx has ended, and its cause says why
}

// check returns a Problem unless every watched table that exists is published in full.
func (w *publicationWatch) check(ctx context.Context) (notes *publicationNotes, err error) {
	s := w.source
	err = s.runQueries(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		p, err := s.readPublication(ctx, conn)
		if err != nil {
			return err
		}
		notes = &p.notes
		if !p.exists {
			return problem(replication.NeedsSetup, "run ecad setup", "the publication %q does not exist", s.name)
		}
		if !p.hasOurOptions {
			return problem(replication.NeedsSetup, "run ecad setup", "the options of the publication %q were changed, and leave out changes", s.name)
		}
		var doubtful []change.TableName
		for _, table := range w.tables {
			now := p.member(table)
			if now != nil && w.entries[table] == 0 {
				w.entries[table] = now.Entry
			}
			if now == nil || now.Filtered || p.lapsed(table) || notes.published(table) == nil && now.Entry != w.entries[table] {
				doubtful = append(doubtful, table)
			}
		}
		if doubtful == nil {
			return nil
		}
		parts, err := readParts(ctx, conn, doubtful)
		if err != nil || len(parts) == 0 {
			return err // a table that is gone has no writes to miss
		}
		return problem(replication.NeedsSetup, "run ecad setup",
			"the publication %q does not hold all writes to %s: the table is new, or was dropped and recreated, or the publication was changed", s.name, parts[0].root)
	})
	return notes, err
}
