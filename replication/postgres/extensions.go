package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"ecad/replication"
)

// extensions says which tables have their rows kept elsewhere, under names that no publication of ours holds.
type extensions struct {
	hypertables, distributed []uint32
	citusTranslates          bool // the changes of shards are sent under their table's name
	repacks                  bool // pg_repack or pg_squeeze may rewrite tables
	unreadable               []string
}

var extensionCatalogs = []struct {
	schema, name, query string
	tables              func(*extensions) *[]uint32
}{
	{"_timescaledb_catalog", "hypertable", `
		select array(select c.oid from _timescaledb_catalog.hypertable
			join pg_namespace n on nspname = schema_name join pg_class c on relnamespace = n.oid and relname = table_name)`,
		func(e *extensions) *[]uint32 { return &e.hypertables }},
	{"pg_catalog", "pg_dist_partition", `select array(select logicalrelid::oid from pg_catalog.pg_dist_partition)`,
		func(e *extensions) *[]uint32 { return &e.distributed }},
}

func readExtensions(ctx context.Context, conn *pgx.Conn) (e extensions, err error) {
	if err := conn.QueryRow(ctx, `
		select coalesce(current_setting('citus.enable_change_data_capture', true), '') = 'on',
			exists (select from pg_extension where extname in ('pg_repack', 'pg_squeeze'))`).Scan(&e.citusTranslates, &e.repacks); err != nil {
		return e, fmt.Errorf("reading the extensions: %w", err)
	}
	for _, catalog := range extensionCatalogs {
		var readable *bool // nil if it is not there
		err := conn.QueryRow(ctx, `
			select (select has_table_privilege(c.oid, 'SELECT') and has_schema_privilege(n.oid, 'USAGE')
				from pg_class c join pg_namespace n on n.oid = relnamespace where `+byName+`)`, catalog.schema, catalog.name).Scan(&readable)
		switch {
		case err != nil, readable == nil:
		case *readable:
			err = conn.QueryRow(ctx, catalog.query).Scan(catalog.tables(&e))
		default:
			e.unreadable = append(e.unreadable, catalog.schema+"."+catalog.name)
		}
		if err != nil {
			return e, fmt.Errorf("reading %s.%s: %w", catalog.schema, catalog.name, err)
		}
	}
	return e, nil
}

func (e *extensions) check(found *findings) {
	for _, catalog := range e.unreadable {
		found.add(replication.Warning, "GRANT SELECT ON "+catalog+" TO PUBLIC; and USAGE on its schema",
			"the role may not read %s, so ecad cannot tell whether that extension keeps the rows of a watched table elsewhere", catalog)
	}
}

// unloggedWrites returns why no write to a table or partition reaches ecad, or nil.
func (e *extensions) unloggedWrites(p *part) *replication.Problem {
	const ordinary = "remove the table's rules, or have the application write what they need to an ordinary table as well"
	switch {
	case p.kind == "f":
		return problem(replication.Blocking, "detach it, or watch the other partitions by their own names", "%s is a foreign table, whose changes Postgres does not log", p.subject())
	case p.persistence != "p":
		return problem(replication.Blocking, "ALTER TABLE "+quoteTable(p.name)+" SET LOGGED;", "%s is unlogged or temporary, so its changes are not in the log", p.subject())
	case p.accessMethod == "columnar":
		return problem(replication.Blocking, "ALTER TABLE "+quoteTable(p.name)+" SET ACCESS METHOD heap;", "%s is columnar, so its changes cannot be decoded", p.subject())
	case p.isRoot() && slices.Contains(e.hypertables, p.oid):
		return problem(replication.Blocking, ordinary, "%s is a TimescaleDB hypertable, whose rows are written to chunks that ecad does not watch", p.subject())
	case p.isRoot() && slices.Contains(e.distributed, p.oid) && !e.citusTranslates:
		return problem(replication.Blocking, "SELECT undistribute_table("+quoteText(quoteTable(p.name))+"); or "+ordinary,
			"%s is a Citus table, whose rows are written to shards that ecad does not watch", p.subject())
	}
	return nil
}
