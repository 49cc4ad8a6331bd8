package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"ecad/change"
	"ecad/replication"
)

// partitionRounds is how many audits of the publication come to one of the partitions, which may be thousands.
const partitionRounds = 5

// audit looks for the changes to the catalog that make the server leave out writes without a word.
type audit struct {
	source  *source
	tables  []change.TableName
	entries map[change.TableName]uint32 // as first seen, for a publication that has no ledger
	warned  map[change.TableName]bool
}

func (s *source) newAudit(tables []change.TableName) *audit {
	return &audit{source: s, tables: tables, entries: map[change.TableName]uint32{}, warned: map[change.TableName]bool{}}
}

// watch returns why the stream must end.
func (a *audit) watch(ctx context.Context, from position) error {
	ticker := time.NewTicker(a.source.timing.audit)
	defer ticker.Stop()
	for round := 0; ; round++ {
		var err error
		if round%partitionRounds == 0 {
			err = a.warnOfTables(ctx)
		}
		if round > 0 && err == nil {
			var notes *ledger
			if notes, err = a.checkPublication(ctx); err == nil {
				if gap, _ := a.source.lapseGap(notes, from, a.tables); gap != nil {
					return errors.New(gap.Cause) // the next stream asks what to do about it
				}
			}
		}
		if errorCode(err) == codeShuttingDown {
			return errShuttingDown // the reader cannot tell while Emit blocks
		}
		if found, ok := errors.AsType[*replication.Problem](err); ok && found.Severity == replication.NeedsSetup {
			return err
		}
		if err != nil && ctx.Err() == nil {
			a.source.log.Debug("could not look at the publication", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

// checkPublication returns a Problem unless every watched table that exists is published in full.
func (a *audit) checkPublication(ctx context.Context) (notes *ledger, err error) {
	s := a.source
	err = s.ask(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		p, err := s.readPublication(ctx, conn)
		if err != nil {
			return err
		}
		notes = &p.ledger
		if !p.exists {
			return problem(replication.NeedsSetup, "run ecad setup", "the publication %q does not exist", s.name)
		}
		if !p.whole {
			return problem(replication.NeedsSetup, "run ecad setup", "the options of the publication %q were changed, and leave out changes", s.name)
		}
		var doubtful []change.TableName
		for _, table := range a.tables {
			now := p.member(table)
			if now != nil && a.entries[table] == 0 {
				a.entries[table] = now.Entry
			}
			if now == nil || now.Filtered || p.lapsed(table) || notes.published(table) == nil && now.Entry != a.entries[table] {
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

// warnOfTables logs what has lost nothing yet. Stopping would not prevent the loss, and the decoder catches the write.
func (a *audit) warnOfTables(ctx context.Context) error {
	var parts []part
	if err := a.source.ask(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		parts, err = readParts(ctx, conn, a.tables)
		return err
	}); err != nil {
		return err
	}
	warned := map[change.TableName]bool{}
	warn := func(table change.TableName, message, fix string) {
		if warned[table] = true; !a.warned[table] {
			a.source.log.Warn(message, "table", table.String(), "fix", fix)
		}
	}
	for _, table := range a.tables {
		if findRoot(parts, table) == nil {
			warn(table, "a watched table was dropped or renamed", "remove its rules, or bring it back and run ecad setup")
		}
	}
	defer func() { a.warned = warned }()
	for _, p := range parts {
		if p.kind == "f" || p.persistence != "p" {
			return problem(replication.NeedsSetup, "make it an ordinary table or detach it; ecad check says how",
				"writes to %s are not in the log, since its partition %s is unlogged or foreign", p.root, p.name)
		}
		if p.needsIdentity() {
			warn(p.name, "a watched table or partition lacks REPLICA IDENTITY FULL: its first update or delete will stop ecad", setupOr+fullIdentitySQL(p.name)+";")
		}
	}
	return nil
}
