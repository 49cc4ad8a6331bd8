package kafka

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/createtopics"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
	"github.com/segmentio/kafka-go/protocol/metadata"

	"ecad/internal/config"
)

// cluster asks the questions that any broker can answer.
type cluster struct {
	connections
	seeds []address

	known      sync.Mutex
	answering  address // the last to answer
	brokers    []address
	controller address
}

// ask tries the brokers in turn until one answers.
func ask[Reply protocol.Message](ctx context.Context, c *cluster, request protocol.Message) (reply Reply, err error) {
	c.known.Lock()
	candidates := slices.Concat([]address{c.answering}, c.seeds, c.brokers)
	c.known.Unlock()
	for i, broker := range candidates {
		if broker == "" || slices.Contains(candidates[:i], broker) {
			continue
		}
		message, failure := c.RoundTrip(ctx, broker, request)
		if failure == nil {
			c.known.Lock()
			c.answering = broker
			c.known.Unlock()
			return message.(Reply), nil
		}
		if err == nil || isMisconfigured(failure) {
			err = failure
		}
		if ctx.Err() != nil {
			break
		}
	}
	return reply, err
}

type description struct {
	leaders  []address // by partition; empty for one without a leader
	readOnly bool      // the broker says that we may not write
}

// describe reads a topic's metadata, or only the cluster's if the name is empty. It never creates the topic.
func (c *cluster) describe(ctx context.Context, name string) (found description, err error) {
	request := &metadata.Request{TopicNames: []string{}, IncludeTopicAuthorizedOperations: true}
	if name != "" {
		request.TopicNames = []string{name}
	}
	reply, err := ask[*metadata.Response](ctx, c, request)
	if err != nil {
		return found, err
	}
	addresses := map[int32]address{}
	var brokers []address
	for _, broker := range reply.Brokers {
		addresses[broker.NodeID] = address(net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))))
		brokers = append(brokers, addresses[broker.NodeID])
	}
	c.known.Lock()
	former := c.brokers
	c.brokers, c.controller = brokers, cmp.Or(addresses[reply.ControllerID], c.answering)
	c.known.Unlock()
	for _, broker := range former {
		if !slices.Contains(brokers, broker) {
			c.discard(broker)
		}
	}
	if name == "" {
		return found, nil
	}
	if len(reply.Topics) == 1 && reply.Topics[0].ErrorCode != 0 {
		return found, kafkago.Error(reply.Topics[0].ErrorCode)
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) == 0 {
		return found, kafkago.LeaderNotAvailable
	}
	const mayWrite = 1 << kafkago.ACLOperationTypeWrite
	t := reply.Topics[0]
	found.readOnly = t.TopicAuthorizedOperations > 0 && t.TopicAuthorizedOperations&mayWrite == 0
	found.leaders = make([]address, len(t.Partitions))
	for _, p := range t.Partitions {
		if p.PartitionIndex >= 0 && int(p.PartitionIndex) < len(found.leaders) {
			found.leaders[p.PartitionIndex] = addresses[p.LeaderID]
		}
	}
	return found, nil
}

// sizeLimit returns a topic's max.message.bytes, or 0 if the cluster does not tell: that takes a permission
// which a producer need not have.
func (c *cluster) sizeLimit(ctx context.Context, name string) int {
	const setting = "max.message.bytes"
	c.known.Lock()
	broker := c.answering
	c.known.Unlock()
	message, err := c.RoundTrip(ctx, broker, &describeconfigs.Request{Resources: []describeconfigs.RequestResource{
		{ResourceType: int8(kafkago.ResourceTypeTopic), ResourceName: name, ConfigNames: []string{setting}},
	}})
	if err != nil {
		return 0
	}
	for _, resource := range message.(*describeconfigs.Response).Resources {
		for _, entry := range resource.ConfigEntries {
			if limit, err := strconv.Atoi(entry.ConfigValue); err == nil && entry.ConfigName == setting {
				return max(limit, 0)
			}
		}
	}
	return 0
}

// createTopic must follow a describe, which finds the controller.
func (c *cluster) createTopic(ctx context.Context, name string, settings config.CreateTopics, validateOnly bool) error {
	const brokersChoice = -1
	c.known.Lock()
	controller := c.controller
	c.known.Unlock()
	message, err := c.RoundTrip(ctx, controller, &createtopics.Request{
		TimeoutMs: int32(min(c.timeout/2, defaultTimeout).Milliseconds()), ValidateOnly: validateOnly,
		Topics: []createtopics.RequestTopic{{
			Name:              name,
			NumPartitions:     int32(cmp.Or(settings.Partitions, brokersChoice)),
			ReplicationFactor: int16(cmp.Or(settings.ReplicationFactor, brokersChoice)),
		}},
	})
	if err != nil {
		return err
	}
	for _, outcome := range message.(*createtopics.Response).Topics {
		code := kafkago.Error(outcome.ErrorCode)
		if code == 0 || code == kafkago.TopicAlreadyExists {
			continue
		}
		if code.Temporary() || code == kafkago.InvalidTopic {
			return code
		}
		reason := cmp.Or(outcome.ErrorMessage, code.Title())
		return &creationError{reason: fmt.Sprintf("%.300s", reason)}
	}
	return nil
}
