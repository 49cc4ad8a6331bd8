package kafka

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
	"github.com/segmentio/kafka-go/protocol/rawproduce"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"

	"ecad/sinks/internal/clienttls"
)

const (
	clientID       = "ecad"
	connectTimeout = 10 * time.Second
)

// address is a broker's host:port.
type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

// connections is the client's transport: it sends a request to the broker that it is told to.
//
// kafka-go's own routes by a cache that cannot be refreshed on demand, polls every topic of the cluster,
// reports a forbidden topic as missing, and may read a request's bytes after it has returned.
type connections struct {
	tls     *tls.Config
	sasl    sasl.Mechanism
	timeout time.Duration

	mu   sync.Mutex
	idle map[address][]*protocol.Conn
}

// RoundTrip sends a request twice if a kept connection turns out to be closed, so all must be safe to repeat.
func (c *connections) RoundTrip(ctx context.Context, to net.Addr, request protocol.Message) (reply protocol.Message, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	broker := address(to.String())
	exchange := func(conn *protocol.Conn) error {
		rewind(request)
		err := guard(ctx, conn, func() (err error) {
			reply, err = conn.RoundTrip(request)
			return err
		})
		if err == nil {
			c.keep(broker, conn)
		}
		return err
	}
	if conn := c.reuse(broker); conn != nil {
		if err = exchange(conn); err == nil {
			return reply, nil
		}
		c.discard(broker)
		if ctx.Err() != nil {
			return nil, c.explain(broker, err)
		}
	}
	conn, err := c.connect(ctx, broker)
	if err == nil {
		err = exchange(conn)
	}
	if err != nil {
		return nil, c.explain(broker, err)
	}
	return reply, nil
}

func rewind(request protocol.Message) {
	if produce, ok := request.(*rawproduce.Request); ok {
		_, _ = produce.Topics[0].Partitions[0].RecordSet.Reader.(io.Seeker).Seek(0, io.SeekStart)
	}
}

// guard lets the context interrupt work on a connection, and closes the connection if the work fails.
func guard(ctx context.Context, conn net.Conn, work func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := work()
	stop()
	if err == nil {
		return nil
	}
	_ = conn.Close()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// reach shows that a broker accepts a new connection with our credentials.
func (c *connections) reach(ctx context.Context, broker address) error {
	conn, err := c.connect(ctx, broker)
	if err != nil {
		return c.explain(broker, err)
	}
	_ = conn.Close()
	return nil
}

func (c *connections) connect(ctx context.Context, broker address) (*protocol.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, min(c.timeout, connectTimeout))
	defer cancel()
	dial := new(net.Dialer).DialContext
	if c.tls != nil {
		dial = (&tls.Dialer{Config: c.tls}).DialContext
	}
	socket, err := dial(ctx, "tcp", string(broker))
	if err != nil {
		return nil, err
	}
	conn := protocol.NewConn(socket, clientID)
	return conn, guard(ctx, conn, func() error {
		if err := negotiate(conn); err != nil || c.sasl == nil {
			return err
		}
		return authenticate(ctx, conn, c.sasl)
	})
}

func negotiate(conn *protocol.Conn) error {
	const correlation = 0
	if err := protocol.WriteRequest(conn, 0, correlation, clientID, new(apiversions.Request)); err != nil {
		return err
	}
	// The decoder allocates whatever a reply tells it to, so first see that this is one of Kafka's.
	head, err := conn.Peek(8)
	if len(head) > 0 && head[0] != 0 || err == nil && binary.BigEndian.Uint32(head[4:]) != correlation {
		return misconfigured(errors.New("the answer is not in Kafka's protocol: check brokers, and set tls if the port uses TLS"))
	}
	if err != nil {
		return err
	}
	_, message, err := protocol.ReadResponse(conn, protocol.ApiVersions, 0)
	if err != nil {
		return err
	}
	reply := message.(*apiversions.Response)
	if reply.ErrorCode != 0 {
		return kafkago.Error(reply.ErrorCode)
	}
	versions := map[protocol.ApiKey]int16{}
	for _, offer := range reply.ApiKeys {
		key := protocol.ApiKey(offer.ApiKey)
		versions[key] = key.SelectVersion(offer.MinVersion, offer.MaxVersion)
	}
	// Before this version, asking about a topic may create it.
	if versions[protocol.Metadata] < 4 || versions[protocol.Produce] < 3 {
		return misconfigured(errors.New("it is too old for an idempotent producer: use Kafka 0.11 or later"))
	}
	conn.SetVersions(versions)
	return nil
}

// authenticate quotes nothing that the broker says, which may echo the credentials.
func authenticate(ctx context.Context, conn *protocol.Conn, mechanism sasl.Mechanism) error {
	message, err := conn.RoundTrip(&saslhandshake.Request{Mechanism: mechanism.Name()})
	if err != nil {
		return err
	}
	if offer := message.(*saslhandshake.Response); offer.ErrorCode != 0 {
		return misconfigured(fmt.Errorf("it does not take SASL %s, and offers %q: change or remove sasl", mechanism.Name(), offer.Mechanisms))
	}
	refused := misconfigured(errors.New("SASL authentication failed: check sasl.username, sasl.password and sasl.mechanism"))
	session, answer, err := mechanism.Start(ctx)
	for done := false; !done && err == nil; {
		message, err = conn.RoundTrip(&saslauthenticate.Request{AuthBytes: answer})
		if err != nil && !hungUp(err) { // hanging up is how some brokers refuse
			return err
		}
		if err != nil || message.(*saslauthenticate.Response).ErrorCode != 0 {
			return refused
		}
		done, answer, err = session.Next(ctx, message.(*saslauthenticate.Response).AuthBytes)
	}
	if err != nil {
		return refused
	}
	return nil
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func (c *connections) explain(broker address, err error) error {
	if explained := clienttls.Explain(err); explained != nil {
		err = misconfigured(explained)
	} else if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("no answer in time")
	} else if hungUp(err) {
		err = errors.New("it closed the connection; if that lasts, check that tls and sasl are set as it requires")
	}
	return &brokerError{broker: broker, err: err}
}

func (c *connections) reuse(broker address) *protocol.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle := c.idle[broker]
	if len(idle) == 0 {
		return nil
	}
	c.idle[broker] = idle[:len(idle)-1]
	return idle[len(idle)-1]
}

func (c *connections) keep(broker address, conn *protocol.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.idle == nil {
		c.idle = map[address][]*protocol.Conn{}
	}
	c.idle[broker] = append(c.idle[broker], conn)
}

// discard closes a broker's idle connections: when one has failed, the others are likely to.
func (c *connections) discard(broker address) {
	for conn := c.reuse(broker); conn != nil; conn = c.reuse(broker) {
		_ = conn.Close()
	}
}

func (c *connections) closeIdle() {
	c.mu.Lock()
	idle := c.idle
	c.idle = nil
	c.mu.Unlock()
	for _, conns := range idle {
		for _, conn := range conns {
			_ = conn.Close()
		}
	}
}
