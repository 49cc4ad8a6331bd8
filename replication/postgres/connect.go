package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"ecad/replication"
)

const (
	connectTimeout = 10 * time.Second
	farewell       = time.Second // for the server to take note of a goodbye
)

// The SQLSTATE codes that have a remedy of their own.
const (
	codeBadAuthorization = "28000"
	codeBadPassword      = "28P01"
	codeNoDatabase       = "3D000"
	codeDeadlock         = "40P01"
	codeNoPrivilege      = "42501"
	codeNoObject         = "42704"
	codeNoConnections    = "53300"
	codeNoSlots          = "53400"
	codeLockTimeout      = "55P03"
	codeShuttingDown     = "57P03"
	codeNoFile           = "58P01"
)

// classInterrupted begins the codes of a server that is starting, stopping or ending a session.
const classInterrupted = "57"

// pinnedSettings keep the defaults of a role or a database from changing a value's text, or what our statements do.
var pinnedSettings = map[string]string{
	"datestyle":                           "ISO, YMD",
	"timezone":                            "UTC",
	"intervalstyle":                       "postgres",
	"extra_float_digits":                  "1",
	"bytea_output":                        "hex",
	"client_encoding":                     "UTF8",
	"search_path":                         "pg_catalog",
	"standard_conforming_strings":         "on",
	"quote_all_identifiers":               "off",
	"row_security":                        "off", // an error, in place of a snapshot with rows missing
	"default_transaction_isolation":       "read committed",
	"default_transaction_read_only":       "off",
	"synchronous_commit":                  "local",
	"statement_timeout":                   "0",
	"lock_timeout":                        "0",
	"idle_session_timeout":                "0",
	"idle_in_transaction_session_timeout": "0",
	"jit":                                 "off",
}

// conditionalSettings are those that not every server takes. Asked for UTF-8, a SQL_ASCII database would fail for
// ever at the first stray byte in its log.
const conditionalSettings = `
select set_config('transaction_timeout', '0', false) where current_setting('transaction_timeout', true) is not null
union all
select set_config('client_encoding', 'SQL_ASCII', false) where current_setting('server_encoding') = 'SQL_ASCII'`

func parseURL(text string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(text)
	if err != nil {
		return nil, fmt.Errorf("source.url is not a valid Postgres URL%s", reasonWithoutSecrets(text, err))
	}
	config.MaxConns = 4
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false } // ask tries again instead
	conn := config.ConnConfig
	maps.DeleteFunc(conn.RuntimeParams, func(name, _ string) bool {
		return pinnedSettings[strings.ToLower(name)] != "" || name == "replication"
	})
	maps.Copy(conn.RuntimeParams, pinnedSettings)
	if conn.RuntimeParams["application_name"] == "" {
		conn.RuntimeParams["application_name"] = "ecad"
	}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	probes := net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 3 * time.Second, Count: 3}
	conn.DialFunc = (&net.Dialer{KeepAliveConfig: probes}).DialContext
	conn.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		return conn.Exec(ctx, conditionalSettings).Close()
	}
	return config, nil
}

// reasonWithoutSecrets drops the URL that the driver quotes. One that does not parse may be quoted in the reason too.
func reasonWithoutSecrets(text string, err error) string {
	message := err.Error()
	at := strings.LastIndex(message, "`: ")
	if parsed, err := url.Parse(text); err != nil || parsed.Scheme == "" || at < 0 || strings.Contains(message[at:], "failed to parse as") {
		return ": it must look like postgres://user:password@host:5432/database"
	}
	return message[at+1:]
}

func errorCode(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// explainConnect tells the refusals that need a person from those that may pass.
func (s *source) explainConnect(err error) error {
	refusal, _ := errors.AsType[*pgconn.PgError](err)
	switch errorCode(err) {
	case codeBadPassword, codeBadAuthorization:
		return problem(replication.Blocking, "correct the user, password and sslmode in source.url, or admit the role in pg_hba.conf",
			"Postgres refused the login: %s", refusal.Message)
	case codeNoDatabase:
		return problem(replication.Blocking, "correct the database in source.url", "Postgres refused the login: %s", refusal.Message)
	case codeNoConnections: // no Problem, since it may pass
		if strings.Contains(refusal.Message, "max_wal_senders") {
			return fmt.Errorf("no WAL sender is free: %w; fix: %s", refusal, moreSendersRemedy)
		}
		return fmt.Errorf("no connection is free: %w; fix: close other sessions, or raise max_connections or the role's CONNECTION LIMIT", refusal)
	case codeNoPrivilege:
		role := quoteName(s.config.User)
		remedy := fmt.Sprintf("ALTER ROLE %s REPLICATION; (on Amazon RDS: GRANT rds_replication TO %[1]s;)", role)
		if strings.Contains(refusal.Detail, "CONNECT") {
			remedy = fmt.Sprintf("GRANT CONNECT ON DATABASE %s TO %s;", quoteName(s.config.Database), role)
		}
		return problem(replication.Blocking, remedy, "the role %s lacks a privilege: %s", s.config.User, refusal.Message)
	}
	return fmt.Errorf("cannot reach Postgres: %w", withoutRepeats{err})
}

// withoutRepeats says once what the driver says for each attempt at an address, with TLS and without.
type withoutRepeats struct{ error }

func (w withoutRepeats) Unwrap() error { return w.error }

func (w withoutRepeats) Error() string {
	lines := slices.Compact(strings.Split(w.error.Error(), "\n\t"))
	if len(lines) == 1 {
		return lines[0]
	}
	return lines[0] + " " + strings.Join(lines[1:], "; ")
}

// ask runs short queries, which are safe to repeat, on a pooled connection.
func (s *source) ask(ctx context.Context, queries func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.timing.query)
	defer cancel()
	for retried := false; ; retried = true {
		pooled, err := s.pool.Acquire(ctx)
		if err != nil {
			return s.explainConnect(err)
		}
		err = queries(ctx, pooled.Conn())
		broken := err != nil && pooled.Conn().IsClosed()
		if broken {
			pooled.Conn().PgConn().Conn().Close()
			s.pool.Reset() // whatever broke this one probably broke the idle ones
		}
		pooled.Release()
		if !broken || retried || ctx.Err() != nil {
			return err
		}
	}
}

// connect opens a connection for one long job.
func (s *source) connect(ctx context.Context, settings map[string]string) (*pgx.Conn, error) {
	config := s.config.Copy()
	maps.Copy(config.RuntimeParams, settings)
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, s.explainConnect(err)
	}
	return conn, nil
}

// sender is a connection in replication mode.
type sender struct {
	*pgconn.PgConn
	socket *pacedConn
}

func (s *source) connectSender(ctx context.Context) (*sender, error) {
	config := s.config.Config.Copy()
	config.RuntimeParams["replication"] = "database"
	config.RuntimeParams["wal_sender_timeout"] = milliseconds(s.timing.sender)
	conn := &sender{}
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := s.config.DialFunc(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return newPacedConn(socket), nil
	}
	var err error
	if conn.PgConn, err = pgconn.ConnectConfig(ctx, config); err != nil {
		return nil, s.explainConnect(err)
	}
	socket := conn.Conn()
	if encrypted, ok := socket.(interface{ NetConn() net.Conn }); ok {
		socket = encrypted.NetConn()
	}
	conn.socket = socket.(*pacedConn)
	return conn, nil
}

func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	conn.Close(ctx)
	select {
	case <-conn.CleanupDone(): // an interrupted statement is being cancelled
	case <-ctx.Done():
		conn.Conn().Close()
	}
}

func milliseconds(length time.Duration) string { return fmt.Sprint(length.Milliseconds()) }
