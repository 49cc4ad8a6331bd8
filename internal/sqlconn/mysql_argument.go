package sqlconn

import (
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/change"
)

// MySQLArguments returns values as go-mysql binds them.
func MySQLArguments(values []change.Value) []any {
	args := make([]any, len(values))
	for i, value := range values {
		args[i] = mysqlArgument(value)
	}
	return args
}

func mysqlArgument(value change.Value) any {
	switch value.Kind() {
	case change.NullKind:
		return nil
	case change.BoolKind:
		return value.Bool()
	case change.FloatKind:
		return value.Float()
	case change.NumberKind:
		text := value.String()
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return whole
		}
		if whole, err := strconv.ParseUint(text, 10, 64); err == nil {
			return whole
		}
		return gomysql.TypedBytes{Type: gomysql.MYSQL_TYPE_NEWDECIMAL, Bytes: []byte(text)} // as text it would be added as a float
	case change.DurationKind:
		return mysqlArgument(value.Seconds())
	case change.BytesKind:
		return gomysql.TypedBytes{Type: gomysql.MYSQL_TYPE_BLOB, Bytes: []byte(value.Text())}
	case change.TimeKind:
		return strings.TrimSuffix(strings.Replace(value.String(), "T", " ", 1), "Z")
	}
	return value.String()
}
