package sqlconn

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

func (a *PostgresAddress) findHosts() {
	a.Hosts = &Hosts{ask: a.ask}
	for _, attempt := range attempts(&a.pool.ConnConfig.Config) {
		if name := hostName(attempt); !slices.Contains(a.Hosts.Names, name) {
			a.Hosts.Names = append(a.Hosts.Names, name)
		}
	}
}

func hostName(attempt *pgconn.FallbackConfig) string {
	_, name := pgconn.NetworkAddress(attempt.Host, attempt.Port)
	return name
}

// Aim leaves only one of the hosts in a config from this address, and gives it the present password.
func (a *PostgresAddress) Aim(config *pgconn.Config, host int) {
	own := slices.DeleteFunc(attempts(config), func(attempt *pgconn.FallbackConfig) bool { return hostName(attempt) != a.Hosts.Names[host] })
	config.Host, config.Port, config.TLSConfig, config.Fallbacks = own[0].Host, own[0].Port, own[0].TLSConfig, own[1:]
	config.Password = a.Password()
}

// AimAtPrimary makes a config from this address good for one connection, which is closed if another host becomes the primary.
func (a *PostgresAddress) AimAtPrimary(ctx context.Context, config *pgconn.Config) error {
	host, dial, err := a.Hosts.Primary(ctx, config.DialFunc)
	if err != nil {
		return err
	}
	a.Aim(config, host)
	config.DialFunc = dial
	config.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		err := requirePrimary(ctx, conn)
		if err != nil {
			a.Hosts.Doubt()
		}
		return err
	}
	return nil
}

func (a *PostgresAddress) ask(ctx context.Context, host int) (*standing, error) {
	config := a.Config(PostgresSession{Application: "ecad"})
	a.Aim(config, host)
	config.ValidateConnect, config.AfterConnect = requirePrimary, nil
	ctx, cancel := context.WithTimeout(ctx, config.ConnectTimeout)
	defer cancel()
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	text, err := firstValue(ctx, conn, `select system_identifier || ' ' || pg_catalog.left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8)
		from pg_catalog.pg_control_system()`)
	if conn.IsClosed() {
		return nil, fmt.Errorf("%s: %w", a.Hosts.Names[host], err)
	}
	said := &standing{demerit: "is a former primary, since ecad has seen a later timeline: make it a standby, or restart ecad if it is to be the primary again"}
	_, _ = fmt.Sscanf(text, "%s %x", &said.lineage, &said.rank) // a server that withholds these is a primary all the same
	return said, nil
}
