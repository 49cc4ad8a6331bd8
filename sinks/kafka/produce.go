package kafka

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/initproducerid"

	"ecad/sinks"
)

// largestBatch is just under a broker's default limit for a request, past which it hangs up without a word.
const largestBatch = 100<<20 - 4<<10

// identity is a producer id that the cluster gave us.
type identity struct {
	id    int64
	epoch int16
}

// producer hands out identities. Partitions share one until they need another.
type producer struct {
	cluster *cluster
	turn    turn
	newest  *identity
}

// after returns an identity that a partition, whose last was used, has never had.
func (p *producer) after(ctx context.Context, used *identity) (*identity, error) {
	if err := p.turn.take(ctx); err != nil {
		return nil, err
	}
	defer p.turn.give()
	if p.newest != used {
		return p.newest, nil
	}
	reply, err := ask[*initproducerid.Response](ctx, p.cluster, &initproducerid.Request{
		TransactionTimeoutMs: math.MaxInt32, ProducerID: -1, ProducerEpoch: -1,
	})
	if err == nil && reply.ErrorCode != 0 {
		err = kafkago.Error(reply.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("getting a producer id: %w", err)
	}
	p.newest = &identity{id: reply.ProducerID, epoch: reply.ProducerEpoch}
	return p.newest, nil
}

// partition numbers the records for one partition. Only the Send for its lane touches it.
//
// The broker drops a batch whose numbers it has seen, and says that all is well. So numbers that have been
// sent stay bound to their records: if those are not the next to go, the partition takes a new identity.
type partition struct {
	identity *identity
	spent    bool // the identity may not be used again
	sequence int32

	unanswered  int // records sent under sequence, and not acknowledged
	fingerprint uint64

	distrusted *layout // the one under which its last request failed
}

var fingerprintSeed = maphash.MakeSeed()

func fingerprint(actions []sinks.Action) uint64 {
	var hash maphash.Hash
	hash.SetSeed(fingerprintSeed)
	for i := range actions {
		var sequence [8]byte
		binary.BigEndian.PutUint64(sequence[:], actions[i].Sequence)
		_, _ = hash.Write(sequence[:])
		_, _ = hash.Write(actions[i].Body)
	}
	return hash.Sum64()
}

// repeats reports whether the actions begin with the unanswered batch.
func (p *partition) repeats(actions []sinks.Action) bool {
	return p.unanswered > 0 && p.unanswered <= len(actions) && fingerprint(actions[:p.unanswered]) == p.fingerprint
}

// produce makes one request, of the first actions but no more than most. It returns how many it tried to send.
func (s *sink) produce(ctx context.Context, t *topic, known *layout, index int, actions []sinks.Action, most int) (int, error) {
	leader := known.leaders[index]
	if leader == "" {
		return 0, fmt.Errorf("partition %d: %w", index, kafkago.LeaderNotAvailable)
	}
	p := t.partition(index)
	limit, room := known.limits()
	actions = actions[:min(len(actions), most)]
	repeat := p.repeats(actions)
	if repeat {
		actions, room = actions[:p.unanswered], math.MaxInt
	}
	batch := newRecordBatch()
	defer batch.release()
	count := batch.fill(actions, s.raw, room)
	if err := batch.compress(s.codec); err != nil {
		return count, err
	}
	if size := batch.size(); size > limit {
		return count, s.refuseOversize(ctx, t, known, size)
	}

	if p.identity == nil || p.spent || p.unanswered > 0 && !repeat {
		fresh, err := s.producer.after(ctx, p.identity)
		if err != nil {
			return count, err
		}
		*p = partition{identity: fresh}
	}
	reply, err := s.client.RawProduce(ctx, &kafkago.RawProduceRequest{
		Addr: leader, Topic: t.name, Partition: index, RequiredAcks: kafkago.RequireAll,
		RawRecords: protocol.RawRecordSet{Reader: bytes.NewReader(batch.seal(*p.identity, p.sequence, time.Now()))},
	})
	if err != nil {
		err = cmp.Or(errors.Unwrap(err), err) // without the library's prefix
	} else if !errors.Is(reply.Error, kafkago.DuplicateSequenceNumber) {
		err = reply.Error
	}
	if err != nil {
		p.unanswered, p.fingerprint, p.spent = count, fingerprint(actions[:count]), blamesIdentity(err)
		if blamesSize(err) {
			t.learnLimit(known, batch.size())
		}
		return count, err
	}
	p.sequence, p.unanswered = (p.sequence+int32(count))&math.MaxInt32, 0
	return count, nil
}

// refuseOversize does not make a dead letter on old news: the limit may have been raised for this very record.
func (s *sink) refuseOversize(ctx context.Context, t *topic, known *layout, size int) error {
	limit, _ := known.limits()
	if time.Since(known.readAt) > min(s.layoutLife, time.Second) {
		fresh, err := s.renew(ctx, t, known)
		if err != nil {
			return err
		}
		if now, _ := fresh.limits(); now != limit {
			return errLimitChanged
		}
	}
	return &oversizeError{size: size, limit: limit}
}
