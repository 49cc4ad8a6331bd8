package simulator

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/logtopic"
)

// outage lasts until a time. It is safe for concurrent use, if one goroutine extends it.
type outage struct{ end atomic.Int64 }

func (o *outage) extend(until time.Time) { o.end.Store(max(o.end.Load(), until.UnixNano())) }
func (o *outage) left() time.Duration    { return time.Until(time.Unix(0, o.end.Load())) }
func (o *outage) lasts() bool            { return o.left() > 0 }

// await reports whether it has ended before the context.
func (o *outage) await(ctx context.Context) bool {
	for o.lasts() {
		select {
		case <-time.After(o.left()):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// link is a part of the network. A silent one holds its packets back, and a broken one resets their connections.
type link struct{ silent, broken outage }

func (l *link) pass(ctx context.Context) error {
	switch {
	case !l.silent.await(ctx):
		return ctx.Err()
	case l.broken.lasts():
		return syscall.ECONNRESET
	}
	return nil
}

// connection is a member's end of one to a broker. What it has written arrives even if it is closed meanwhile.
type connection struct {
	net.Conn
	member *member
	broker *broker
	sent   chan packet
	open   context.Context
	close  func()
}

type packet struct {
	data []byte
	due  time.Time
}

func connect(m *member, b *broker, pipe net.Conn) *connection {
	open, cancel := context.WithCancel(m.life)
	c := &connection{Conn: pipe, member: m, broker: b, sent: make(chan packet, 64), open: open}
	c.close = sync.OnceFunc(func() {
		go func() {
			_ = m.awaitThaw() // a dead one's are closed too
			cancel()
		}()
	})
	context.AfterFunc(open, func() { _ = pipe.SetReadDeadline(time.Now()) })
	m.kafka.carriers.Go(c.carry)
	return c
}

func (c *connection) Close() error {
	c.close()
	return nil
}

func (c *connection) pass(ctx context.Context) error {
	if err := c.member.toKafka.pass(ctx); err != nil {
		return err
	}
	return c.broker.pass(ctx)
}

func (c *connection) carry() {
	awaitsRound := false
	defer func() {
		// kfake, unlike Kafka, never expires the session of a member whose connection is gone when its round ends.
		if awaitsRound {
			time.Sleep(time.Minute)
		}
		c.Conn.Close()
	}()
	for c.open.Err() == nil || len(c.sent) > 0 {
		select {
		case <-c.open.Done():
		case p := <-c.sent:
			time.Sleep(time.Until(p.due))
			request := strings.TrimPrefix(requestIn(p.data), ofShards)
			isLost := c.member.kafka.logAway.lasts() && request == kmsg.Produce.Name() && bytes.Contains(p.data, []byte(logtopic.Name(sourceName)))
			if isLost || c.pass(context.Background()) != nil {
				c.close()
				return
			}
			awaitsRound = request == kmsg.JoinGroup.Name() || request == kmsg.SyncGroup.Name()
			_, _ = c.Conn.Write(p.data) // Read tells if the broker has hung up
		}
	}
}

func (c *connection) Write(data []byte) (int, error) {
	request := requestIn(data)
	c.member.passes(point{"before", request})
	defer c.member.passes(point{"after", request})
	if c.member.awaitThaw() != nil || c.open.Err() != nil {
		return 0, net.ErrClosed
	}
	select {
	case c.sent <- packet{bytes.Clone(data), time.Now().Add(rand.N(c.member.kafka.maxLatency))}:
	case <-c.open.Done():
	}
	return len(data), nil
}

func (c *connection) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	if err == nil {
		err = c.pass(c.open)
	}
	if c.member.awaitThaw() != nil || err != nil {
		return 0, syscall.ECONNRESET
	}
	return count, nil
}

// ofShards begins the name of a request that is about the shards' state or their dealing.
const ofShards = "a shard's "

// requestIn names the request that some data begins, if it is the first of one.
func requestIn(data []byte) string {
	const sizeBytes, keyBytes = 4, 2
	if len(data) < sizeBytes+keyBytes {
		return ""
	}
	name := kmsg.NameForKey(int16(binary.BigEndian.Uint16(data[sizeBytes:])))
	if bytes.Contains(data, []byte(".shards-")) { // a topic, a transactional id or the group
		return ofShards + name
	}
	return name
}
