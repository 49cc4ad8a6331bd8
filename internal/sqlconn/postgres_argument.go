package sqlconn

import (
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"ecad/change"
)

// PostgresType is a placeholder's type, with domains resolved.
type PostgresType struct {
	OID     uint32 // of an array's elements
	IsArray bool
}

// IsJSON reports whether the type is json or jsonb.
func (t PostgresType) IsJSON() bool {
	return !t.IsArray && (t.OID == pgtype.JSONOID || t.OID == pgtype.JSONBOID)
}

// PostgresArgument returns the text from which the server reads the value as that type, or nil for null.
func PostgresArgument(value change.Value, t PostgresType) []byte {
	if value.IsNull() && (!value.IsJSONNull() || !t.IsJSON()) {
		return nil
	}
	return appendArgument([]byte{}, value, t)
}

func appendArgument(dst []byte, value change.Value, t PostgresType) []byte {
	isInteger := t.OID == pgtype.Int2OID || t.OID == pgtype.Int4OID || t.OID == pgtype.Int8OID
	switch kind := value.Kind(); {
	case t.IsArray && kind == change.ListKind:
		return appendArray(dst, value, t.OID)
	case t.IsArray:
	case t.IsJSON():
		return value.AppendJSON(dst)
	case kind == change.BytesKind, kind == change.TextKind && t.OID == pgtype.ByteaOID:
		return hex.AppendEncode(append(dst, `\x`...), []byte(value.Text()))
	case kind == change.DurationKind && t.OID == pgtype.IntervalOID:
		return append(value.Seconds().AppendText(dst), " seconds"...)
	case kind == change.DurationKind:
		return appendArgument(dst, value.Seconds(), t)
	case kind == change.BoolKind && isInteger:
		if value.Bool() {
			return append(dst, '1')
		}
		return append(dst, '0')
	case isInteger:
		if whole, isWhole := value.Int(); isWhole { // the server would refuse 2.00
			return strconv.AppendInt(dst, whole, 10)
		}
	case t.OID == pgtype.PointOID:
		if at, _ := value.Field("coordinates"); at.Len() == 2 {
			return append(at.Index(1).AppendText(append(at.Index(0).AppendText(append(dst, '(')), ',')), ')')
		}
	}
	return value.AppendText(dst)
}

var elementEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func appendArray(dst []byte, list change.Value, element uint32) []byte {
	holdsJSON := element == pgtype.JSONOID || element == pgtype.JSONBOID
	dst = append(dst, '{')
	for i, item := range list.Items() {
		if i > 0 {
			dst = append(dst, ',')
		}
		switch {
		case item.IsNull():
			dst = append(dst, "NULL"...)
		case item.Kind() == change.ListKind && !holdsJSON:
			dst = appendArray(dst, item, element)
		default:
			text := appendArgument(nil, item, PostgresType{OID: element})
			dst = append(append(append(dst, '"'), elementEscapes.Replace(string(text))...), '"')
		}
	}
	return append(dst, '}')
}
