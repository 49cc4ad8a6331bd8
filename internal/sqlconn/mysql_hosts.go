package sqlconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

const mysqlAskTimeout = 10 * time.Second

// MySQLIsWritable is a condition that holds on a primary. Aurora's readers set only innodb_read_only, and MariaDB 12
// gives read_only as a word.
const MySQLIsWritable = "(CONCAT(@@GLOBAL.read_only) IN ('0', 'OFF') AND CONCAT(@@GLOBAL.innodb_read_only) IN ('0', 'OFF'))"

// ErrReadOnly means that a primary was asked for, and a MySQL or MariaDB host is not one.
var ErrReadOnly = errors.New("this server is read-only")

// MySQLHost is where to open one connection.
type MySQLHost struct {
	Network, Name string
	TLS           *tls.Config // nil for none
	Dial          DialFunc
}

// Host returns one of the hosts, whatever its role.
func (a *MySQLAddress) Host(host int, dial DialFunc) MySQLHost {
	return MySQLHost{Network: a.network, Name: a.Hosts.Names[host], TLS: a.security[host], Dial: dial}
}

// Primary returns the only host, which may be a replica, or else the primary. A connection to that is closed if another
// host becomes the primary.
func (a *MySQLAddress) Primary(ctx context.Context, dial DialFunc) (MySQLHost, error) {
	host, dial, err := a.Hosts.Primary(ctx, dial)
	return a.Host(host, dial), err
}

// LacksTLS reports whether a handshake failed because the server offers no TLS.
func LacksTLS(err error) bool {
	return err != nil && strings.Contains(err.Error(), "does not support TLS")
}

func (a *MySQLAddress) ask(ctx context.Context, index int) (*standing, error) {
	ctx, cancel := context.WithTimeout(ctx, mysqlAskTimeout)
	defer cancel()
	host := a.Host(index, func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { socket.Close() })
		}
		return socket, err
	})
	said, err := a.askOver(ctx, host)
	if LacksTLS(err) && a.TLSOptional {
		host.TLS = nil
		said, err = a.askOver(ctx, host)
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("no answer within %v", mysqlAskTimeout)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", host.Name, err)
	}
	return said, nil
}

func (a *MySQLAddress) askOver(ctx context.Context, host MySQLHost) (*standing, error) {
	dial := func(_ context.Context, network, address string) (net.Conn, error) {
		return host.Dial(ctx, network, address)
	}
	conn, err := client.ConnectWithDialer(ctx, host.Network, host.Name, a.User, a.Password(), "", dial, func(conn *client.Conn) error {
		conn.SetTLSConfig(host.TLS)
		return nil
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Quit() }() // without it the server logs an aborted connection
	flavor, executed := gomysql.MySQLFlavor, "gtid_executed"
	if strings.Contains(conn.GetServerVersion(), "MariaDB") {
		flavor, executed = gomysql.MariaDBFlavor, "gtid_current_pos"
	}
	result, err := conn.Execute("SELECT " + MySQLIsWritable + ", @@GLOBAL." + executed + " LIMIT 1")
	if err != nil {
		return nil, err
	}
	if writable, _ := result.GetInt(0, 0); writable != 1 {
		return nil, ErrReadOnly
	}
	said := &standing{demerit: "takes writes, but still replicates: to promote it, run STOP REPLICA; otherwise set read_only"}
	text, _ := result.GetString(0, 1)
	if gtids, err := gomysql.ParseGTIDSet(flavor, strings.Join(strings.Fields(text), "")); err == nil {
		said.gtids = gtids
	}
	if !replicates(conn, flavor) {
		said.rank = 1
	}
	return said, nil
}

// replicates finds a replica on which nobody has set read_only. It is false if the user may not know.
func replicates(conn *client.Conn, flavor string) bool {
	query, column, stopped := "SHOW REPLICA STATUS", "Replica_SQL_Running", "No"
	if flavor == gomysql.MariaDBFlavor {
		query, column, stopped = "SHOW GLOBAL STATUS LIKE 'Slaves_running'", "Value", "0"
	}
	result, err := conn.Execute(query)
	for row := 0; err == nil && result.Resultset != nil && row < result.RowNumber(); row++ {
		if state, err := result.GetStringByName(row, column); err == nil && state != stopped {
			return true
		}
	}
	return false
}
