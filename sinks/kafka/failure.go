package kafka

import (
	"errors"
	"fmt"
	"slices"

	kafkago "github.com/segmentio/kafka-go"

	"ecad/sinks"
)

// brokerError is a failure to get any answer from one broker.
type brokerError struct {
	broker address
	err    error
}

func (e *brokerError) Error() string { return fmt.Sprintf("broker %s: %v", e.broker, e.err) }
func (e *brokerError) Unwrap() error { return e.err }

// settingsError is a connection that will fail until the sink's settings, or the broker's, change.
type settingsError struct{ error }

func misconfigured(err error) error { return settingsError{err} }

func isMisconfigured(err error) bool {
	issuers, ok := errors.AsType[*sinks.Failure](err)
	return ok && issuers.Fault == sinks.BadSink || errors.As(err, new(settingsError))
}

type creationError struct{ reason string }

func (e *creationError) Error() string {
	return fmt.Sprintf("it is missing and cannot be created (%s): create it, change create_topics, or grant Create", e.reason)
}

type oversizeError struct{ size, limit int }

func (e *oversizeError) Error() string {
	return fmt.Sprintf("the record is too large: it takes %d bytes, and no more than %d fit", e.size, e.limit)
}

var errLimitChanged = errors.New("its max.message.bytes has changed")

func isAny(err error, codes ...kafkago.Error) bool {
	code, ok := errors.AsType[kafkago.Error](err)
	return ok && slices.Contains(codes, code)
}

func blamesSize(err error) bool {
	return errors.As(err, new(*oversizeError)) || isAny(err, kafkago.MessageSizeTooLarge, kafkago.RecordListTooLarge)
}

func blamesRecords(err error) bool { return blamesSize(err) || isAny(err, kafkago.InvalidRecord) }

// blamesProducerID reports that the broker has forgotten or fenced our producer id, or lost count of its records.
func blamesProducerID(err error) bool {
	return isAny(err, kafkago.UnknownProducerId, kafkago.OutOfOrderSequenceNumber, kafkago.InvalidProducerEpoch,
		kafkago.ProducerFenced, kafkago.InvalidProducerIDMapping)
}

// isLoading reports a broker that cannot give out producer ids yet, as just after its start.
func isLoading(err error) bool {
	return isAny(err, kafkago.GroupLoadInProgress, kafkago.GroupCoordinatorNotAvailable, kafkago.NotCoordinatorForGroup)
}

func isCuredByRefresh(err error) bool {
	return blamesProducerID(err) || errors.Is(err, errLimitChanged) ||
		isAny(err, kafkago.NotLeaderForPartition, kafkago.LeaderNotAvailable, kafkago.UnknownTopicOrPartition, kafkago.FencedLeaderEpoch)
}

// classify says whose fault an error is, and what to do about it. An error code that it does not know holds
// the queue, which loses nothing.
func (s *sink) classify(topic string, err error) error {
	failure := &sinks.Failure{Fault: sinks.BadSink}
	code, coded := errors.AsType[kafkago.Error](err)
	var remedy string
	switch {
	case isMisconfigured(err), errors.As(err, new(*creationError)):
	case blamesSize(err):
		failure.Fault, remedy = sinks.BadAction, "raise the topic's max.message.bytes, or send less data"
	case code == kafkago.InvalidRecord, code == kafkago.InvalidTopic && topic != string(s.topic):
		failure.Fault = sinks.BadAction
	case code == kafkago.UnknownTopicOrPartition:
		err, remedy = errors.New("it does not exist"), "create it, or set create_topics: true"
	case code == kafkago.TopicAuthorizationFailed:
		err, remedy = errors.New("not authorized"), "grant ecad's user Write and Describe on it"
	case code == kafkago.ClusterAuthorizationFailed:
		err, remedy = errors.New("not authorized to get a producer id"), "grant ecad's user Write on the topic and, before Kafka 2.8, IdempotentWrite on the cluster"
	case isLoading(err):
		err, remedy = errors.New("the cluster gives out no producer id yet"), "if that lasts, check that its controllers are up"
	case code == kafkago.NotEnoughReplicas, code == kafkago.NotEnoughReplicasAfterAppend:
		failure.Fault, remedy = sinks.Transient, "bring its brokers back, or check that min.insync.replicas is no more than its replication factor"
	case code == kafkago.UnsupportedCompressionType:
		remedy = "choose another compression"
	case code == kafkago.InvalidTimestamp:
		remedy = "check this machine's clock, and the topic's message.timestamp limits"
	case !coded, code.Temporary(), blamesProducerID(err),
		isAny(err, kafkago.Unknown, kafkago.BrokerNotAvailable, kafkago.ReplicaNotAvailable, kafkago.ConcurrentTransactions):
		failure.Fault = sinks.Transient
	}
	failure.Refused = failure.Fault == sinks.BadAction
	if topic != "" {
		err = fmt.Errorf("topic %s: %w", topic, err)
	}
	failure.Err = err
	if remedy != "" {
		failure.Err = fmt.Errorf("%w: %s", err, remedy)
	}
	return failure
}
