package change

import (
	"encoding/base64"
	"fmt"
	"strconv"
)

// maxFloatText bounds the text of a float cell; the shortest form of any float64 is far below it.
const maxFloatText = 400

// CellValue decodes a cell, whose memory the value shares. A redacted cell is null. What the column's kind cannot
// hold, such as the date "infinity", is text. The only errors are JSON too deep or with too large an exponent.
func CellValue(column *Column, cell []byte) (Value, error) {
	if cell == nil || column.Redacted {
		return Value{}, nil
	}
	text := alias(cell)
	switch column.Kind {
	case TextColumn:
		return TextValue(text), nil
	case JSONColumn, GeometryColumn, ListColumn:
		return documentValue(column, text)
	default:
		return scalarValue(column.Kind, text), nil
	}
}

func scalarValue(kind ColumnKind, text string) Value {
	switch kind {
	case IntegerColumn, DecimalColumn:
		if v, ok := ParseNumber(text); ok {
			return v
		}
		if isNonFinite(text) {
			return scalarValue(FloatColumn, text)
		}
	case FloatColumn:
		if f, err := strconv.ParseFloat(text, 64); err == nil && len(text) <= maxFloatText {
			return floatCell(f, text)
		}
	case BooleanColumn:
		if text == "true" || text == "false" {
			return BoolValue(text == "true")
		}
	case BytesColumn:
		return stringValue(BytesKind, plainForm, text)
	case InstantColumn, DateTimeColumn, DateColumn:
		if v, ok := parseTimeCell(kind, text); ok {
			return v
		}
	case TimeOfDayColumn:
		if v, ok := ParseTimeOfDay(text); ok {
			return v
		}
	}
	return TextValue(text)
}

func isNonFinite(text string) bool { return text == "NaN" || text == "Infinity" || text == "-Infinity" }

func documentValue(column *Column, text string) (Value, error) {
	scan := scanJSON(text)
	if !scan.valid {
		return TextValue(text), nil
	}
	if err := scan.checkLimits(); err != nil {
		return TextValue(text), fmt.Errorf("column %q: %w", column.Name, err)
	}
	v := jsonValue(trimSpace(text))
	if column.Kind == JSONColumn && v.IsNull() {
		return JSONNull(), nil
	}
	if column.Kind == ListColumn {
		switch column.Element {
		case DecimalColumn, FloatColumn, BytesColumn, InstantColumn, DateTimeColumn, DateColumn, TimeOfDayColumn:
			return typedElement(column.Element, v), nil
		}
	}
	return v, nil
}

// typedElement restores the kind of an array's elements, which their JSON form does not show.
func typedElement(kind ColumnKind, v Value) Value {
	switch {
	case v.form == jsonForm && v.kind == ListKind:
		var items []Value
		for _, text := range jsonMembers(v.str()) {
			if kind == FloatColumn && isJSONNumber(text) {
				items = append(items, scalarValue(kind, text))
			} else {
				items = append(items, typedElement(kind, jsonValue(text)))
			}
		}
		return ListValue(items)
	case v.kind != TextKind:
		return v
	case kind == BytesColumn:
		if decoded, err := base64.StdEncoding.DecodeString(v.str()); err == nil {
			return BytesValue(decoded)
		}
		return v
	}
	return scalarValue(kind, v.str())
}

// KeyValue returns the row's key as a map, without redacted columns. It is null for no row and without a key.
func (r Row) KeyValue() Value {
	if r.Table == nil || len(r.Table.Key) == 0 {
		return Value{}
	}
	names, values := make([]string, 0, len(r.Table.Key)), make([]Value, 0, len(r.Table.Key))
	for _, index := range r.Table.Key {
		if column := &r.Table.Columns[index]; !column.Redacted {
			names, values = append(names, column.Name), append(values, cellOrText(column, r.Cell(index)))
		}
	}
	return MapValue(names, values)
}

// cellOrText is CellValue for callers that cannot fail: a JSON document that exceeds the limits is returned as text.
func cellOrText(column *Column, cell []byte) Value {
	v, _ := CellValue(column, cell)
	return v
}
