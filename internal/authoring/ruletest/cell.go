package ruletest

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"time"

	"ecad/change"
	"ecad/internal/authoring/inlineyaml"
	"ecad/internal/config"
)

var (
	wholeNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)$`)
	notFinite   = regexp.MustCompile(`^(NaN|-?Infinity)$`)
	// ownTime fits what a database prints for times that ISO 8601 cannot hold.
	ownTime      = regexp.MustCompile(`^-?infinity$| BC$|^[0-9]{5,}-|^[0-9]{4}-(00|[0-9]{2}-00)`)
	ownTimeOfDay = regexp.MustCompile(`^-?[0-9]{2,3}:[0-5][0-9]:[0-5][0-9](\.[0-9]+)?$`)

	layouts = map[change.ColumnKind]string{
		change.InstantColumn: time.RFC3339Nano, change.DateTimeColumn: "2006-01-02T15:04:05.999999999", change.DateColumn: time.DateOnly,
	}
	examples = map[change.ColumnKind]string{
		change.TextColumn: "text", change.IntegerColumn: "a whole number", change.DecimalColumn: "a number", change.FloatColumn: "a number",
		change.BooleanColumn: "true or false", change.BytesColumn: "base64", change.InstantColumn: "a time such as 2026-03-01T09:30:00Z",
		change.DateTimeColumn: "a time such as 2026-03-01T09:30:00", change.DateColumn: "a date such as 2026-03-01",
		change.TimeOfDayColumn: "a time of day such as 09:30:00", change.ListColumn: "a list", change.GeometryColumn: "[x, y] or GeoJSON",
	}
)

// cellOf turns a value, written as consumers get it, into the cell that a source would send.
func cellOf(column change.Column, scale int, data config.Data) ([]byte, error) {
	var cell []byte
	switch kind := column.Kind; {
	case data.Kind == config.NullData || data.Kind == config.NoData:
		return nil, nil
	case kind == change.JSONColumn, kind == change.GeometryColumn && data.Kind == config.MapData:
		cell = inlineyaml.AppendJSON(nil, data)
	case kind == change.GeometryColumn && len(data.Items) == 2 && data.Items[0].Kind == config.NumberData && data.Items[1].Kind == config.NumberData:
		cell = append(inlineyaml.AppendJSON([]byte(`{"type":"Point","coordinates":`), data), '}')
	case kind == change.ListColumn && data.Kind == config.ListData:
		return listCell(column, scale, data)
	case data.Kind != config.ListData && data.Kind != config.MapData:
		cell = scalarCell(kind, scale, data)
	}
	if cell == nil {
		return nil, mistake(data.At, "%s takes %s, not %s", column.Name, examples[column.Kind], inlineyaml.YAML(data))
	}
	return cell, nil
}

func listCell(column change.Column, scale int, list config.Data) ([]byte, error) {
	cell, element := []byte{'['}, change.Column{Name: "an item of " + column.Name, Kind: column.Element}
	for _, item := range list.Items {
		of := &element
		if item.Kind == config.ListData && element.Kind != change.JSONColumn {
			of = &column
		}
		part, err := cellOf(*of, scale, item)
		if err != nil {
			return nil, err
		}
		cell = append(change.AppendCellJSON(cell, of, part), ',')
	}
	return append(bytes.TrimSuffix(cell, []byte(",")), ']'), nil
}

// scalarCell returns nil for a value that the column cannot hold.
func scalarCell(kind change.ColumnKind, scale int, data config.Data) []byte {
	written, fits := data.Text, false
	switch kind {
	case change.TextColumn:
		fits = true
	case change.IntegerColumn:
		if data.Kind == config.BoolData {
			written = map[string]string{"true": "1", "false": "0"}[strings.ToLower(written)]
		}
		fits = wholeNumber.MatchString(written)
	case change.DecimalColumn:
		written, fits = decimal(written, scale)
	case change.FloatColumn:
		fits = data.Kind == config.NumberData || notFinite.MatchString(written)
		if strings.Contains(written, ".") && !strings.ContainsAny(written, "eE") {
			written = strings.TrimSuffix(strings.TrimRight(written, "0"), ".")
		}
	case change.BooleanColumn:
		written, fits = strings.ToLower(written), data.Kind == config.BoolData
	case change.BytesColumn:
		decoded, err := base64.StdEncoding.DecodeString(written)
		written, fits = string(decoded), err == nil
	case change.InstantColumn, change.DateTimeColumn, change.DateColumn:
		fits = ownTime.MatchString(written)
		if !fits {
			var parsed change.Value
			parsed, fits = change.ParseTime(written)
			written = parsed.Time().Format(layouts[kind])
		}
	case change.TimeOfDayColumn:
		fits = ownTimeOfDay.MatchString(written)
		if !fits {
			var parsed change.Value
			parsed, fits = change.ParseTimeOfDay(written)
			written = parsed.String()
		}
	}
	if !fits {
		return nil
	}
	return append([]byte{}, written...)
}

// decimal rounds or pads to the column's scale, as the database would.
func decimal(written string, scale int) (string, bool) {
	number, ok := change.ParseNumber(written)
	if !ok || strings.ContainsAny(written, "eE") {
		return written, notFinite.MatchString(written)
	}
	if scale < 0 {
		return number.String(), true
	}
	rounded, err := change.Round(number, scale)
	whole, fraction, _ := strings.Cut(rounded.String(), ".")
	return strings.TrimSuffix(whole+"."+(fraction + strings.Repeat("0", scale))[:scale], "."), err == nil
}

func mistake(at config.Place, format string, args ...any) error {
	return config.Errors{{At: at, Message: fmt.Sprintf(format, args...)}}
}

func timeOf(written text) (time.Time, error) {
	parsed, ok := change.ParseTime(written.Value)
	if !ok {
		return time.Time{}, mistake(written.At, "%q is not a time such as 2026-03-01T09:30:00Z", written.Value)
	}
	return parsed.Time(), nil
}

func valueOf(data config.Data) (change.Value, error) {
	value, err := change.ParseJSON(inlineyaml.AppendJSON(nil, data))
	if err != nil {
		return value, mistake(data.At, "%v", err)
	}
	return value, nil
}
