package mysql

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/mysql/internal/cell"
)

// charsets returns the character set of each collation id.
func (c *connection) charsets(ctx context.Context) (map[uint64]string, error) {
	view := "COLLATIONS"
	if c.mariaDB && c.atLeast(10, 10) { // only this one numbers the collations that several character sets share
		view = "COLLATION_CHARACTER_SET_APPLICABILITY"
	}
	rows, err := c.query(ctx, "SELECT ID, CHARACTER_SET_NAME FROM information_schema."+view)
	charsets := make(map[uint64]string, len(rows))
	for _, row := range rows {
		id, _ := strconv.ParseUint(row[0], 10, 64)
		charsets[id] = row[1]
	}
	return charsets, err
}

// charset asks the server for a character set's mapping when it is first needed. No published table will do: the
// server's differ from them in thousands of places.
func (s *source) charset(ctx context.Context, name string) (*cell.Charset, error) {
	if charset := cell.UnicodeCharset(name); charset != nil {
		return charset, nil
	}
	s.charsetMutex.Lock()
	defer s.charsetMutex.Unlock()
	if charset := s.charsets[name]; charset != nil {
		return charset, nil
	}
	codes, err := withConn(ctx, s, func(c *connection) ([]cell.Code, error) { return c.codes(ctx, name) })
	if err != nil {
		return nil, fmt.Errorf("read the character set %s: %w", name, err)
	}
	s.charsets[name] = cell.NewCharset(codes)
	return s.charsets[name], nil
}

// byteRange is the first and the last value that one byte of a code may have.
type byteRange [2]byte

// codes tries every sequence of bytes that might be one character.
func (c *connection) codes(ctx context.Context, charset string) (codes []cell.Code, err error) {
	row, err := c.queryRow(ctx, "SELECT MAXLEN FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME = "+quoteText(charset))
	if err != nil {
		return nil, err
	}
	all, high, digit := byteRange{0, 0xff}, byteRange{0x80, 0xff}, byteRange{'0', '9'}
	forms := [][]byteRange{{all}, {high, all}}
	switch maxLength := row[0]; {
	case maxLength == "1":
		forms = forms[:1]
	case maxLength == "2":
	case maxLength == "3": // EUC-JP
		forms = append(forms, []byteRange{{0x8f, 0x8f}, high, high})
	case strings.HasPrefix(charset, "gb18030"):
		forms = append(forms, []byteRange{{0x81, 0x84}, digit, high, digit})
	default:
		return nil, &replication.Problem{Cause: "ecad cannot convert it", Remedy: "ALTER TABLE … CONVERT TO CHARACTER SET utf8mb4;"}
	}
	for _, form := range forms {
		rows, err := c.query(ctx, mappingQuery(charset, form))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			// MySQL takes a lone first byte of eucjpms for a character, and converts it to nothing.
			if character, size := utf8.DecodeRuneInString(row[1]); size > 0 {
				codes = append(codes, cell.Code{Bytes: []byte(row[0]), Rune: character, RoundTrips: row[2] == row[0]})
			}
		}
	}
	return codes, nil
}

// mappingQuery gives each well-formed code, its character, and the code that the character converts back to.
func mappingQuery(charset string, form []byteRange) string {
	var tables, columns []string
	for i, span := range form {
		var values []string
		for b := int(span[0]); b <= int(span[1]); b++ {
			values = append(values, fmt.Sprintf("SELECT X'%02x' b", b))
		}
		tables = append(tables, fmt.Sprintf("(%s) t%d", strings.Join(values, " UNION ALL "), i))
		columns = append(columns, fmt.Sprintf("t%d.b", i))
	}
	code := "CONCAT(" + strings.Join(columns, ", ") + ")"
	text := "CONVERT(" + code + " USING " + charset + ")"
	character := "CONVERT(" + text + " USING utf8mb4)"
	return fmt.Sprintf("SELECT %[1]s, %[3]s, CAST(CONVERT(%[3]s USING %[4]s) AS BINARY) FROM %[5]s WHERE CHAR_LENGTH(%[2]s) = 1 AND CAST(%[2]s AS BINARY) = %[1]s",
		code, text, character, charset, strings.Join(tables, ", "))
}

// loadCharsets makes the table's formats ready to read rows with.
func (s *source) loadCharsets(ctx context.Context, table *catalogTable) (err error) {
	for i := range table.columns {
		if table.columns[i].format.Charset, err = s.charset(ctx, table.columns[i].charset); err != nil {
			return fmt.Errorf("column %s of %s: %w", table.columns[i].name, table.name, err)
		}
	}
	for _, i := range table.shape().Key {
		table.columns[i].format.OnAmbiguous = s.ambiguousKey(table.name, table.columns[i].name)
	}
	return nil
}

// ambiguousKey returns a function that warns of a key whose text converts to the same UTF-8 as another's.
func (s *source) ambiguousKey(table change.TableName, column string) func() {
	return func() {
		s.warnOnce("a key holds a code that is not assigned, or that converts to the same character as another code: "+
			"rows whose keys differ only in such codes have the same key in actions, and count as one row in lookups",
			table, "column", column, "fix", "replace those codes in the table, or give it a primary key without this column")
	}
}
