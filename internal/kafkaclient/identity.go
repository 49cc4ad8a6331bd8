package kafkaclient

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"io"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
)

// Identity tells a topic from an earlier one of the same name.
type Identity struct {
	// ID is written as Kafka's tools show it. It is empty before Kafka 2.8.
	ID         string
	Partitions int
}

// Identify asks any broker, and does not retry if none answers.
func (c *Client) Identify(ctx context.Context, name string) (Identity, error) {
	op := operation{topic: name, needs: readACLs}
	reply, _, err := askAny[*identityReply](ctx, c, c.candidates(), &identityRequest{name})
	if err != nil {
		return Identity{}, op.explain(err)
	}
	code := kafkago.Error(reply.code)
	switch {
	case reply.isTooOld:
		found, err := c.describeAnew(ctx, name)
		return Identity{Partitions: len(found.Leaders)}, op.explain(err)
	case code == kafkago.UnknownTopicOrPartition: // one broker's word is not enough for ErrNoTopic
		_, err := c.describeAnew(ctx, name)
		return Identity{}, op.explain(cmp.Or(err, error(kafkago.LeaderNotAvailable)))
	}
	return reply.Identity, op.explain(codeError(reply.code, ""))
}

// identityVersion is the first version of Metadata that has a topic's id. kafka-go knows only earlier ones.
const identityVersion = 10

type identityRequest struct{ topic string }

func (*identityRequest) ApiKey() protocol.ApiKey { return protocol.Metadata } //nolint:revive,staticcheck // kafka-go's name

type identityReply struct {
	Identity
	code     int16
	isTooOld bool
}

func (*identityReply) ApiKey() protocol.ApiKey { return protocol.Metadata } //nolint:revive,staticcheck // kafka-go's name

const topicIDBytes = 16

// exchange writes the request, and reads the reply.
func (r *identityRequest) exchange(conn *connection) (protocol.Message, error) {
	if !conn.hasTopicIDs {
		return &identityReply{isTooOld: true}, nil
	}
	const noTags, oneTopic, no = 0, 2, 0 // a compact length is one more than the length
	order := binary.BigEndian
	request := order.AppendUint16(order.AppendUint16(make([]byte, 4), uint16(protocol.Metadata)), identityVersion)
	request = order.AppendUint16(order.AppendUint32(request, ownCorrelation), uint16(len(clientID)))
	request = append(append(request, clientID...), noTags, oneTopic)
	request = append(request, make([]byte, topicIDBytes)...)
	request = append(binary.AppendUvarint(request, uint64(len(r.topic)+1)), r.topic...)
	request = append(request, noTags, no, no, no, noTags) // neither create it, nor list the operations on it or on the cluster
	order.PutUint32(request, uint32(len(request)-4))
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	var head [8]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return nil, err
	}
	size := int(order.Uint32(head[:])) - 4
	if size < 0 || size > MaxBatchBytes || order.Uint32(head[4:]) != ownCorrelation {
		return nil, protocol.Errorf("its description of a topic is not in Kafka's protocol")
	}
	in := decoder{rest: make([]byte, size)}
	if _, err := io.ReadFull(conn, in.rest); err != nil {
		return nil, err
	}
	reply := new(identityReply)
	if reply.decode(&in); in.failed {
		return nil, protocol.Errorf("its description of a topic is cut short")
	}
	return reply, nil
}

func (r *identityReply) decode(in *decoder) {
	in.skipTags()
	in.int32() // the throttle
	for brokers := in.compactLength(); brokers > 0 && !in.failed; brokers-- {
		in.int32()                  // its id
		in.take(in.compactLength()) // host
		in.int32()                  // port
		in.take(in.compactLength()) // rack
		in.skipTags()
	}
	in.take(in.compactLength()) // the cluster's id
	in.int32()                  // the controller
	in.compactLength()          // of the topics
	r.code = in.int16()
	in.take(in.compactLength()) // its name
	if id := in.take(topicIDBytes); id != nil && [topicIDBytes]byte(id) != [topicIDBytes]byte{} {
		r.ID = base64.RawURLEncoding.EncodeToString(id)
	}
	in.take(1) // whether it is internal
	if r.Partitions = in.compactLength(); r.Partitions == 0 && r.code == 0 {
		r.code = int16(kafkago.LeaderNotAvailable)
	}
}
