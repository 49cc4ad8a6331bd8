package postgres

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"ecad/change"
	"ecad/internal/backoff"
	"ecad/replication"
	"ecad/replication/internal/result"
)

// userSession runs a user's statements.
type userSession struct {
	conn    *pgx.Conn
	types   *typeCatalog
	text    *transcoder
	visible string // the last transaction that was waited for
}

// OpenSession implements replication.Querier. Names and row security work as in the role's other sessions.
func (s *source) OpenSession(ctx context.Context) (replication.Session, error) {
	session := sessionOf(map[string]string{"default_transaction_read_only": "on"})
	delete(session.Settings, "search_path")
	delete(session.Settings, "row_security")
	conn, err := s.connectAs(ctx, session)
	if err != nil {
		return nil, err
	}
	text, err := s.useServerEncoding(ctx, conn.PgConn())
	if err != nil {
		disconnect(conn.PgConn())
		return nil, err
	}
	return &userSession{conn: conn, types: newTypeCatalog(), text: text}, nil
}

func (u *userSession) Close() { disconnect(u.conn.PgConn()) }

func (u *userSession) Query(ctx context.Context, statement replication.Statement, after change.Commit) ([]change.Row, error) {
	if err := u.awaitVisible(ctx, after.ID); err != nil {
		return nil, err
	}
	rows, err := u.query(ctx, statement)
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	// These classes are retryable: connection, rollback, resources, state, operator and system. The exception is
	// "protocol violation", which is how a wrong number of arguments is reported.
	if refused && (refusal.Code == codeProtocol || !slices.Contains([]string{"08", "40", "53", "55", "57", "58"}, refusal.Code[:min(2, len(refusal.Code))])) {
		err = result.Refused(u.text.string(ctx, refusal.Message))
	}
	return rows, err
}

// awaitVisible waits, since a commit is in the log before other sessions see it: with a synchronous standby, long before.
func (u *userSession) awaitVisible(ctx context.Context, id string) error {
	xid, err := strconv.ParseUint(id, 10, 32)
	if id == u.visible || err != nil {
		return nil //nolint:nilerr // not a transaction
	}
	delay := backoff.Policy{First: time.Millisecond / 2, Max: 20 * time.Millisecond}
	for polls := 1; ; polls++ {
		visible, err := isVisible(ctx, u.conn, uint32(xid))
		if err != nil {
			return err
		}
		if visible {
			u.visible = id
			return nil
		}
		if !backoff.Sleep(ctx, delay.After(polls)) {
			return fmt.Errorf("other sessions do not see the transaction %s yet; is a synchronous standby away?", id)
		}
	}
}

func (u *userSession) query(ctx context.Context, statement replication.Statement) ([]change.Row, error) {
	encoded, err := u.text.encode(ctx, u.conn, [][]byte{[]byte(statement.SQL)})
	if err != nil {
		return nil, err
	}
	statement.SQL = string(encoded[0])
	args, err := u.arguments(ctx, statement)
	if err != nil {
		return nil, err
	}
	var batch pgconn.Batch
	batch.ExecParams("begin read only", nil, nil, nil, nil)
	batch.ExecParams(statement.SQL, args, nil, nil, nil)
	batch.ExecParams("rollback", nil, nil, nil, nil)
	results := u.conn.PgConn().ExecBatch(ctx, &batch)
	var fields []pgconn.FieldDescription
	var texts [][][]byte
	budget := result.Budget{Limit: statement.MaxBytes}
	for results.NextResult() {
		reader := results.ResultReader()
		if described := reader.FieldDescriptions(); len(described) > 0 {
			fields = slices.Clone(described)
		}
		for reader.NextRow() {
			row, size := slices.Clone(reader.Values()), 0
			for i := range row {
				row[i], size = bytes.Clone(row[i]), size+len(row[i])+24
			}
			if err := budget.Spend(size); err != nil {
				u.conn.PgConn().Conn().Close()
				_ = results.Close()
				return nil, err
			}
			texts = append(texts, row)
		}
	}
	if err := results.Close(); err != nil {
		return nil, err
	}
	return u.convert(ctx, fields, texts)
}

func (u *userSession) convert(ctx context.Context, fields []pgconn.FieldDescription, texts [][][]byte) ([]change.Row, error) {
	table, types := &change.Table{}, make([]*columnType, len(fields))
	for i, field := range fields {
		var err error
		if types[i], err = u.types.lookUp(ctx, u.conn, field.DataTypeOID); err != nil {
			return nil, err
		}
		table.Columns = append(table.Columns, types[i].column(u.text.string(ctx, field.Name)))
	}
	var writer rowWriter
	rows := make([]change.Row, len(texts))
	for i, row := range texts {
		rows[i].Table = table
		for j, text := range row {
			if text == nil {
				rows[i].Data = change.AppendNull(rows[i].Data)
			} else {
				rows[i].Data = writer.appendCell(rows[i].Data, types[j], u.text.cell(ctx, text, table, j))
			}
		}
	}
	return rows, u.text.failure()
}

// arguments are sent as text, which the server reads as each placeholder's type.
func (u *userSession) arguments(ctx context.Context, statement replication.Statement) ([][]byte, error) {
	var types []uint32
	if slices.ContainsFunc(statement.Args, func(arg change.Value) bool { return arg.Kind() == change.ListKind }) {
		described, err := u.conn.PgConn().Prepare(ctx, "", statement.SQL, nil)
		if err != nil {
			return nil, err
		}
		types = described.ParamOIDs
	}
	args := make([][]byte, len(statement.Args))
	for i, arg := range statement.Args {
		switch {
		case arg.IsNull():
		case arg.Kind() == change.ListKind && i < len(types) && (types[i] == pgtype.JSONOID || types[i] == pgtype.JSONBOID):
			args[i] = arg.AppendJSON(nil)
		default:
			args[i] = appendArgument([]byte{}, arg)
		}
	}
	return u.text.encode(ctx, u.conn, args)
}

var elementEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func appendArgument(dst []byte, arg change.Value) []byte {
	switch arg.Kind() {
	case change.BytesKind:
		return hex.AppendEncode(append(dst, `\x`...), []byte(arg.Text()))
	case change.DurationKind:
		return append(arg.Seconds().AppendText(dst), " seconds"...)
	case change.ListKind:
		dst = append(dst, '{')
		for i, item := range arg.Items() {
			if i > 0 {
				dst = append(dst, ',')
			}
			switch {
			case item.IsNull():
				dst = append(dst, "NULL"...)
			case item.Kind() == change.ListKind:
				dst = appendArgument(dst, item)
			default:
				dst = append(append(append(dst, '"'), elementEscapes.Replace(string(appendArgument(nil, item)))...), '"')
			}
		}
		return append(dst, '}')
	}
	return arg.AppendText(dst)
}
