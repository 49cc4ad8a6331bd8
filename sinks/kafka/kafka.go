// Package kafka delivers actions to Kafka topics as an idempotent producer.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"

	"ecad/internal/backoff"
	"ecad/internal/config"
	"ecad/sinks"
	"ecad/sinks/internal/clienttls"
)

const (
	defaultTimeout = 30 * time.Second
	inFlight       = 64
	batchBytes     = 512 << 10
)

var quickRetryDelay = backoff.Policy{First: 50 * time.Millisecond, Max: 800 * time.Millisecond}

type sink struct {
	topic       []byte
	raw         bool
	codec       compress.Codec // nil for none
	create      *config.CreateTopics
	cluster     *cluster
	maxRefusals int
	producer    producer

	metadataMaxAge time.Duration // how long it takes to notice new partitions or another size limit
	mu             sync.Mutex
	topics         map[string]*topic

	lifetime   context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// New returns a Kafka sink, or every mistake in its settings. It makes no connection.
func New(settings config.Kafka) (sinks.Sink, error) {
	timeout := settings.Timeout.Or(defaultTimeout)
	seeds, brokersErr := parseBrokers(settings.Brokers)
	codec, codecErr := parseCompression(settings.Compression)
	mechanism, saslErr := parseSASL(settings.SASL, timeout)
	tlsConfig, tlsErr := clienttls.Load(settings.TLS)
	var topicErr error
	if settings.Topic != "" {
		topicErr = checkTopicName(settings.Topic)
	}
	if err := errors.Join(brokersErr, topicErr, codecErr, checkCreateTopics(settings.CreateTopics), saslErr, tlsErr); err != nil {
		return nil, err
	}
	brokers := &cluster{seeds: seeds, connections: connections{tls: tlsConfig, sasl: mechanism, timeout: timeout, zstd: settings.Compression == "zstd"}}
	s := &sink{
		topic: []byte(settings.Topic), raw: settings.Raw, codec: codec, create: settings.CreateTopics,
		cluster: brokers, maxRefusals: settings.MaxRefusals,
		producer: producer{cluster: brokers, mu: newContextMutex()}, metadataMaxAge: 30 * time.Second, topics: map[string]*topic{},
	}
	s.lifetime, s.stop = context.WithCancel(context.Background())
	return s, nil
}

func (s *sink) Limits() sinks.Limits {
	return sinks.Limits{InFlight: inFlight, BatchBytes: batchBytes, Patience: 250 * time.Millisecond, MaxRefusals: s.maxRefusals}
}

func (s *sink) Route(action *sinks.Action) ([]byte, uint32) {
	name := action.Topic
	if len(name) == 0 {
		name = s.topic
	}
	return name, murmur2(action.Key) & 0x7fffffff
}

// Send writes to the partition that has the lane's index, in as many requests as the topic's size limit needs.
func (s *sink) Send(ctx context.Context, lane sinks.Lane, batch []sinks.Action) (delivered int, err error) {
	if err := checkTopicName(lane.Stream); err != nil {
		return 0, &sinks.Failure{Fault: sinks.BadAction, Err: err}
	}
	t := s.acquire(lane.Stream)
	defer s.release(t)

	// Errors that fresh metadata or a new producer id will cure are retried here, so that they do not count against
	// max_attempts. The delays are for brokers that have yet to hear of a new leader or topic.
	const quickRetries = 4
	maxRecords, retries, movedAt := len(batch), 0, time.Now()
	for delivered < len(batch) {
		if retries > 1 && !backoff.Sleep(ctx, quickRetryDelay.After(retries-1)) {
			return delivered, ctx.Err()
		}
		known, err := s.metadataOf(ctx, t, lane.Index)
		if err != nil {
			return delivered, s.classify(t.name, err)
		}
		if len(known.leaders) != lane.Of {
			return delivered, &sinks.Split{Lanes: len(known.leaders)}
		}
		count, err := s.produce(ctx, t, known, lane.Index, batch[delivered:], maxRecords)
		switch {
		case err == nil:
			delivered += count
			retries, movedAt = 0, time.Now()
		case blamesRecords(err) && count > 1:
			maxRecords = count / 2 // narrows down to a size that fits, or to the record at fault
		case blamesRecords(err):
			return delivered, s.classify(t.name, err)
		case isLoading(err) && time.Since(movedAt) < s.cluster.timeout:
			retries++
		default:
			t.partition(lane.Index).failedWith = known
			retries++
			if retries > quickRetries || !isCuredByRefresh(err) {
				return delivered, s.classify(t.name, err)
			}
		}
	}
	return delivered, nil
}

// Probe reads the sink's topic's metadata and connects to every leader, whose advertised address may be
// unreachable although the bootstrap broker's is not.
func (s *sink) Probe(ctx context.Context) error {
	name := string(s.topic)
	if err := s.probe(ctx, name); err != nil {
		return s.classify(name, err)
	}
	return nil
}

func (s *sink) probe(ctx context.Context, name string) error {
	found, err := s.cluster.describe(ctx, name, description{}, "")
	if errors.Is(err, kafkago.UnknownTopicOrPartition) && s.create != nil {
		err = s.cluster.createTopic(ctx, found.controller, name, *s.create, true)
	}
	if err != nil {
		return err
	}
	if found.readOnly {
		return kafkago.TopicAuthorizationFailed
	}
	reached := map[address]bool{}
	for index, leader := range found.leaders {
		if leader == "" {
			return fmt.Errorf("partition %d: %w", index, kafkago.LeaderNotAvailable)
		}
		if !reached[leader] {
			if err := s.cluster.reach(ctx, leader); err != nil {
				return fmt.Errorf("the leader of partition %d, at the address that the cluster advertises: %w", index, err)
			}
		}
		reached[leader] = true
	}
	return nil
}

func (s *sink) Close() error {
	s.stop()
	s.background.Wait()
	s.cluster.closeIdle()
	return nil
}

// contextMutex is a mutex whose lock gives up when a context ends.
type contextMutex chan struct{}

func newContextMutex() contextMutex { return make(contextMutex, 1) }

func (m contextMutex) lock(ctx context.Context) error {
	select {
	case m <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m contextMutex) unlock() { <-m }
