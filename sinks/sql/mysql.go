package sql

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/change"
	"ecad/internal/sqlconn"
)

const connectTimeout = 10 * time.Second

var dialer = net.Dialer{
	Timeout:         connectTimeout,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 3 * time.Second, Count: 3},
}

// mysql runs each statement at once. Autocommit is off, so a transaction begins by itself.
type mysql struct {
	client    *client.Conn
	socket    net.Conn
	timeout   time.Duration
	prepared  map[string]*client.Stmt
	maxPacket int
}

func openMySQL(ctx context.Context, address *sqlconn.MySQLAddress, timeout time.Duration) (connection, error) {
	address.Hosts.Doubt() // a sink connects seldom, and mostly after a failure
	host, err := address.Primary(ctx, dialer.DialContext)
	if err != nil {
		return nil, classifyMySQL(err)
	}
	m, err := dialMySQL(ctx, address, host)
	if sqlconn.LacksTLS(err) {
		if !address.TLSOptional {
			return nil, refuse("the server does not offer TLS, which sslmode demands")
		}
		host.TLS = nil
		m, err = dialMySQL(ctx, address, host)
	}
	if err != nil {
		return nil, err
	}
	m.timeout = timeout
	if err := m.configure(ctx, address.Database); err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

// configure overrides the server's defaults and its init_connect.
func (m *mysql) configure(ctx context.Context, database string) error {
	// Users' statements are written for the server's sql_mode, so it is kept, except where it would change a bound
	// value: without a strict mode a value that does not fit is cut short, and MariaDB can turn empty text into NULL.
	const mode = "CONCAT_WS(',', NULLIF(REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', 'STRICT_ALL_TABLES'), ''), 'STRICT_ALL_TABLES')"
	// wait_timeout frees the locks of a session that we have lost.
	set := fmt.Sprintf("SET %s, sql_mode = %s, autocommit = 0, sql_safe_updates = 0, unique_checks = 1, foreign_key_checks = 1, "+
		"innodb_lock_wait_timeout = %d, lock_wait_timeout = %[3]d, wait_timeout = %d /*M! , idle_write_transaction_timeout = 0 */",
		sqlconn.MySQLSettings(m.isMariaDB()), mode, max(1, min(m.timeout/2, maxLockWait)/time.Second), m.timeout/time.Second+1)
	for _, statement := range []string{set, "COMMIT", "USE " + mysqlDialect.quote(database)} {
		if err := m.exec(ctx, statement); err != nil {
			return err
		}
	}
	rows, err := m.query(ctx, "SELECT @@max_allowed_packet, @@autocommit = 0 AND @@time_zone = '+00:00' AND @@sql_mode LIKE '%STRICT_ALL_TABLES%'")
	if err != nil {
		return err
	} else if len(rows) == 0 || rows[0][1] != "1" {
		return refuse("the session does not keep the settings that ecad gave it, as behind a proxy or a query router, so a group might not commit as one")
	}
	m.maxPacket, _ = strconv.Atoi(rows[0][0])
	return nil
}

func dialMySQL(ctx context.Context, a *sqlconn.MySQLAddress, host sqlconn.MySQLHost) (*mysql, error) {
	socket, err := host.Dial(ctx, host.Network, host.Name)
	if err != nil {
		return nil, err
	}
	m := &mysql{socket: socket, timeout: connectTimeout, prepared: map[string]*client.Stmt{}}
	dialed := func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	err = m.roundTrip(ctx, func() (err error) {
		m.client, err = client.ConnectWithDialer(ctx, host.Network, host.Name, a.User, a.Password(), a.Database, dialed, func(conn *client.Conn) error {
			conn.SetTLSConfig(host.TLS)
			// A procedure may return rows.
			return errors.Join(conn.SetCapability(gomysql.CLIENT_MULTI_RESULTS), conn.SetCapability(gomysql.CLIENT_PS_MULTI_RESULTS))
		})
		return err
	})
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return m, nil
}

func (m *mysql) close() {
	_ = m.socket.SetDeadline(time.Now().Add(time.Second))
	_ = m.client.Quit() // without it the server logs an aborted connection
	_ = m.socket.Close()
}

func (m *mysql) roundTrip(ctx context.Context, call func() error) error {
	deadline := time.Now().Add(m.timeout)
	_ = m.socket.SetDeadline(deadline)
	defer context.AfterFunc(ctx, func() { _ = m.socket.Close() })()
	err := call()
	if err != nil && !time.Now().Before(deadline) {
		return errTimeout
	}
	return classifyMySQL(err)
}

func (m *mysql) exec(ctx context.Context, statement string) error {
	return m.roundTrip(ctx, func() error {
		result, err := m.client.Execute(statement)
		if err == nil {
			result.Close()
		}
		return err
	})
}

func (m *mysql) begin()                                   {}
func (m *mysql) commit(ctx context.Context, _ bool) error { return m.exec(ctx, "COMMIT") }
func (m *mysql) flush(context.Context) error              { return nil }

func (m *mysql) reset(ctx context.Context) error {
	if err := m.closePrepared(ctx); err != nil {
		return err
	}
	return m.exec(ctx, "ROLLBACK")
}

func (m *mysql) closePrepared(ctx context.Context) error {
	defer clear(m.prepared)
	return m.roundTrip(ctx, func() (err error) {
		for _, prepared := range m.prepared {
			err = errors.Join(err, prepared.Close())
		}
		return err
	})
}

func (m *mysql) prepare(ctx context.Context, statement string) (prepared *client.Stmt, err error) {
	if known := m.prepared[statement]; known != nil {
		return known, nil
	}
	if len(m.prepared) == maxPrepared {
		if err := m.closePrepared(ctx); err != nil {
			return nil, err
		}
	}
	err = m.roundTrip(ctx, func() (err error) {
		if prepared, err = m.client.Prepare(statement); err == nil {
			m.prepared[statement] = prepared
		}
		return err
	})
	return prepared, err
}

func (m *mysql) placeholders(ctx context.Context, statement string) (int, error) {
	prepared, err := m.prepare(ctx, statement)
	if err != nil {
		return 0, err
	}
	return prepared.ParamNum(), nil
}

func (m *mysql) send(ctx context.Context, statement string, args []change.Value) error {
	_, err := m.run(ctx, statement, args)
	return err
}

func (m *mysql) compareAndSet(ctx context.Context, update string, args []change.Value) error {
	changed, err := m.run(ctx, update, args)
	if err == nil && changed == 0 {
		return errConflict
	}
	return blameAppliedRow(err)
}

func (m *mysql) run(ctx context.Context, statement string, args []change.Value) (changed uint64, err error) {
	prepared, err := m.prepare(ctx, statement)
	if err == nil {
		err = checkArguments(prepared.ParamNum(), args)
	}
	if err != nil {
		return 0, err
	}
	bound := sqlconn.MySQLArguments(args)
	// The server would hang up, which looks like an outage.
	if size := packetSize(bound); size > m.maxPacket {
		return 0, refuse("the values have about %d bytes, and the server's max_allowed_packet is %d; raise that", size, m.maxPacket)
	}
	err = m.roundTrip(ctx, func() error {
		return prepared.ExecuteProcedureMultiResults(func(result *gomysql.Result, err error) error {
			if result != nil {
				changed = result.AffectedRows
				result.Close()
			}
			return err
		}, bound...)
	})
	return changed, err
}

func packetSize(args []any) int {
	const overhead = 16
	size := overhead
	for _, arg := range args {
		switch arg := arg.(type) {
		case string:
			size += len(arg)
		case gomysql.TypedBytes:
			size += len(arg.Bytes)
		}
		size += overhead
	}
	return size
}

func (m *mysql) query(ctx context.Context, statement string, args ...string) (rows [][]string, err error) {
	bound := make([]any, len(args))
	for i, arg := range args {
		bound[i] = arg
	}
	err = m.roundTrip(ctx, func() error {
		result, err := m.client.Execute(statement, bound...)
		if err != nil {
			return err
		}
		defer result.Close()
		for i := 0; result.Resultset != nil && i < len(result.Values); i++ {
			row := make([]string, len(result.Values[i]))
			for j := range row {
				text, _ := result.GetString(i, j)
				row[j] = strings.Clone(text)
			}
			rows = append(rows, row)
		}
		return nil
	})
	return rows, err
}

func (m *mysql) isMariaDB() bool { return strings.Contains(m.client.GetServerVersion(), "MariaDB") }
