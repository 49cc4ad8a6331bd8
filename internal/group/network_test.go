package group

import (
	"context"
	"encoding/binary"
	"net"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// network is one member's way to the brokers.
type network struct {
	dial dialer
	// traffic holds back all requests and replies, as a freeze does. The others hold back only those requests.
	traffic, joins, heartbeats gate
	// afterRequest is called with each request, once it is on its way.
	afterRequest atomic.Pointer[func(kmsg.Key, []byte)]
}

func (n *network) connect(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := n.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	open, cancel := context.WithCancel(context.Background())
	return &connection{Conn: conn, network: n, open: open, cancel: cancel}, nil
}

type connection struct {
	net.Conn
	network *network
	open    context.Context
	cancel  context.CancelFunc
}

func (c *connection) Close() error {
	c.cancel()
	return c.Conn.Close()
}

// Write gets a whole request at a time, since a group's are small.
func (c *connection) Write(request []byte) (int, error) {
	const sizeBytes = 4
	key := kmsg.Key(binary.BigEndian.Uint16(request[sizeBytes:]))
	if !c.network.traffic.pass(c.open) || key == kmsg.JoinGroup && !c.network.joins.pass(c.open) ||
		key == kmsg.Heartbeat && !c.network.heartbeats.pass(c.open) {
		return 0, net.ErrClosed
	}
	count, err := c.Conn.Write(request)
	if after := c.network.afterRequest.Load(); after != nil {
		(*after)(key, request)
	}
	return count, err
}

func (c *connection) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	if !c.network.traffic.pass(c.open) {
		return 0, net.ErrClosed
	}
	return count, err
}
