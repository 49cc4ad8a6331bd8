package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"ecad/replication"
)

func (s *source) Teardown(ctx context.Context, dryRun bool) ([]string, error) {
	run, err := s.openScript(ctx, dryRun)
	if err != nil {
		return nil, err
	}
	defer run.close()
	found, err := s.readSlot(ctx, run.conn)
	if err != nil {
		return nil, err
	}
	if found != nil && s.foreignSlot(found) == nil {
		if !dryRun {
			if _, err := s.idleSlot(ctx); err != nil {
				if busy, ok := errors.AsType[*busySlot](err); ok {
					return nil, problem(replication.Blocking, "stop ecad first", "%v", busy)
				}
				return nil, err
			}
		}
		run.run(ctx, s.dropSlotSQL())
	}
	p, err := s.readPublication(ctx, run.conn)
	if err != nil || !p.exists || p.broad {
		return run.statements, errors.Join(run.err, err)
	}
	restorations, err := s.restorations(ctx, run.conn, p.ledger.Altered)
	if err != nil {
		return run.statements, errors.Join(run.err, err)
	}
	// A published table must keep its identity, and the publication holds the ledger: so empty it first, and drop it last.
	if restorations != nil {
		for _, published := range p.members {
			run.run(ctx, s.unpublishSQL(published.TableName))
		}
	}
	for _, statement := range restorations {
		run.run(ctx, statement)
	}
	run.run(ctx, "DROP PUBLICATION "+quoteName(s.name))
	return run.statements, run.err
}

// restorations leaves alone an identity that has been changed since, or that another publication may have come to need.
func (s *source) restorations(ctx context.Context, conn *pgx.Conn, altered []alteredTable) (statements []string, err error) {
	for _, entry := range altered {
		var shared, hasIndex bool
		err := conn.QueryRow(ctx, `
			select exists (select from pg_publication p where pubname <> $3 and (pubupdate or pubdelete) and (puballtables
					or exists (select from pg_publication_namespace where pnpubid = p.oid and pnnspid = n.oid)
					or exists (select from pg_publication_rel where prpubid = p.oid
						and (prrelid = c.oid or prrelid in (select relid from pg_partition_ancestors(c.oid)))))),
				exists (select from pg_index join pg_class x on x.oid = indexrelid where indrelid = c.oid and x.relname = $4)
			from pg_class c join pg_namespace n on n.oid = c.relnamespace where relreplident = 'f' and `+byName,
			entry.Schema, entry.Name, s.name, entry.Index).Scan(&shared, &hasIndex)
		identity := "DEFAULT"
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			continue
		case err != nil:
			return nil, err
		case shared:
			s.log.Warn("leaving REPLICA IDENTITY FULL, since another publication holds the table", "table", entry.table().String())
			continue
		case entry.Identity == "n":
			identity = "NOTHING"
		case entry.Identity == "i" && hasIndex:
			identity = "USING INDEX " + quoteName(entry.Index)
		}
		statements = append(statements, "ALTER TABLE "+quoteTable(entry.table())+" REPLICA IDENTITY "+identity)
	}
	return statements, nil
}
