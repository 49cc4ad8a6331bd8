package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"ecad/change"
	"ecad/replication"
)

// This file has what is particular to the tables that only a wildcard watches: they come and go.

// tablesVersionQuery covers what decides whether a table can be watched. It leaves out pg_class.xmin, which a TRUNCATE
// or any ALTER TABLE would change too.
const tablesVersionQuery = `
select encode(sha256(convert_to(concat(
	(select string_agg(concat_ws(' ', c.oid, nspname, relname, relpersistence, relreplident, relispartition, relowner, relacl, nspacl, k.indimmediate), ',' order by c.oid)
		from pg_class c join pg_namespace n on n.oid = relnamespace left join pg_index k on indrelid = c.oid and indisprimary
		where relkind in ('r', 'p') and relpersistence <> 't'),
	(select string_agg(indrelid::text, ',' order by indrelid) from pg_index where indisreplident),
	(select string_agg(attrelid::text, ',' order by attrelid) from pg_attribute where attgenerated = 'v'),
	(select string_agg(r.oid::text, ',' order by r.oid) from pg_publication_rel r join pg_publication p on p.oid = prpubid where pubname = $1),
	(select d.xmin from pg_description d join pg_publication p on p.oid = objoid where classoid = 'pg_publication'::regclass and pubname = $1)),
	current_setting('server_encoding'))), 'hex')`

// TablesVersion implements replication.TableWatcher.
func (s *source) TablesVersion(ctx context.Context) (version string, err error) {
	err = s.runQueries(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, tablesVersionQuery, s.name).Scan(&version)
	})
	return version, err
}

// LogsCreations implements replication.TableWatcher.
func (s *source) LogsCreations() bool { return false }

// isGone reports whether a matched table has been dropped, or its name given to another. root is nil if there is none.
func isGone(matched replication.Matched, table change.TableName, root []*part) bool {
	id, isMatched := matched[table]
	return isMatched && (root == nil || root[0].oid != id)
}

// forgetGone leaves out the matched tables that have gone since the caller listed them.
func (v *survey) forgetGone() {
	gone := map[change.TableName]bool{}
	for _, table := range v.tables {
		gone[table] = isGone(v.Matched, table, v.byRoot[table])
	}
	v.tables = slices.DeleteFunc(v.tables, func(table change.TableName) bool { return gone[table] })
	v.setParts(slices.DeleteFunc(v.parts, func(p part) bool { return gone[p.root] }))
}

// runOn is run for a statement on a table that may have been dropped just now, if it is matched or a partition.
func (p *preparation) runOn(ctx context.Context, on *part, statement string) {
	if p.err != nil {
		return
	}
	p.run(ctx, statement)
	_, matched := p.Matched[on.root]
	if code := errorCode(p.err); (matched || !on.isRoot()) && (code == codeNoTable || code == codeNoSchema) {
		p.err = nil
	}
}

// publish passes over a matched table whose name another has taken since the survey. That one has no replica identity
// yet, so publishing it would make the application's updates fail.
func (p *preparation) publish(ctx context.Context, root *part) {
	statement := p.source.publishOrReturnSQL(&p.publication.notes, root)
	if _, matched := p.Matched[root.name]; !matched || p.dryRun {
		p.run(ctx, statement)
		return
	}
	// The two are one transaction, and the first locks the table.
	guard := fmt.Sprintf("BEGIN IF %s::regclass::oid <> %d::oid THEN RAISE undefined_table; END IF; END", quoteText(quoteTable(root.name)), root.oid)
	before := len(p.statements)
	p.runOn(ctx, root, statement+"; DO "+quoteText(guard))
	if len(p.statements) > before {
		p.statements[before] = statement
	}
}

// checkMatched finds what would be a risk for a table that someone has chosen, and is too much for one that nobody has.
func checkMatched(found *findings, v *survey, root *part) {
	if root.kind == "p" && !root.keysOnly && !root.key.identifies() && !v.hasIdentityTrigger() {
		found.add(replication.Blocking, "add a primary key; or set source.auto_setup, and run ecad setup as a superuser; or name the table in a rule, and give each new partition REPLICA IDENTITY FULL",
			"%s is partitioned and has no primary key: while it is published, Postgres rejects the application's updates and deletes in each new partition", root.name)
	}
}

// identifies reports whether the key can serve as a replica identity.
func (k primaryKey) identifies() bool { return k.Exists && !k.Deferrable }

// forgetReplaced drops the notes of matched tables whose names have passed to other tables. Those are new, and no lapse.
func (p *preparation) forgetReplaced() {
	notes := &p.publication.notes
	replaced := map[change.TableName]bool{}
	for _, table := range p.tables {
		id, matched := p.Matched[table]
		switch entry := notes.published(table); {
		case !matched || entry == nil:
		case entry.OID != 0:
			replaced[table] = entry.OID != id
		case !p.publication.lapsed(table): // it was named before
			entry.OID = id
		}
	}
	notes.setPublished(slices.DeleteFunc(notes.Published, func(entry publishedTable) bool { return replaced[entry.table()] }))
}

// forgetDropped keeps the notes from growing with each matched table that there has ever been.
func (p *preparation) forgetDropped(ctx context.Context) error {
	notes := &p.publication.notes
	oids := slices.Clone(notes.Withdrawn)
	for _, entry := range notes.Published {
		if entry.OID != 0 && !p.watched[entry.table()] {
			oids = append(oids, entry.OID)
		}
	}
	if len(oids) == 0 {
		return nil
	}
	if err := p.conn.QueryRow(ctx, `select array(select unnest($1::oid[]) except select oid from pg_class)`, oids).Scan(&oids); err != nil {
		return err
	}
	notes.Withdrawn = slices.DeleteFunc(notes.Withdrawn, func(oid uint32) bool { return slices.Contains(oids, oid) })
	dropped := map[change.TableName]bool{}
	for _, entry := range notes.Published {
		dropped[entry.table()] = slices.Contains(oids, entry.OID)
	}
	notes.setPublished(slices.DeleteFunc(notes.Published, func(entry publishedTable) bool { return dropped[entry.table()] }))
	notes.Altered = slices.DeleteFunc(notes.Altered, func(entry alteredTable) bool { return dropped[entry.table()] })
	return nil
}
