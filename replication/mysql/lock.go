package mysql

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"ecad/replication"
)

// After a lost connection, the holder gives up the lock (leaseTimeout) well before the server frees it (leaseSeconds).
const (
	leaseCheckPeriod = time.Second
	leaseTimeout     = 10 * time.Second
	leaseSeconds     = 20
)

type lease struct {
	cancel context.CancelFunc
	lost   chan struct{}
}

// lockName is one for each database and source name, within the 64 characters that a lock's name may have.
func (s *source) lockName() string {
	return quoteText(fmt.Sprintf("ecad.%.16x", sha256.Sum256([]byte(s.address.Database+"\x00"+s.name))))
}

func (s *source) Lock(ctx context.Context) (replication.Lease, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.takeLock(ctx, s.lockName()); err != nil {
		c.close()
		return nil, err
	}
	c.socket.timeout = min(s.timeout, leaseTimeout)
	held, cancel := context.WithCancel(context.Background())
	l := &lease{cancel: cancel, lost: make(chan struct{})}
	go func() {
		defer c.abort()
		defer close(l.lost)
		c.holdLock(held, s.lockName())
	}()
	return l, nil
}

func (c *connection) takeLock(ctx context.Context, name string) error {
	if err := c.exec(ctx, fmt.Sprint("SET wait_timeout = ", leaseSeconds)); err != nil {
		return err
	}
	row, err := c.queryRow(ctx, "SELECT GET_LOCK("+name+", 0)")
	if err == nil && row[0] != "1" {
		return replication.ErrLocked
	}
	return err
}

// holdLock returns when the lock may be lost, or once it has been released because held ended.
func (c *connection) holdLock(held context.Context, name string) {
	ticker := time.NewTicker(leaseCheckPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-held.Done():
			c.socket.timeout = 2 * time.Second
			_ = c.exec(context.Background(), "DO RELEASE_LOCK("+name+")")
			c.close()
			return
		case <-ticker.C:
			if row, err := c.queryRow(context.Background(), "SELECT IS_USED_LOCK("+name+") = CONNECTION_ID()"); err != nil || row[0] != "1" {
				return
			}
		}
	}
}

func (l *lease) Lost() <-chan struct{} { return l.lost }

func (l *lease) Release() {
	l.cancel()
	<-l.lost
}
