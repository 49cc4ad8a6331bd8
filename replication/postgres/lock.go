package postgres

import (
	"context"
	"fmt"
	"hash/fnv"

	"github.com/jackc/pgx/v5"

	"ecad/internal/sqlconn"
	"ecad/replication"
)

// lockKey is the key of an advisory lock. Releases must agree on it, or an old and a new ecad would both be active.
func (s *source) lockKey(purpose string) int64 {
	hash := fnv.New64a()
	hash.Write([]byte("ecad " + purpose + " " + s.name))
	return int64(hash.Sum64() >> 1)
}

type lease struct {
	lost    chan struct{}
	release context.CancelFunc
	closed  chan struct{}
}

func (s *source) Lock(ctx context.Context) (replication.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timing.query)
	defer cancel()
	// The timeout frees the lock of a holder that has vanished without closing its connection.
	conn, err := s.connect(ctx, map[string]string{"idle_session_timeout": milliseconds(s.timing.sender)})
	if err != nil {
		return nil, err
	}
	var taken bool
	if err := conn.QueryRow(ctx, `select pg_try_advisory_lock($1)`, s.lockKey("run")).Scan(&taken); err != nil || !taken {
		disconnect(conn.PgConn())
		if err != nil {
			return nil, fmt.Errorf("taking the lock: %w", err)
		}
		return nil, replication.ErrLocked
	}
	holder := sqlconn.PostgresBackend(conn.PgConn())
	s.leaseHolder.Store(holder)
	held, release := context.WithCancel(context.Background())
	l := &lease{lost: make(chan struct{}), release: release, closed: make(chan struct{})}
	go func() {
		defer close(l.closed)
		for s.stillHolds(held, conn) {
		}
		close(l.lost)
		s.leaseHolder.CompareAndSwap(holder, 0)
		// Closing would free the lock too, but only some time after Release had returned.
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		_, _ = conn.Exec(ctx, `select pg_advisory_unlock_all()`)
		disconnect(conn.PgConn())
	}()
	return l, nil
}

// stillHolds waits on the connection for a while, so that its closing is noticed at once, and then pings the server.
func (s *source) stillHolds(held context.Context, conn *pgx.Conn) bool {
	listening, stop := context.WithTimeout(held, s.timing.ping)
	defer stop()
	if _, err := conn.WaitForNotification(listening); held.Err() != nil || err != nil && conn.IsClosed() {
		return false
	}
	asking, stop := context.WithTimeout(held, s.timing.query)
	defer stop()
	return conn.Ping(asking) == nil
}

func (l *lease) Lost() <-chan struct{} { return l.lost }

func (l *lease) Release() {
	l.release()
	<-l.closed
}

// daemonMayRun reports whether some ecad could be watching tables that we know nothing of.
func (s *source) daemonMayRun(ctx context.Context, conn *pgx.Conn) (running bool, err error) {
	err = conn.QueryRow(ctx, `
		select exists (select from pg_replication_slots where slot_name = $1 and active)
			or exists (select from pg_locks where locktype = 'advisory' and granted and objsubid = 1
				and database = (select oid from pg_database where datname = current_database())
				and (classid::bigint << 32 | objid::bigint) = $2 and pid <> $3)`,
		s.name, s.lockKey("run"), int64(s.leaseHolder.Load())).Scan(&running)
	return running || s.hasStreamed.Load() && s.leaseHolder.Load() != 0, err
}
