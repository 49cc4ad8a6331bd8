package postgres

import (
	"net"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	readBufferSize = 256 << 10
	shortRead      = 16 << 10
	shortNap       = 200 * time.Microsecond
	// Over loopback the server also does the kernel's work of receiving each packet. Once our window is full, its
	// messages gather in its own socket and cross as a few large packets. So the window is kept from growing, and a
	// long nap fills it. It must hold two of loopback's 64 KiB segments, and the kernel doubles this number.
	loopbackWindow = 64 << 10
	longNap        = 10 * time.Millisecond
	// The ages of a transaction, as it is sent, from which each nap is a small part of the delay.
	behind, farBehind moment = 20_000, 250_000
)

// pacedConn reads a socket in few, large pieces. Postgres sends each message at once, and waking a sleeping reader
// costs it more than decoding does, so while we are behind we nap and let messages pile up. It lies beneath TLS,
// which hands over one record at a time however many have arrived.
type pacedConn struct {
	net.Conn
	buffer, unread []byte
	wasShort       bool
	loopback       bool

	// The driver may have a read of its own under way.
	patience atomic.Int64 // a time.Duration to wait for data; with 0, deadlines are the driver's
	nap      atomic.Int64 // a time.Duration
	holding  atomic.Bool  // unread is not empty
}

func newPacedConn(socket net.Conn) *pacedConn {
	c := &pacedConn{Conn: socket}
	if tcp, ok := socket.(*net.TCPConn); ok && runtime.GOOS == "linux" {
		peer, _ := tcp.RemoteAddr().(*net.TCPAddr)
		c.loopback = peer != nil && peer.IP.IsLoopback() && tcp.SetReadBuffer(loopbackWindow) == nil
	}
	return c
}

// pace chooses the nap by how old the last transaction was when the server sent it.
func (c *pacedConn) pace(age moment) {
	var length time.Duration
	if c.loopback && age > farBehind {
		length = longNap
	} else if age > behind {
		length = shortNap
	}
	if int64(length) != c.nap.Load() {
		c.nap.Store(int64(length))
	}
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
	if length := time.Duration(c.nap.Load()); c.wasShort && length > 0 {
		nap(length)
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
