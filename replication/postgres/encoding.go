package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"ecad/change"
)

// sqlASCII is no encoding: the server stores and sends any bytes.
const sqlASCII = "SQL_ASCII"

// encoding turns a database's text into UTF-8. The server could do that as it sends, but the stream would then be stuck
// at the first character that Unicode lacks. So the server sends raw bytes, and ecad asks it once what each character
// is.
type encoding struct {
	source *source
	name   string

	mutex      sync.Mutex
	characters map[string]string // empty where Unicode has none
	warned     map[string]bool
}

// useServerEncoding tells the server to take and send text in its own encoding. It returns nil if that is UTF-8.
func (s *source) useServerEncoding(ctx context.Context, conn *pgconn.PgConn) (*transcoder, error) {
	name := conn.ParameterStatus("server_encoding")
	if name == "UTF8" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.timing.query)
	defer cancel()
	results, err := conn.Exec(ctx, "set client_encoding = 'SQL_ASCII'; show server_encoding").ReadAll() // a proxy may not have passed the parameter on
	if err != nil {
		return nil, fmt.Errorf("asking for text in the database's encoding: %w", err)
	}
	name = string(results[1].Rows[0][0])
	if name == "UTF8" {
		return nil, nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.encoding == nil || s.encoding.name != name {
		s.encoding = &encoding{source: s, name: name, characters: map[string]string{}, warned: map[string]bool{}}
	}
	return &transcoder{encoding: s.encoding}, nil
}

func isASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf })
}

// characterLength returns a character's length in bytes, given its first. Of the server encodings, only the EUC family
// is multibyte.
func (e *encoding) characterLength(first byte) int {
	const shift2, shift3 = 0x8e, 0x8f
	switch {
	case first < utf8.RuneSelf || !strings.HasPrefix(e.name, "EUC_"):
		return 1
	case first == shift2 && e.name == "EUC_TW":
		return 4
	case first == shift3:
		return 3
	}
	return 2
}

// appendKnown converts text, unless it has characters that the server has yet to be asked about.
func (e *encoding) appendKnown(dst, text []byte) (_ []byte, unknown map[string]bool, unmapped bool) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for len(text) > 0 {
		character := text[:min(len(text), e.characterLength(text[0]))]
		text = text[len(character):]
		if character[0] < utf8.RuneSelf {
			dst = append(dst, character[0])
			continue
		}
		switch converted, known := e.characters[string(character)]; {
		case !known && unknown == nil:
			unknown = map[string]bool{string(character): true}
		case !known:
			unknown[string(character)] = true
		case converted == "":
			dst, unmapped = appendUnmapped(dst, character), true
		default:
			dst = append(dst, converted...)
		}
	}
	return dst, unknown, unmapped
}

// appendUnmapped keeps the bytes of a character that Unicode lacks, so that keys which differ only in it stay distinct. It
// makes sure that they are not valid UTF-8 by chance, so JSON shows each as U+FFFD.
func appendUnmapped(dst, character []byte) []byte {
	const neverInUTF8 = 0xc0
	for _, b := range character {
		if last := len(dst) - 1; last >= 0 && !utf8.RuneStart(b) && !utf8.FullRune(dst[last:]) {
			dst = append(dst, neverInUTF8)
		}
		dst = append(dst, b)
	}
	return dst
}

const convertQuery = `select array(select pg_catalog.convert(text, $2, $3) from pg_catalog.unnest($1::pg_catalog.bytea[]) with ordinality given (text, place) order by place)`

// learn asks the server to convert characters. If it refuses, learn bisects the list to find the ones that it cannot convert.
func (e *encoding) learn(ctx context.Context, conn *pgx.Conn, characters [][]byte) error {
	var converted [][]byte
	err := conn.QueryRow(ctx, convertQuery, characters, e.name, "UTF8").Scan(&converted)
	switch refused := strings.HasPrefix(errorCode(err), classBadData); {
	case refused && len(characters) > 1:
		if err := e.learn(ctx, conn, characters[:len(characters)/2]); err != nil {
			return err
		}
		return e.learn(ctx, conn, characters[len(characters)/2:])
	case refused:
		converted = [][]byte{nil}
	case err != nil:
		return fmt.Errorf("converting text from %s: %w", e.name, err)
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for i, character := range characters {
		e.characters[string(character)] = string(converted[i])
	}
	return nil
}

func (e *encoding) warnOfUnmapped(table change.TableName, column string) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if subject := table.String() + "\x00" + column; !e.warned[subject] {
		e.warned[subject] = true
		e.source.log.Warn("text has bytes that are no Unicode character, and actions show each as U+FFFD", "table", table.String(), "column", column,
			"encoding", e.name, "fix", "correct the value, and the client_encoding of the program that wrote it")
	}
}

// transcoder uses an encoding on one goroutine. A nil one is for UTF-8.
type transcoder struct {
	*encoding
	buffer []byte
	// err is the first failure to ask the server. What was converted since must not be used.
	err error
}

func (t *transcoder) failure() error {
	if t == nil {
		return nil
	}
	return t.err
}

// convert returns bytes that last until its next call, and whether some of them are not UTF-8.
func (t *transcoder) convert(ctx context.Context, text []byte) (_ []byte, unmapped bool) {
	if t == nil || isASCII(text) {
		return text, false
	}
	if t.name == sqlASCII {
		return text, !utf8.Valid(text)
	}
	if cap(t.buffer) > slabSize {
		t.buffer = nil
	}
	for t.err == nil {
		var unknown map[string]bool
		t.buffer, unknown, unmapped = t.appendKnown(t.buffer[:0], text)
		if unknown == nil {
			break
		}
		var characters [][]byte
		for character := range unknown {
			if len(characters) < charactersPerQuery {
				characters = append(characters, []byte(character))
			}
		}
		t.err = t.source.runQueries(ctx, func(ctx context.Context, conn *pgx.Conn) error { return t.learn(ctx, conn, characters) })
	}
	return t.buffer, unmapped
}

// charactersPerQuery keeps learn within the query timeout, even if no character can be converted.
const charactersPerQuery = 256

func (t *transcoder) cell(ctx context.Context, text []byte, table *change.Table, column int) []byte {
	text, unmapped := t.convert(ctx, text)
	if unmapped {
		t.warnOfUnmapped(table.TableName, table.Columns[column].Name)
	}
	return text
}

func (t *transcoder) string(ctx context.Context, text string) string {
	if t == nil {
		return text
	}
	converted, _ := t.convert(ctx, []byte(text))
	return string(converted)
}

// payload converts a logical message. The log does not say whether it was given as text or as bytea. Valid UTF-8 is
// left as it is, unless it is also valid in the database's EUC encoding, whose text often happens to be valid UTF-8.
func (t *transcoder) payload(ctx context.Context, payload []byte) []byte {
	if t == nil {
		return payload
	}
	converted, unmapped := t.convert(ctx, payload)
	if utf8.Valid(payload) && (unmapped || t.characterLength(0xff) == 1) {
		return payload
	}
	return converted
}

// encode turns texts from UTF-8 into the database's encoding. A nil text stays nil.
func (t *transcoder) encode(ctx context.Context, conn *pgx.Conn, texts [][]byte) (encoded [][]byte, err error) {
	if t == nil || t.name == sqlASCII || !slices.ContainsFunc(texts, func(text []byte) bool { return !isASCII(text) }) {
		return texts, nil
	}
	err = conn.QueryRow(ctx, convertQuery, texts, "UTF8", t.name).Scan(&encoded)
	return encoded, err
}
