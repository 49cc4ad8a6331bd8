// Package kafkaclient is ecad's Kafka client, built on kafka-go's protocol packages.
//
// It has two levels. Describe, Identify, Produce, NewProducerID, CreateTopic, SizeLimit and Reach make one attempt, and leave the
// rest to their caller. The other methods find the broker themselves, and retry whatever is safe to retry until their
// context ends, so callers give it a deadline. Their error then holds both the context's and the last cause.
package kafkaclient

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/compress"

	"ecad/internal/clienttls"
	"ecad/internal/config"
)

const defaultTimeout = 30 * time.Second

// Options are a client's settings beside those of the connection.
type Options struct {
	Dial        func(ctx context.Context, network, address string) (net.Conn, error) // nil for TCP
	Compression string                                                               // of the batches that it sends; empty for none
}

// Partition names one partition of a topic.
type Partition struct {
	Topic string
	Index int32
}

// Client talks to one Kafka cluster. It is safe for concurrent use.
type Client struct {
	connections
	seeds []Address
	codec compress.Codec // nil for none

	brokersMu sync.Mutex
	brokers   []Address

	routesMu sync.Mutex
	routes   map[routeKey]*cachedRoute

	lifetime context.Context
	stop     context.CancelFunc
}

// New returns a client, or every mistake in its settings. It makes no connection.
func New(settings config.KafkaConnection, options Options) (*Client, error) {
	timeout := settings.Timeout.Or(defaultTimeout)
	seeds, brokersErr := parseBrokers(settings.Brokers)
	codec, codecErr := parseCompression(options.Compression)
	mechanism, saslErr := parseSASL(settings.SASL, timeout)
	tlsConfig, tlsErr := clienttls.Load(settings.TLS)
	if err := errors.Join(brokersErr, codecErr, saslErr, tlsErr); err != nil {
		return nil, err
	}
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	c := &Client{
		connections: connections{dial: options.Dial, tls: tlsConfig, sasl: mechanism, timeout: timeout, zstd: options.Compression == "zstd"},
		seeds:       seeds, codec: codec, routes: map[routeKey]*cachedRoute{},
	}
	c.lifetime, c.stop = context.WithCancel(context.Background())
	return c, nil
}

// Timeout is how long the client waits for one reply.
func (c *Client) Timeout() time.Duration { return c.timeout }

// Close closes the idle connections, and the others as their requests end.
func (c *Client) Close() {
	c.stop()
	c.close()
}
