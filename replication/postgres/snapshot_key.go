package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"ecad/replication"
)

// keyColumn says how to compare a column so that > agrees with ORDER BY. That goes by the type's default operator
// class, whereas > goes by name, and may find no operator or another type's.
type keyColumn struct {
	index            int // among the table's columns
	notNull          bool
	sorted, compared string // the expressions for ORDER BY and for >
	parameterType    uint32
	operatorSchema   string // quoted; empty for pg_catalog
	// inArray wraps the operands in arrays, for a type whose operators we cannot name. Arrays compare by the operator
	// class, but use no index.
	inArray bool
	// inexact means that the text of a value may read back as another, so no slice can go on from it.
	inexact bool
	// order changes when an ALTER TABLE changes the order of the values.
	order string
}

func (k *keyColumn) operand(expression string) string {
	if k.inArray {
		return "array[" + expression + "]"
	}
	return expression
}

// This follows domains to their base type, and finds the = and > of an operator class that was made for that type.
// The text of a seg is rounded, and that of a regproc or its like is a name, which need not be unique or last.
const keyTypeQuery = `
with recursive chain as (
	select atttypid as oid, attcollation from pg_attribute where attrelid = $1 and attname = $2
	union all select typbasetype, attcollation from chain join pg_type using (oid) where typbasetype <> 0
)
select t.oid, attcollation, format_type(t.oid, -1), has_schema_privilege(typnamespace, 'USAGE'), typtype = 'e',
	typtype = 'b' and typsubscript <> 'array_subscript_handler'::regproc, coalesce(own.schema, ''), coalesce(own.usable, false),
	exists (with recursive inside as (
			select t.oid union
			select part from inside join pg_type using (oid), unnest(array[typbasetype, typelem] || array(select atttypid from pg_attribute where attrelid = typrelid)) part
		) select from inside join pg_type using (oid) where typname = 'seg' or typname ~ '^reg' and oid < $3)
from chain join pg_type t using (oid), lateral (
	select min(oprnamespace::regnamespace::text) as schema,
		count(distinct oprnamespace) = 1 and count(*) filter (where (amopstrategy, oprname) in ((3, '='), (5, '>'))
			and has_schema_privilege(oprnamespace, 'USAGE')) = 2 as usable
	from pg_opclass c join pg_am on pg_am.oid = opcmethod and amname = 'btree'
	join pg_amop on amopfamily = opcfamily and amoplefttype = t.oid and amoprighttype = t.oid and amopstrategy in (3, 5)
	join pg_operator o on o.oid = amopopr
	where opcintype = t.oid and opcdefault and c.oid >= $3) own
where typbasetype = 0`

// sameOrder names the types between which a column can change, and its values keep their order.
var sameOrder = map[uint32]uint32{
	pgtype.Int2OID: pgtype.NumericOID, pgtype.Int4OID: pgtype.NumericOID, pgtype.Int8OID: pgtype.NumericOID, pgtype.VarcharOID: pgtype.TextOID,
}

// readKey needs an open transaction.
func readKey(ctx context.Context, conn *pgx.Conn, table *catalogTable, names []string) (key []keyColumn, err error) {
	for _, name := range names {
		index := columnIndex(table.columns, name)
		if index < 0 {
			return nil, problem(replication.Blocking, "correct the table's key in the config", "%s has no column %q", table.TableName, name)
		}
		column, err := readKeyColumn(ctx, conn, table, index)
		if err != nil {
			return nil, fmt.Errorf("reading the type of the key column %q: %w", name, err)
		}
		key = append(key, column)
	}
	return key, nil
}

func readKeyColumn(ctx context.Context, conn *pgx.Conn, table *catalogTable, index int) (keyColumn, error) {
	column := table.columns[index]
	k := keyColumn{index: index, notNull: column.NotNull, sorted: quoteName(column.Name), compared: quoteName(column.Name)}
	if !slices.Contains(table.key, column.Name) {
		if ordered, err := hasOrder(ctx, conn, table, k.sorted); err != nil || !ordered {
			// Unlike a cast, format gives the very text that the cursor holds.
			k.sorted = fmt.Sprintf(`(case when %[1]s is distinct from null then format('%%s', %[1]s) end collate "C")`, k.sorted)
			k.compared, k.parameterType, k.order = k.sorted, pgtype.TextOID, "as text"
			return k, err
		}
	}
	var base, collation uint32
	var baseName, schema string
	var mayName, isEnum, isScalar, usable bool
	err := conn.QueryRow(ctx, keyTypeQuery, table.oid, column.Name, firstUserOID).
		Scan(&base, &collation, &baseName, &mayName, &isEnum, &isScalar, &schema, &usable, &k.inexact)
	k.parameterType, k.order = base, fmt.Sprintf("%d/%d", cmp.Or(sameOrder[base], base), collation)
	needsCast := isEnum && base != column.Type // the operators of enums do not take a domain over one
	switch {
	case schema != "" && !usable, schema == "" && isScalar && base >= firstUserOID, needsCast && !mayName:
		k.inArray, k.parameterType = true, column.Type
	case needsCast:
		k.compared, k.operatorSchema = k.compared+"::"+baseName, schema
	default:
		k.operatorSchema = schema
	}
	return k, err
}

// hasOrder is false of json, point and the like, which a configured key may hold.
func hasOrder(ctx context.Context, conn *pgx.Conn, table *catalogTable, column string) (bool, error) {
	err := conn.PgConn().Exec(ctx, "savepoint trial; select from "+table.fromSQL()+" order by "+column+" limit 0").Close()
	if errorCode(err) == codeNoFunction {
		return false, conn.PgConn().Exec(ctx, "rollback to trial").Close()
	}
	return true, err
}
