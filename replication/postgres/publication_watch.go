package postgres

import (
	"context"
	"errors"
	"slices"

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
	matched replication.Matched
	entries map[change.TableName]uint32 // as first seen, for a publication that has no notes

	// What the last look at the publication found, which holds while the stamp's digest does.
	stamp    stamp
	notes    *publicationNotes
	doubtful []change.TableName
}

// publicationVersions covers all that readPublication reads of the publication $1, apart from our role's rights.
const publicationVersions = `
with p as (select oid, xmin as version from pg_publication where pubname = $1),
	members as (select r.xmin as entry, c.xmin as class, relnamespace from p join pg_publication_rel r on prpubid = p.oid join pg_class c on c.oid = prrelid)
select version from p
union all select d.xmin from p join pg_description d on classoid = 'pg_publication'::regclass and objoid = p.oid
union all select entry from members
union all select class from members
union all select xmin from pg_namespace where oid in (select relnamespace from members)`

func (s *source) newPublicationWatch(request *replication.StreamRequest) *publicationWatch {
	return &publicationWatch{source: s, tables: request.Tables, matched: request.Matched, entries: map[change.TableName]uint32{}}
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
func (w *publicationWatch) check(ctx context.Context) (*publicationNotes, error) {
	s := w.source
	err := s.runQueries(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		now, err := w.stamp.next(ctx, conn, publicationVersions, s.name)
		if err == nil && now.digest != w.stamp.digest {
			err = w.read(ctx, conn)
		}
		if err != nil {
			return err
		}
		w.stamp = now
		if w.doubtful == nil {
			return nil
		}
		parts, err := readParts(ctx, conn, w.doubtful)
		parts = slices.DeleteFunc(parts, func(p part) bool { return !p.isRoot() || isGone(w.matched, p.root, []*part{&p}) })
		if err != nil || len(parts) == 0 {
			return err // a table that is gone has no writes to miss
		}
		return problem(replication.NeedsSetup, "run ecad setup",
			"the publication %q does not hold all writes to %s: the table is new, or was dropped and recreated, or the publication was changed", s.name, parts[0].root)
	})
	return w.notes, err
}

func (w *publicationWatch) read(ctx context.Context, conn *pgx.Conn) error {
	s := w.source
	p, err := s.readPublication(ctx, conn)
	if err != nil {
		return err
	}
	w.notes, w.doubtful = &p.notes, nil
	if !p.exists {
		return problem(replication.NeedsSetup, "run ecad setup", "the publication %q does not exist", s.name)
	}
	if !p.hasOurOptions {
		return problem(replication.NeedsSetup, "run ecad setup", "the options of the publication %q were changed, and leave out changes", s.name)
	}
	for _, table := range w.tables {
		now := p.member(table)
		if _, matched := w.matched[table]; matched && now == nil && p.notes.published(table) == nil {
			continue // ecad has withdrawn it, and its return will show in the log
		}
		if now != nil && w.entries[table] == 0 {
			w.entries[table] = now.Entry
		}
		if now == nil || now.Filtered || p.lapsed(table) || p.notes.published(table) == nil && now.Entry != w.entries[table] {
			w.doubtful = append(w.doubtful, table)
		}
	}
	return nil
}
