package kafkaclient

import (
	"cmp"
	"encoding/binary"
	"io"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

const fetchBytes = 1 << 20

// isolation says whether a read stops at the first open transaction.
type isolation int8

const (
	readUncommitted isolation = 0
	readCommitted   isolation = 1
)

// fetchRequest reads one partition. kafka-go's decoder of the reply allocates for each record, and drops a batch's last
// offset, without which a reader cannot get past a compacted or empty batch.
type fetchRequest struct {
	partition Partition
	from      int64
	wait      time.Duration
	isolation isolation
	maxBytes  int         // 0 for fetchBytes
	reply     *fetchReply // to fill
}

func (*fetchRequest) ApiKey() protocol.ApiKey { return protocol.Fetch } //nolint:revive,staticcheck // kafka-go's name

type fetchReply struct {
	buffer     []byte // the whole reply; used again for the next
	throttleMs int32
	code       int16
	answered   bool // false if the reply leaves the partition out, as a throttled one does
	offsets    Offsets
	aborted    []abortedTransaction
	batches    []byte // in buffer; the last may be cut short
}

type abortedTransaction struct{ producer, firstOffset int64 }

func (*fetchReply) ApiKey() protocol.ApiKey { return protocol.Fetch } //nolint:revive,staticcheck // kafka-go's name

// exchange writes the request, and reads the reply.
func (r *fetchRequest) exchange(conn *connection) (protocol.Message, error) {
	const none = -1
	err := protocol.WriteRequest(conn, conn.fetchVersion, ownCorrelation, clientID, &fetch.Request{
		ReplicaID: none, MaxWaitTime: int32(r.wait.Milliseconds()), MinBytes: 1, MaxBytes: fetchBytes, IsolationLevel: int8(r.isolation), SessionEpoch: none,
		Topics: []fetch.RequestTopic{{Topic: r.partition.Topic, Partitions: []fetch.RequestPartition{{
			Partition: r.partition.Index, CurrentLeaderEpoch: none, FetchOffset: r.from, LogStartOffset: none, PartitionMaxBytes: int32(cmp.Or(r.maxBytes, fetchBytes)),
		}}}},
	})
	if err != nil {
		return nil, err
	}
	var head [8]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(head[:])) - 4
	if size < 0 || size > 2*MaxBatchBytes || binary.BigEndian.Uint32(head[4:]) != ownCorrelation {
		return nil, protocol.Errorf("its answer to a fetch is not in Kafka's protocol")
	}
	reply := r.reply
	*reply = fetchReply{buffer: slices.Grow(reply.buffer[:0], size)[:size], aborted: reply.aborted[:0]}
	if _, err := io.ReadFull(conn, reply.buffer); err != nil {
		return nil, err
	}
	in := decoder{rest: reply.buffer}
	reply.decode(&in, conn.fetchVersion)
	if in.failed {
		return nil, protocol.Errorf("its answer to a fetch is cut short")
	}
	return reply, nil
}

// decode reads versions 4 to 11 of a reply about one partition.
func (r *fetchReply) decode(in *decoder, version int16) {
	r.throttleMs = in.int32()
	if version >= 7 {
		r.code = in.int16()
		in.int32() // the session
	}
	if topics := in.int32(); topics < 1 {
		return
	}
	in.take(int(in.int16())) // the topic's name
	if partitions := in.int32(); partitions < 1 {
		return
	}
	in.int32() // the partition's index
	r.answered, r.code = true, in.int16()
	r.offsets.End, r.offsets.Stable = in.int64(), in.int64()
	if version >= 5 {
		r.offsets.Start = in.int64()
	}
	for count := in.int32(); count > 0 && !in.failed; count-- {
		r.aborted = append(r.aborted, abortedTransaction{producer: in.int64(), firstOffset: in.int64()})
	}
	if version >= 11 {
		in.int32() // the preferred replica
	}
	r.batches = in.take(max(int(in.int32()), 0))
}
