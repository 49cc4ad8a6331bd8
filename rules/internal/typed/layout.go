// Package typed writes an action's data in Kafka Connect's data model, by the types that its rule was checked with.
//
// Every field is optional, and a record is named by its place in the data. So two schemas of one topic are compatible
// unless they give one field different types.
package typed

import (
	"encoding/json"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/avro"
	"ecad/internal/connect"
	"ecad/rules/internal/expr"
)

const (
	rootName = "ecad.Data"
	// maxNodes bounds a schema, since types can share parts and so be far larger than their source. The rest is JSON text.
	maxNodes = 20_000
)

// Layout is a type, bound to the shapes of its rows. It belongs to one goroutine.
type Layout struct {
	Schema       *connect.Schema
	root         *node
	pastMaxNodes bool
}

type kind uint8

const (
	documentKind kind = iota // any value, as JSON text
	booleanKind
	wholeKind
	fixedKind
	floatKind
	numberKind // with a scale of its own
	textKind
	bytesKind
	listKind
	mapKind
	recordKind
)

type node struct {
	kind  kind
	scale int     // of a fixedKind
	parts []*node // a record's fields, or the one type of a list's items or a map's values
	name  string  // of a field
	label []byte  // a field's name as JSON, with its colon
	// isPlainLabel is false for a name that an action's JSON escapes in another way.
	isPlainLabel bool
	tables       []*change.Table
	// columns has, for each field, its index in the shape of the last row, or -1.
	lastShape    *change.Table
	columns      []int
	mirrorsShape bool // see mirrors
}

type builder struct {
	present []*change.Table
	nodes   int
}

// New binds a type. A shape in present takes the place of those that a row of its table was checked with.
func New(t expr.Type, present []*change.Table) *Layout {
	b := builder{present: present}
	root, schema := b.build(t, rootName)
	schema.Optional = false // null data is a tombstone
	return &Layout{Schema: schema, root: root, pastMaxNodes: b.nodes > maxNodes}
}

// build takes the name that the type has if it is a record.
func (b *builder) build(t expr.Type, name string) (*node, *connect.Schema) {
	b.nodes++
	valueKind, known := t.Kind()
	switch {
	case !known, b.nodes > maxNodes:
	case valueKind == change.BoolKind:
		return &node{kind: booleanKind}, optional(connect.Boolean)
	case valueKind == change.NumberKind:
		return number(t.Digits())
	case valueKind == change.BytesKind:
		return &node{kind: bytesKind}, optional(connect.Bytes)
	case valueKind == change.ListKind:
		item, schema := b.build(t.Element(), name)
		return &node{kind: listKind, parts: []*node{item}}, &connect.Schema{Type: connect.Array, Optional: true, Items: schema}
	case valueKind == change.MapKind:
		return b.buildMap(t, name)
	default: // times too, whose text also holds infinity and zero dates
		return &node{kind: textKind}, optional(connect.String)
	}
	return document()
}

func optional(t connect.Type) *connect.Schema { return &connect.Schema{Type: t, Optional: true} }

func document() (*node, *connect.Schema) {
	return &node{kind: documentKind}, &connect.Schema{Type: connect.String, Optional: true, Name: "io.debezium.data.Json", Version: 1}
}

func number(digits expr.Digits) (*node, *connect.Schema) {
	switch digits.Form {
	case expr.WholeNumber:
		return &node{kind: wholeKind}, optional(connect.Int64)
	case expr.FloatNumber:
		return &node{kind: floatKind}, optional(connect.Double)
	case expr.FixedNumber:
		parameters := fmt.Sprintf(`{"scale":"%d"}`, digits.Scale)
		if digits.Precision > 0 {
			parameters = fmt.Sprintf(`{"scale":"%d","connect.decimal.precision":"%d"}`, digits.Scale, digits.Precision)
		}
		return &node{kind: fixedKind, scale: int(digits.Scale)},
			&connect.Schema{Type: connect.Bytes, Optional: true, Name: connect.DecimalName, Version: 1, Parameters: json.RawMessage(parameters)}
	default:
		return &node{kind: numberKind}, &connect.Schema{
			Type: connect.Struct, Optional: true, Name: "io.debezium.data.VariableScaleDecimal", Version: 1,
			Fields: []*connect.Schema{{Type: connect.Int32, Field: "scale"}, {Type: connect.Bytes, Field: "value"}},
		}
	}
}

func (b *builder) buildMap(t expr.Type, name string) (*node, *connect.Schema) {
	if checked, isKey, isRow := t.Rows(); isRow {
		tables := b.shapesOf(checked)
		n, schema := b.record(columnsOf(tables, isKey), name)
		n.tables = tables
		return n, schema
	}
	if t.Fields() != nil {
		return b.record(t.Fields(), name)
	}
	if _, known := t.Values().Kind(); !known {
		return document()
	}
	value, schema := b.build(t.Values(), name)
	return &node{kind: mapKind, parts: []*node{value}},
		&connect.Schema{Type: connect.Map, Optional: true, Keys: &connect.Schema{Type: connect.String}, Values: schema}
}

func (b *builder) record(fields []expr.Field, name string) (*node, *connect.Schema) {
	n, schema := &node{kind: recordKind}, &connect.Schema{Type: connect.Struct, Optional: true, Name: name}
	for _, field := range fields {
		part, member := b.build(field.Type, name+"_"+avro.Name(field.Name))
		part.name, part.label, member.Field = field.Name, append(connect.AppendString(nil, []byte(field.Name)), ':'), field.Name
		part.isPlainLabel = string(part.label) == string(change.AppendJSONString(nil, field.Name))+":"
		n.parts, schema.Fields = append(n.parts, part), append(schema.Fields, member)
	}
	return n, schema
}

func (b *builder) shapesOf(checked []*change.Table) (shapes []*change.Table) {
	for _, shape := range b.present {
		if len(checked) == 0 || slices.ContainsFunc(checked, func(other *change.Table) bool { return other.TableName == shape.TableName }) {
			shapes = append(shapes, shape)
		}
	}
	if shapes == nil {
		return checked
	}
	return shapes
}

// columnsOf returns the columns that any of the shapes shows.
func columnsOf(shapes []*change.Table, onlyKey bool) (fields []expr.Field) {
	places := map[string]int{}
	for _, shape := range shapes {
		for i, column := range shape.Columns {
			if column.Redacted || onlyKey && !slices.Contains(shape.Key, i) {
				continue
			}
			t := expr.ColumnType(shape, i)
			if at, found := places[column.Name]; found {
				fields[at].Type = expr.Either(fields[at].Type, t)
			} else {
				places[column.Name], fields = len(fields), append(fields, expr.Field{Name: column.Name, Type: t})
			}
		}
	}
	return fields
}
