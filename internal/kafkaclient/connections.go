package kafkaclient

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
	"github.com/segmentio/kafka-go/sasl"

	"github.com/segmentio/kafka-go/protocol/endtxn"
	"github.com/segmentio/kafka-go/protocol/joingroup"

	"ecad/internal/clienttls"
	"ecad/internal/oauth"
)

const (
	clientID       = "ecad"
	connectTimeout = 10 * time.Second
	// maxIdle is below the time after which cloud load balancers silently drop an idle connection.
	maxIdle    = 3 * time.Minute
	maxSession = 365 * 24 * time.Hour
)

// Address is a broker's host:port.
type Address string

// connections pools the connections to brokers, and sends a request to the broker that the caller names.
//
// kafka-go's own transport routes by a cache that cannot be refreshed on demand, polls every topic of the cluster,
// reports a forbidden topic as missing, and may read a request's bytes after it has returned.
type connections struct {
	dial      func(ctx context.Context, network, address string) (net.Conn, error)
	tls       *tls.Config
	sasl      sasl.Mechanism
	timeout   time.Duration
	zstd      bool // batches are compressed with zstd
	throttles throttles

	mu     sync.Mutex
	idle   map[Address][]*connection
	closed bool
}

type connection struct {
	*protocol.Conn
	socket         net.Conn
	produceVersion int16
	fetchVersion   int16
	hasTopicIDs    bool
	renewAt        time.Time // shortly before the broker ends its SASL session; zero if it does not
	usedAt         time.Time
}

// roundTrip sends a request again if a pooled connection turns out to be closed, so every request must be safe to repeat.
// EndTxn is not: it is sent once, and fails with errOutcomeUnknown if it gets no reply.
func (c *connections) roundTrip(ctx context.Context, broker Address, request protocol.Message) (reply protocol.Message, err error) {
	if err := c.throttles.await(ctx, broker); err != nil {
		return nil, c.explain(broker, err)
	}
	timeout := c.timeout
	if fetch, ok := request.(*fetchRequest); ok {
		timeout += fetch.wait
	}
	if _, ok := request.(*joingroup.Request); ok {
		timeout += maxJoinWait
	}
	_, once := request.(*endtxn.Request)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	exchange := func(conn *connection) error {
		err := interruptible(ctx, conn, func() (err error) {
			reply, err = conn.exchange(request)
			return err
		})
		if err == nil {
			c.throttles.note(broker, reply)
			if ctx.Err() == nil {
				c.keep(broker, conn)
			} else { // the reply came just as interruptible may have closed it, and an EndTxn would not survive that
				_ = conn.Close()
			}
			return nil
		}
		if once {
			return fmt.Errorf("%w: %w", errOutcomeUnknown, c.explain(broker, err))
		}
		return c.explain(broker, err)
	}
	if conn := c.reuse(broker); conn != nil {
		if err = exchange(conn); err == nil {
			return reply, nil
		}
		if !errors.Is(err, context.Canceled) {
			c.discard(broker)
		}
		if once || ctx.Err() != nil {
			return nil, err
		}
	}
	conn, err := c.connect(ctx, broker)
	if err != nil {
		return nil, c.explain(broker, err)
	}
	if err := exchange(conn); err != nil {
		return nil, err
	}
	return reply, nil
}

func (c *connection) exchange(request protocol.Message) (protocol.Message, error) {
	switch request := request.(type) {
	case *produceRequest:
		return request.exchange(c)
	case *fetchRequest:
		return request.exchange(c)
	case *identityRequest:
		return request.exchange(c)
	}
	return c.RoundTrip(request)
}

// interruptible lets the context interrupt work on a connection, and closes the connection if the work fails.
func interruptible(ctx context.Context, conn net.Conn, work func() error) error {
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

// Reach shows that a broker accepts a new connection with our credentials.
func (c *connections) Reach(ctx context.Context, broker Address) error {
	conn, err := c.connect(ctx, broker)
	if err != nil {
		return c.explain(broker, err)
	}
	_ = conn.Close()
	return nil
}

func (c *connections) connect(ctx context.Context, broker Address) (_ *connection, err error) {
	login := login{mechanism: c.sasl}
	if c.sasl != nil { // before dialling, since it may have to get a token
		if login.session, login.first, err = c.sasl.Start(ctx); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, min(c.timeout, connectTimeout))
	defer cancel()
	socket, err := c.open(ctx, broker)
	if err != nil {
		return nil, err
	}
	conn, began := &connection{Conn: protocol.NewConn(socket, clientID), socket: socket}, time.Now()
	return conn, interruptible(ctx, conn, func() error {
		if err := c.negotiate(conn); err != nil || c.sasl == nil {
			return err
		}
		lifetime, err := login.run(ctx, conn.Conn)
		if lifetime > 0 {
			conn.renewAt = oauth.RenewAt(began, lifetime)
		}
		return err
	})
}

// open dials a broker, and shakes hands if it uses TLS.
func (c *connections) open(ctx context.Context, broker Address) (net.Conn, error) {
	socket, err := c.dial(ctx, "tcp", string(broker))
	if err != nil || c.tls == nil {
		return socket, err
	}
	settings := c.tls.Clone()
	if settings.ServerName == "" {
		settings.ServerName, _, _ = net.SplitHostPort(string(broker))
	}
	secured := tls.Client(socket, settings)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return secured, nil
}

func (c *connections) negotiate(conn *connection) error {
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
		if key == protocol.Metadata {
			conn.hasTopicIDs = offer.MinVersion <= identityVersion && identityVersion <= offer.MaxVersion
		}
	}
	// Before this version, asking about a topic may create it.
	if versions[protocol.Metadata] < 4 || versions[protocol.Produce] < 3 {
		return misconfigured(errors.New("it is too old for an idempotent producer: use Kafka 0.11 or later"))
	}
	if c.zstd && versions[protocol.Produce] < 7 { // it would only answer "unknown server error"
		return misconfigured(errors.New("it is too old for zstd: use Kafka 2.1 or later, or choose another compression"))
	}
	// From version 1 on, kafka-go reads the reply's throttle time as its error code, so every heartbeat would seem to succeed.
	versions[protocol.Heartbeat] = 0
	conn.SetVersions(versions)
	conn.fetchVersion = versions[protocol.Fetch]
	conn.produceVersion = min(versions[protocol.Produce], maxProduceVersion)
	return nil
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func (c *connections) explain(broker Address, err error) error {
	if errors.As(err, new(*oauth.Error)) {
		return err // of the token's issuer
	}
	if explained := clienttls.Explain(err); explained != nil {
		err = misconfigured(explained)
	} else if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("no answer in time")
	} else if hungUp(err) {
		err = errors.New("it closed the connection; if that lasts, check that tls and sasl are set as it requires")
	}
	return &brokerError{broker: broker, err: err}
}

// reuse returns a pooled connection, or nil. One whose SASL session is ending is closed, which is simpler than
// authenticating again on it.
func (c *connections) reuse(broker Address) *connection {
	for conn := c.takeIdle(broker); conn != nil; conn = c.takeIdle(broker) {
		if time.Since(conn.usedAt) < maxIdle && (conn.renewAt.IsZero() || time.Now().Before(conn.renewAt)) {
			return conn
		}
		_ = conn.Close()
	}
	return nil
}

func (c *connections) takeIdle(broker Address) *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	idle := c.idle[broker]
	if len(idle) == 0 {
		return nil
	}
	c.idle[broker] = idle[:len(idle)-1]
	return idle[len(idle)-1]
}

func (c *connections) keep(broker Address, conn *connection) {
	conn.usedAt = time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		_ = conn.Close()
		return
	}
	if c.idle == nil {
		c.idle = map[Address][]*connection{}
	}
	c.idle[broker] = append(c.idle[broker], conn)
}

// discard closes a broker's idle connections: when one has failed, the others are likely to.
func (c *connections) discard(broker Address) {
	for conn := c.takeIdle(broker); conn != nil; conn = c.takeIdle(broker) {
		_ = conn.Close()
	}
}

func (c *connections) close() {
	c.mu.Lock()
	idle := c.idle
	c.idle, c.closed = nil, true
	c.mu.Unlock()
	for _, conns := range idle {
		for _, conn := range conns {
			_ = conn.Close()
		}
	}
}
