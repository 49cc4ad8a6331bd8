package postgres

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"ecad/change"
)

// columnType says how the server's text for a value becomes a cell.
type columnType struct {
	kind change.ColumnKind
	// convert appends the cell. It is nil where the text is the cell already.
	convert   func(cell, text []byte) []byte
	element   *columnType // of an array
	delimiter byte        // between an array's elements
}

var (
	textType     = &columnType{kind: change.TextColumn}
	integerType  = &columnType{kind: change.IntegerColumn}
	floatType    = &columnType{kind: change.FloatColumn}
	jsonType     = &columnType{kind: change.JSONColumn}
	geometryType = &columnType{kind: change.GeometryColumn, convert: appendGeometry}
)

var builtInTypes = map[uint32]*columnType{
	pgtype.TextOID:        textType,
	pgtype.VarcharOID:     textType,
	pgtype.BPCharOID:      textType,
	pgtype.UUIDOID:        textType,
	pgtype.Int2OID:        integerType,
	pgtype.Int4OID:        integerType,
	pgtype.Int8OID:        integerType,
	pgtype.OIDOID:         integerType,
	pgtype.NumericOID:     {kind: change.DecimalColumn},
	pgtype.Float4OID:      floatType,
	pgtype.Float8OID:      floatType,
	pgtype.BoolOID:        {kind: change.BooleanColumn, convert: appendBoolean},
	pgtype.ByteaOID:       {kind: change.BytesColumn, convert: appendBytes},
	pgtype.JSONOID:        jsonType,
	pgtype.JSONBOID:       jsonType,
	pgtype.TimestamptzOID: {kind: change.InstantColumn, convert: appendInstant},
	pgtype.TimestampOID:   {kind: change.DateTimeColumn, convert: appendDateTime},
	pgtype.DateOID:        {kind: change.DateColumn},
	pgtype.TimeOID:        {kind: change.TimeOfDayColumn},
	pgtype.PointOID:       {kind: change.GeometryColumn, convert: appendPoint},
}

func arrayOf(element *columnType, delimiter byte) *columnType {
	array := &columnType{kind: change.ListColumn, element: element, delimiter: delimiter}
	array.convert = (&arrayReader{columnType: array}).appendList
	return array
}

// leaf is the type of an array's innermost elements. An array of a domain over an array has more than one level.
func (t *columnType) leaf() *columnType {
	for t.element != nil {
		t = t.element
	}
	return t
}

func (t *columnType) column(name string) change.Column {
	column := change.Column{Name: name, Kind: t.kind}
	if t.element != nil {
		column.Element = t.leaf().kind
	}
	return column
}

// typeCatalog resolves the types of one server. It and the types that it returns are for one goroutine.
type typeCatalog struct {
	resolved map[uint32]*columnType
	// logged is the name of each type, or of a domain's base type, as the stream announced it.
	logged map[uint32]change.TableName
}

func newTypeCatalog() *typeCatalog {
	return &typeCatalog{resolved: map[uint32]*columnType{}, logged: map[uint32]change.TableName{}}
}

func (c *typeCatalog) lookUp(ctx context.Context, conn *pgx.Conn, oid uint32) (*columnType, error) {
	if known := builtInTypes[oid]; known != nil {
		return known, nil
	}
	if known := c.resolved[oid]; known != nil {
		return known, nil
	}
	var base, element uint32
	var output, delimiter string
	var isGeometry bool
	err := conn.QueryRow(ctx, `
		select t.typbasetype, t.typelem, p.proname, coalesce(e.typdelim::text, ','), t.typtype = 'b' and t.typname in ('geometry', 'geography')
		from pg_type t join pg_proc p on p.oid = t.typoutput left join pg_type e on e.oid = t.typelem where t.oid = $1`, oid).
		Scan(&base, &element, &output, &delimiter, &isGeometry)
	found := textType
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return c.lookUpDropped(ctx, conn, c.logged[oid])
	case err != nil:
	case base != 0:
		found, err = c.lookUp(ctx, conn, base)
	case output == "array_out" && len(delimiter) == 1:
		found, err = c.lookUp(ctx, conn, element)
		found = arrayOf(found, delimiter[0])
	case isGeometry:
		found = geometryType
	}
	if err != nil {
		return nil, err
	}
	c.resolved[oid] = found
	return found, nil
}

// lookUpDropped guesses from its name how to read a type that has been dropped, but that the backlog still uses.
func (c *typeCatalog) lookUpDropped(ctx context.Context, conn *pgx.Conn, name change.TableName) (*columnType, error) {
	switch {
	case name.Schema == "" && name.Name != "": // the log's way to say pg_catalog
		var oid uint32
		err := conn.QueryRow(ctx, `select oid from pg_type where typname = $1 and typnamespace = 'pg_catalog'::regnamespace`, name.Name).Scan(&oid)
		if err == nil {
			return c.lookUp(ctx, conn, oid)
		} else if !errors.Is(err, pgx.ErrNoRows) {
			return nil, err
		}
	case name.Name == "geometry", name.Name == "geography":
		return geometryType, nil
	case strings.HasPrefix(name.Name, "_"):
		return arrayOf(textType, ','), nil
	}
	return textType, nil
}
