package mysql

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/internal/remedy"
	"ecad/internal/sqlconn"
	"ecad/replication"
)

func (s *source) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: s.timeout}).DialContext(ctx, network, address)
}

// connect goes to the primary, if the URL has several hosts.
func (s *source) connect(ctx context.Context) (*connection, error) {
	for retried := false; ; retried = true {
		host, err := s.address.Primary(ctx, s.dial)
		if errors.Is(err, sqlconn.ErrReadOnly) {
			return nil, noPrimary(err)
		}
		if err != nil {
			return nil, s.explainRefusal(oneLine{err})
		}
		c, err := s.connectTo(ctx, host)
		if !s.address.Hosts.Several() {
			return c, err
		}
		if err == nil && !c.writable {
			c.close()
			err = noPrimary(fmt.Errorf("%s: %w", host.Name, sqlconn.ErrReadOnly))
		}
		if err == nil {
			return c, nil
		}
		s.address.Hosts.Doubt()
		if retried || ctx.Err() != nil {
			return nil, err
		}
	}
}

func noPrimary(cause error) error {
	return &remedy.Error{Cause: fmt.Errorf("there is no primary: %w", oneLine{cause}), OneLine: true,
		Remedy: "list the primary in source.url, or promote a replica and SET GLOBAL read_only = OFF on it"}
}

// oneLine is for the errors of several hosts.
type oneLine struct{ error }

func (o oneLine) Unwrap() error { return o.error }

func (o oneLine) Error() string { return strings.ReplaceAll(o.error.Error(), "\n", "; ") }

func (s *source) connectTo(ctx context.Context, host sqlconn.MySQLHost) (*connection, error) {
	c, err := s.handshake(ctx, host)
	if sqlconn.LacksTLS(err) && s.address.TLSOptional {
		host.TLS = nil
		c, err = s.handshake(ctx, host)
	}
	if err != nil {
		return nil, s.explainRefusal(fmt.Errorf("%s: %w", host.Name, err))
	}
	if err := c.initSession(ctx); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (s *source) handshake(ctx context.Context, host sqlconn.MySQLHost) (*connection, error) {
	a := s.address
	raw, err := host.Dial(ctx, host.Network, host.Name)
	if err != nil {
		return nil, err
	}
	c := &connection{socket: &socket{raw, s.timeout}}
	dialed := func(context.Context, string, string) (net.Conn, error) { return c.socket, nil }
	err = c.do(ctx, func() (err error) {
		c.client, err = client.ConnectWithDialer(ctx, host.Network, host.Name, a.User, a.Password(), "", dialed,
			func(conn *client.Conn) error {
				conn.SetTLSConfig(host.TLS)
				return conn.SetCapability(gomysql.CLIENT_MULTI_RESULTS) // for CALL
			})
		return err
	})
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	return c, nil
}

// explainRefusal takes an error that begins with the host.
func (s *source) explainRefusal(err error) error {
	const needsTLS = 3159
	err = fmt.Errorf("connect to %w", err)
	var untrusted *tls.CertificateVerificationError
	switch code := errorCode(err); {
	case sqlconn.LacksTLS(err):
		return &replication.Problem{Cause: "the server does not offer TLS, which sslmode in source.url demands",
			Remedy: "set ssl_cert and ssl_key on the server, or use sslmode=prefer"}
	case code == gomysql.ER_ACCESS_DENIED_ERROR, code == gomysql.ER_ACCESS_DENIED_NO_PASSWORD_ERROR, code == gomysql.ER_HOST_NOT_PRIVILEGED:
		return &replication.Problem{Cause: err.Error(), Remedy: "correct the user, password or sslmode in source.url, or CREATE USER " +
			quoteText(s.address.User) + "@'%' IDENTIFIED BY '…'"}
	case code == needsTLS:
		return &replication.Problem{Cause: err.Error(), Remedy: "use sslmode=require in source.url"}
	case errors.As(err, &untrusted):
		return &replication.Problem{Cause: err.Error(),
			Remedy: "name the server's CA with sslrootcert in source.url; sslmode=verify-ca accepts any host name"}
	}
	return err
}

func (c *connection) initSession(ctx context.Context) error {
	c.version = strings.TrimPrefix(c.client.GetServerVersion(), "5.5.5-")
	c.mariaDB = strings.Contains(c.version, "MariaDB")
	// An init_connect may have left a transaction open.
	err := c.exec(ctx, "SET "+sqlconn.MySQLSettings(c.mariaDB)+", "+sessionSettings, "COMMIT", "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
	if err != nil {
		return err
	}
	row, err := c.queryRow(ctx, "SELECT "+c.pick("@@server_uuid", "@@server_id")+", CURRENT_USER(), @@lower_case_table_names, "+settingsHold+", "+sqlconn.MySQLIsWritable)
	if err != nil {
		return err
	}
	if row[3] != "1" {
		return &replication.Problem{Cause: "the session does not keep the settings that ecad gave it, so rows could be missed or misread",
			Remedy: "point source.url straight at the server, not at a proxy or a query router"}
	}
	at := max(0, strings.LastIndexByte(row[1], '@'))
	c.server, c.foldsNames, c.writable = row[0], row[2] != "0", row[4] == "1"
	c.account = quoteText(row[1][:at]) + "@" + quoteText(strings.TrimPrefix(row[1][at:], "@"))
	return nil
}
