package sql

import (
	"context"
	"strconv"

	"ecad/change"
	"ecad/internal/sqlconn"
)

// typeOf follows domains to their base, and arrays to their elements.
func (p *postgres) typeOf(ctx context.Context, oid uint32) (t sqlconn.PostgresType, err error) {
	if known, found := p.types[oid]; found {
		return known, nil
	}
	rows, err := p.query(ctx, `SELECT CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END, typtype = 'd'
		FROM pg_catalog.pg_type WHERE oid = $1 AND (typtype = 'd' OR typcategory = 'A')`, strconv.FormatUint(uint64(oid), 10))
	t.OID = oid
	if err == nil && len(rows) > 0 {
		inner, _ := strconv.ParseUint(rows[0][0], 10, 32)
		t, err = p.typeOf(ctx, uint32(inner))
		t.IsArray = t.IsArray || rows[0][1] != "t"
	}
	if err == nil {
		p.types[oid] = t
	}
	return t, err
}

const postgresRelation = `(SELECT c.oid FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
	WHERE nspname = $1 AND relname = $2 AND relkind IN ('r', 'p', 'v', 'f'))`

func (p *postgres) describe(ctx context.Context, name change.TableName) (*table, error) {
	columns, err := p.query(ctx, `SELECT attname, attnotnull AND NOT atthasdef AND attidentity = '' AND typdefault IS NULL
			AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = attrelid AND NOT tgisinternal),
			attgenerated <> '', attidentity = 'a', (attnotnull OR typnotnull) AND typcategory = 'U', atttypid
		FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
		WHERE attnum > 0 AND NOT attisdropped AND attrelid = `+postgresRelation+` ORDER BY attnum`, name.Schema, name.Name)
	if err != nil || len(columns) == 0 {
		return nil, err
	}
	t := &table{name: name, dialect: postgresDialect}
	for _, row := range columns {
		c := column{name: row[0], required: row[1] == "t", generated: row[2] == "t", identity: row[3] == "t"}
		if row[4] == "t" { // JSON's category, which its domains share
			oid, _ := strconv.ParseUint(row[5], 10, 32)
			base, err := p.typeOf(ctx, uint32(oid))
			if err != nil {
				return nil, err
			}
			c.notNullJSON = base.IsJSON()
		}
		t.columns = append(t.columns, c)
	}
	// Only these indexes can be the target of ON CONFLICT.
	keys, err := p.query(ctx, `SELECT indexrelid, attname FROM pg_catalog.pg_index
		JOIN pg_catalog.pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
		WHERE indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL AND indrelid = `+postgresRelation+`
		ORDER BY NOT indisprimary, indexrelid, attnum`, name.Schema, name.Name)
	t.setKeys(keys)
	return t, err
}
