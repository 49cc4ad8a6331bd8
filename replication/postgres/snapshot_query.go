package postgres

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"ecad/change"
	"ecad/replication"
)

// keyOperatorsSQL brings the comparisons of an extension's type, such as citext, into reach. Otherwise > would fall back
// on those of text, and disagree with ORDER BY.
const keyOperatorsSQL = `
with recursive used as (
	select atttypid as oid from pg_attribute where attrelid = $1 and attname = any ($2::text[])
	union select typbasetype from used join pg_type using (oid) where typbasetype <> 0
)
select set_config('search_path', concat_ws(',', 'pg_catalog', string_agg(distinct opcnamespace::regnamespace::text, ',')), true)
from used join pg_opclass on opcintype = used.oid and opcdefault and opcnamespace <> 'pg_catalog'::regnamespace`

// fromSQL leaves out the tables that inherit from this one, as the stream does.
func (t *catalogTable) fromSQL() string {
	if t.partitioned {
		return quoteTable(t.TableName)
	}
	return "only " + quoteTable(t.TableName)
}

func selectSQL(table *catalogTable, of *shape, request replication.SnapshotRequest) (query string, arguments [][]byte, err error) {
	var columns, key, parameters []string
	for _, column := range table.columns {
		columns = append(columns, quoteName(column.Name))
	}
	if len(request.After) > 0 && len(request.After) != len(request.Key) {
		return "", nil, fmt.Errorf("the key has %d columns, and the place to go on from has %d", len(request.Key), len(request.After))
	}
	nullable := false
	for i, name := range request.Key {
		at := columnIndex(table.columns, name)
		if at < 0 {
			return "", nil, problem(replication.Blocking, "correct the table's key in the config", "%s has no column %q", table.TableName, name)
		}
		key, nullable = append(key, columns[at]), nullable || !table.columns[at].NotNull
		if len(request.After) == 0 {
			continue
		}
		if request.After[i] == nil {
			parameters, nullable = append(parameters, ""), true
			continue
		}
		text, err := serverText(of.types[at], request.After[i])
		if err != nil {
			return "", nil, problem(replication.Blocking, "give the table another key in the config", "cannot go on from a value of %s.%s: %v", table.TableName, name, err)
		}
		arguments = append(arguments, text)
		parameters = append(parameters, fmt.Sprintf("$%d", len(arguments)))
	}
	query = "select " + strings.Join(columns, ", ") + " from " + table.fromSQL()
	if parameters != nil && nullable {
		query += " where " + afterNullableSQL(key, parameters)
	} else if parameters != nil {
		query += " where (" + strings.Join(key, ", ") + ") > (" + strings.Join(parameters, ", ") + ")"
	}
	if key != nil {
		query += " order by " + strings.Join(key, ", ")
	}
	if request.Limit > 0 {
		query += fmt.Sprintf(" limit %d", request.Limit)
	}
	return query, arguments, nil
}

// afterNullableSQL spells out a comparison of rows in which NULL, an empty parameter, sorts last.
func afterNullableSQL(key, parameters []string) string {
	if len(key) == 0 {
		return "false"
	}
	rest := afterNullableSQL(key[1:], parameters[1:])
	if parameters[0] == "" {
		return fmt.Sprintf("(%s is null and %s)", key[0], rest)
	}
	return fmt.Sprintf("(%[1]s > %[2]s or %[1]s is null or %[1]s = %[2]s and %[3]s)", key[0], parameters[0], rest)
}

// serverText undoes the conversion of a cell, where the server would not read it as it is.
func serverText(of *columnType, cell []byte) ([]byte, error) {
	switch {
	case of.kind == change.BytesColumn:
		return hex.AppendEncode([]byte(`\x`), cell), nil
	case of.leaf().kind == change.GeometryColumn:
		return nil, errors.New("a geometry is not kept exactly")
	case of.kind == change.ListColumn:
		return appendArrayText(nil, of, cell)
	}
	return cell, nil
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func appendArrayText(text []byte, of *columnType, list []byte) ([]byte, error) {
	var items []json.RawMessage
	if of.element.kind == change.JSONColumn || of.element.kind == change.ListColumn || json.Unmarshal(list, &items) != nil {
		return nil, errors.New("the dimensions of such an array are not kept")
	}
	text = append(text, '{')
	for i, item := range items {
		if i > 0 {
			text = append(text, of.delimiter)
		}
		var err error
		switch item[0] {
		case '[':
			text, err = appendArrayText(text, of, item)
		case '"':
			var value string
			if err = json.Unmarshal(item, &value); err == nil && of.element.kind == change.BytesColumn {
				var decoded []byte
				decoded, err = base64.StdEncoding.DecodeString(value)
				value = `\x` + hex.EncodeToString(decoded)
			}
			text = append(text, `"`+arrayEscapes.Replace(value)+`"`...)
		case 'n':
			text = append(text, "NULL"...)
		default:
			text = append(text, item...)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(text, '}'), nil
}
