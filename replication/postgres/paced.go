package postgres

import (
	"net"
	"sync/atomic"
	"time"
)

const (
	readBufferSize = 256 << 10
	shortRead      = readBufferSize / 8
	napLength      = 200 * time.Microsecond
)

// pacedConn reads a socket in few, large pieces. Postgres sends each message at once, and waking a sleeping reader
// costs it more than decoding does, so while we are behind we nap and let messages pile up. It lies beneath TLS,
// which hands over one record at a time however many have arrived.
type pacedConn struct {
	net.Conn
	buffer, unread []byte
	wasShort       bool

	// The driver may have a read of its own under way.
	patience atomic.Int64 // a time.Duration to wait for data; with 0, deadlines are the driver's
	behind   atomic.Bool
	holding  atomic.Bool // unread is not empty
}

func (c *pacedConn) Read(into []byte) (int, error) {
	if len(c.unread) == 0 {
		if err := c.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(into, c.unread)
	c.unread = c.unread[n:]
	c.holding.Store(len(c.unread) > 0)
	return n, nil
}

func (c *pacedConn) fill() error {
	if c.buffer == nil {
		c.buffer = make([]byte, readBufferSize)
	}
	if c.wasShort && c.behind.Load() {
		nap()
	}
	if patience := time.Duration(c.patience.Load()); patience > 0 {
		if err := c.SetReadDeadline(time.Now().Add(patience)); err != nil {
			return err
		}
	}
	n, err := c.Conn.Read(c.buffer)
	c.unread, c.wasShort = c.buffer[:n], n < shortRead
	if n > 0 {
		return nil
	}
	return err
}
