package ddl

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ecad/change"
	"ecad/internal/suggest"
)

// typeNames has the types of both databases. The first of each kind is the one that ColumnsOf writes.
var typeNames = map[change.ColumnKind]string{
	change.TextColumn:      "text varchar char character nvarchar nchar citext uuid enum inet cidr macaddr interval xml money tinytext mediumtext longtext timetz",
	change.IntegerColumn:   "bigint int integer smallint tinyint mediumint int2 int4 int8 serial bigserial smallserial year oid",
	change.DecimalColumn:   "numeric decimal dec",
	change.FloatColumn:     "float double real float4 float8",
	change.BooleanColumn:   "boolean bool",
	change.BytesColumn:     "bytea blob binary varbinary tinyblob mediumblob longblob",
	change.JSONColumn:      "json jsonb",
	change.InstantColumn:   "timestamptz",
	change.DateTimeColumn:  "datetime timestamp",
	change.DateColumn:      "date",
	change.TimeOfDayColumn: "time",
	change.ListColumn:      "set",
	change.GeometryColumn:  "geometry point geography polygon linestring",
}

var shortKinds = byName(typeNames)

// These give the name that a source declares for a type, by the type's other spellings.
var (
	postgresNames = byName(map[string]string{
		"int2": "smallint smallserial serial2", "int4": "integer int serial serial4", "int8": "bigint bigserial serial8", "numeric": "decimal dec",
		"float4": "real", "float8": "double float", "bool": "boolean", "bpchar": "character char nchar",
	})
	mysqlNames = byName(map[string]string{
		"tinyint": "bool boolean int1", "smallint": "int2", "mediumint": "int3 middleint", "int": "integer int4", "bigint": "serial int8",
		"decimal": "numeric dec fixed", "double": "real float8", "float": "float4",
		"text":     "char varchar character nchar nvarchar national tinytext mediumtext longtext long",
		"blob":     "binary varbinary tinyblob mediumblob longblob",
		"geometry": "linestring polygon multipoint multilinestring multipolygon geomcollection geometrycollection",
	})
)

func byName[T comparable](names map[T]string) map[string]T {
	values := map[string]T{}
	for value, list := range names {
		for name := range strings.FieldsSeq(list) {
			values[name] = value
		}
	}
	return values
}

// writtenType is a type as a statement has it, such as timestamp(3) with time zone.
type writtenType struct {
	name   string // in lower case
	rest   tokens
	digits []int // its arguments, with 0 for one that is no number
}

func (w writtenType) digit(i, otherwise int) int {
	if i < len(w.digits) {
		return w.digits[i]
	}
	return otherwise
}

// parseType returns an error that goes on a sentence about the column.
func (d *dialect) parseType(words tokens) (t columnType, err error) {
	isQualified := words.at(1).Is(".")
	name := d.takeName(&words)
	w := writtenType{name: strings.ToLower(name.Name), rest: words}
	arguments, _ := words.bracketed()
	for _, argument := range arguments {
		n, _ := strconv.Atoi(argument.text())
		w.digits = append(w.digits, n)
	}
	switch own, isOwn := d.types[name]; {
	case d.isShort:
		t, err = d.shortType(w)
	case d.isMySQL:
		t = d.mysqlType(w)
	case isOwn && (isQualified || postgresType(w).Kind == change.TextColumn): // pg_catalog comes first in every search path
		t = own
	default:
		t = postgresType(w)
	}
	if t.Scale = -1; t.itemKind() == change.DecimalColumn && (t.declared.Precision > 0 && !d.isShort || w.digits != nil) {
		t.Scale = t.declared.Scale
	}
	if !d.isShort && strings.Contains(w.name, "serial") && t.Kind == change.IntegerColumn {
		t.NotNull = true
	}
	t.Computed = t.Computed || strings.Contains(w.name, "serial") && t.Kind == change.IntegerColumn
	if words.has("[") || words.has("array") {
		t = d.arrayOf(t)
	}
	return t, err
}

func (d *dialect) arrayOf(item columnType) columnType {
	array := columnType{Column: change.Column{Kind: change.ListColumn, Element: item.itemKind()}, Detail: Detail{Scale: item.Scale}, declared: item.declared}
	if array.declared.Array = !d.isShort; item.declared.Domain {
		array.declared.Type = "domain"
	}
	return array
}

func (d *dialect) shortType(w writtenType) (t columnType, err error) {
	kind, known := shortKinds[w.name]
	switch zoned := w.rest.has("with", "time", "zone"); {
	case !known:
		return t, fmt.Errorf("has the unknown type %q%s (for an enum, or any type that rules read as text, write text)",
			w.name, suggest.Hint(w.name, slices.Sorted(maps.Keys(shortKinds))))
	case w.name == "timestamp" && (zoned || d.isMySQL):
		kind = change.InstantColumn
	case w.name == "time" && zoned:
		kind = change.TextColumn
	case kind == change.BooleanColumn && d.isMySQL:
		kind = change.IntegerColumn
	}
	t.Kind = kind
	// Debezium's format chooses its form by these digits.
	switch {
	case kind == change.DecimalColumn && (w.digit(1, 0) < 0 || w.digit(1, 0) > 1000):
		return t, errors.New("needs a scale from 0 to 1000")
	case kind == change.DecimalColumn && d.isMySQL:
		t.declared = change.Declaration{Precision: w.digit(0, 10), Scale: w.digit(1, 0)}
	case kind == change.DecimalColumn:
		t.declared = change.Declaration{Precision: w.digit(0, 0), Scale: w.digit(1, 0)}
	case t.hasDigits() && d.isMySQL:
		t.declared.Scale = w.digit(0, 0)
	case t.hasDigits():
		t.declared.Scale = w.digit(0, 6)
	}
	return t, nil
}

// postgresKinds has the types that are not read as text.
var postgresKinds = strings.Fields("int2 int4 int8 oid numeric float4 float8 bool bytea json jsonb timestamptz timestamp date time point geometry geography")

func postgresType(w writtenType) (t columnType) {
	name := cmp.Or(postgresNames[w.name], w.name)
	switch {
	case w.name == "float" && w.digit(0, 53) <= 24:
		name = "float4"
	case name == "bpchar" && w.rest.has("varying"):
		name = "varchar"
	case name == "bit" && w.rest.has("varying"):
		name = "varbit"
	case (name == "timestamp" || name == "time") && w.rest.has("with", "time", "zone"):
		name += "tz"
	}
	if t.declared.Type = name; slices.Contains(postgresKinds, name) {
		t.Kind = shortKinds[name]
	}
	switch name {
	case "numeric":
		t.declared.Precision, t.declared.Scale = w.digit(0, 0), w.digit(1, 0)
	case "bit":
		t.declared.Precision = w.digit(0, 1)
	case "varbit":
		t.declared.Precision = w.digit(0, 0)
	case "time", "timetz", "timestamp", "timestamptz":
		t.declared.Scale = w.digit(0, 6)
	case "geometry":
		t.declared.SRID = w.digit(1, 0)
	case "geography":
		t.declared.SRID = w.digit(1, 4326)
	}
	return t
}

func (d *dialect) mysqlType(w writtenType) (t columnType) {
	name := cmp.Or(mysqlNames[w.name], w.name)
	if name == "text" && w.rest.has("set", "binary") {
		name = "blob"
	}
	t.Kind, t.declared.Type = shortKinds[name], name
	switch name {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		t.declared.Unsigned = w.rest.has("unsigned") || w.rest.has("zerofill") || w.name == "serial"
	case "decimal":
		t.declared.Precision, t.declared.Scale = w.digit(0, 10), w.digit(1, 0)
	case "float":
		t.declared.Precision, t.declared.Scale = w.digit(0, 0), w.digit(1, 0)
	case "bit":
		t.Kind, t.declared.Precision = change.IntegerColumn, w.digit(0, 1)
	case "timestamp":
		t.Kind, t.declared.Scale = change.InstantColumn, w.digit(0, 0)
	case "datetime", "time":
		t.declared.Scale = w.digit(0, 0)
	case "enum", "set":
		t.declared.Labels = w.rest.labels()
	case "vector":
		if t.Kind, t.Element = change.ListColumn, change.FloatColumn; d.isMariaDB {
			t.Kind, t.Element, t.declared.Type = change.BytesColumn, change.TextColumn, "blob"
		}
	}
	return t
}
