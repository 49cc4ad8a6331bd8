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
	"github.com/segmentio/kafka-go/protocol/createtopics"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
	"github.com/segmentio/kafka-go/protocol/metadata"

	"ecad/internal/config"
)

// cluster makes the requests that any broker can answer, such as for metadata.
type cluster struct {
	connections
	seeds []address

	brokersMu sync.Mutex
	brokers   []address
}

// description is what one broker knows of a topic.
type description struct {
	source     address // empty if none answered
	controller address
	leaders    []address // by partition; empty for one without a leader
	epochs     []int32   // by partition; each rises with its changes of leader
	readOnly   bool      // the broker says that we may not write
}

// staleness scores how likely it is that the broker which gave this answer is out of date. 0 means no sign of that.
func (d description) staleness(err error, earlier description) int {
	older := len(d.epochs) < len(earlier.epochs)
	for i, epoch := range earlier.epochs {
		older = older || d.epochs[i] < epoch
	}
	switch {
	case err != nil:
		return 3
	case older: // or the topic was made anew
		return 2
	case slices.Contains(d.leaders, ""):
		return 1
	}
	return 0
}

// describe reads a topic's metadata, or only the cluster's if the name is empty. It never creates the topic.
//
// A broker that is cut off from its cluster goes on answering with what it last knew. So if an answer looks stale, a
// second broker is asked. The suspect, whose earlier answer led to a failure, is asked only if no other answers.
func (c *cluster) describe(ctx context.Context, name string, earlier description, suspect address) (description, error) {
	brokers := c.candidates(suspect)
	if suspect != "" {
		brokers = append(brokers, suspect)
	}
	first, err := c.describeBy(ctx, brokers, name)
	staleness, others := first.staleness(err, earlier), c.candidates(suspect, first.source)
	if staleness == 0 || first.source == "" || len(others) == 0 {
		return first, err
	}
	ctx, cancel := context.WithTimeout(ctx, 4*headStart)
	defer cancel()
	if second, secondErr := c.describeBy(ctx, others, name); second.staleness(secondErr, earlier) < staleness {
		return second, secondErr
	}
	return first, err
}

func (c *cluster) describeBy(ctx context.Context, candidates []address, name string) (found description, err error) {
	request := &metadata.Request{TopicNames: []string{}, IncludeTopicAuthorizedOperations: true}
	if name != "" {
		request.TopicNames = []string{name}
	}
	reply, source, err := askAny[*metadata.Response](ctx, c, candidates, request)
	if err != nil {
		return found, err
	}
	addresses := map[int32]address{}
	var brokers []address
	for _, broker := range reply.Brokers {
		addresses[broker.NodeID] = address(net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))))
		brokers = append(brokers, addresses[broker.NodeID])
	}
	found.source, found.controller = source, cmp.Or(addresses[reply.ControllerID], source)
	c.brokersMu.Lock()
	former := c.brokers
	c.brokers = brokers
	c.brokersMu.Unlock()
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
	found.leaders, found.epochs = make([]address, len(t.Partitions)), make([]int32, len(t.Partitions))
	for _, p := range t.Partitions {
		if p.PartitionIndex >= 0 && int(p.PartitionIndex) < len(found.leaders) {
			found.leaders[p.PartitionIndex], found.epochs[p.PartitionIndex] = addresses[p.LeaderID], p.LeaderEpoch
		}
	}
	return found, nil
}

// sizeLimit returns a topic's max.message.bytes, or 0 if the cluster does not tell: that takes a permission
// which a producer need not have.
func (c *cluster) sizeLimit(ctx context.Context, broker address, name string) int {
	const setting = "max.message.bytes"
	message, err := c.roundTrip(ctx, broker, &describeconfigs.Request{Resources: []describeconfigs.RequestResource{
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

func (c *cluster) createTopic(ctx context.Context, controller address, name string, settings config.CreateTopics, validateOnly bool) error {
	const brokersChoice = -1
	message, err := c.roundTrip(ctx, controller, &createtopics.Request{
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
