package simulator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"sync"
	"syscall"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/journal"
	"ecad/internal/kafkaclient"
	"ecad/internal/kafkacursor"
	"ecad/internal/logtopic"
	"ecad/internal/roster"
)

const (
	sourceName       = "simulated"
	actionsTopic     = "actions"
	actionPartitions = 3
)

// partitions and coordinated, which are transactional ids and groups, list all that an episode may use.
var partitions, coordinated = func() (partitions []kafkaclient.Partition, coordinated []string) {
	add := func(topic string, count int) {
		for index := range int32(count) {
			partitions = append(partitions, kafkaclient.Partition{Topic: topic, Index: index})
		}
	}
	for _, topic := range []string{journal.TopicName(sourceName), roster.Topic(sourceName), kafkacursor.Topic(sourceName), logtopic.Name(sourceName)} {
		add(topic, 1)
	}
	add(actionsTopic, actionPartitions)
	coordinated = []string{journal.TopicName(sourceName) + ".0"}
	for count := 1; count <= maxShards; count++ {
		name := journal.ShardsTopicName(sourceName, count)
		add(name, count)
		coordinated = append(coordinated, name, fmt.Sprintf("ecad.%s.sink.ordered.%d", sourceName, count-1))
		for index := range count {
			coordinated = append(coordinated, fmt.Sprintf("%s.%d", name, index))
		}
	}
	return partitions, coordinated
}()

// kafka is three brokers of kfake. They are reached through pipes, and their addresses are only names.
type kafka struct {
	*kfake.Cluster
	brokers    []*broker
	maxLatency time.Duration
	// logAway loses the writes to the shards' log, and no others.
	logAway outage
	// client is one that no fault touches.
	client      *kgo.Client
	compactedAt []time.Time
	carriers    sync.WaitGroup
}

func newKafka(w *world) *kafka {
	k := &kafka{maxLatency: pick(w, time.Millisecond, 5*time.Millisecond, 20*time.Millisecond)}
	var err error
	k.Cluster, err = kfake.NewCluster(kfake.Ports(1, 2, 3), kfake.SeedTopics(actionPartitions, actionsTopic),
		kfake.BrokerConfigs(map[string]string{"log.cleaner.backoff.ms": "2000000000"}), // see compact
		kfake.ListenFn(func(network, address string) (net.Listener, error) {
			b := &broker{accepted: make(chan net.Conn)}
			b.listening, b.stop = context.WithCancel(context.Background())
			b.address, err = net.ResolveTCPAddr(network, address)
			k.brokers = append(k.brokers, b)
			return b, err
		}))
	w.must(err)
	k.limitFetches(pick[int32](w, 16<<10, 128<<10, 1<<20))
	k.client, err = kgo.NewClient(kgo.SeedBrokers(k.ListenAddrs()...), kgo.Dialer(k.dialPastFaults), kgo.DisableClientMetrics())
	w.must(err)
	w.Cleanup(func() {
		k.client.Close()
		k.carriers.Wait()
		k.Close()
	})
	w.must(k.CreateTopic(journal.TopicName(sourceName), 1, map[string]string{"cleanup.policy": "compact"}))
	w.must(k.dropDeletionsAfter(keepDeletions))
	return k
}

// limitFetches has a small limit cut transactions and rebuilds in parts. It lifts the limit of the whole reply, since
// kfake leaves the list of aborted transactions out of one that reaches it.
func (k *kafka) limitFetches(bytes int32) {
	k.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fetch := request.(*kmsg.FetchRequest)
		fetch.MaxBytes, fetch.Topics[0].Partitions[0].PartitionMaxBytes = math.MaxInt32, bytes
		return nil, nil, false
	})
}

// broker is a net.Listener.
type broker struct {
	link
	address   net.Addr
	accepted  chan net.Conn
	listening context.Context
	stop      context.CancelFunc
}

func (b *broker) Addr() net.Addr { return b.address }

func (b *broker) Close() error {
	b.stop()
	return nil
}

func (b *broker) Accept() (net.Conn, error) {
	select {
	case pipe := <-b.accepted:
		return pipe, nil
	case <-b.listening.Done():
		return nil, net.ErrClosed
	}
}

func (k *kafka) dial(address string) (*broker, net.Conn, error) {
	for _, b := range k.brokers {
		if b.address.String() == address {
			near, far := net.Pipe()
			select {
			case b.accepted <- far:
				return b, near, nil
			case <-b.listening.Done():
			}
		}
	}
	return nil, nil, syscall.ECONNREFUSED
}

func (k *kafka) dialPastFaults(_ context.Context, _, address string) (net.Conn, error) {
	_, pipe, err := k.dial(address)
	return pipe, err
}

// replace gives a broker's partitions, transactional ids and groups to the others.
func (k *kafka) replace(lost int32) {
	for _, p := range partitions {
		if k.LeaderFor(p.Topic, p.Index) == lost {
			_ = k.MoveTopicPartition(p.Topic, p.Index, (lost+1)%int32(len(k.brokers))) // both exist
		}
	}
	for slices.ContainsFunc(coordinated, func(id string) bool { return k.CoordinatorFor(id) == lost }) {
		k.RehashCoordinators()
	}
}

// keepDeletions is so short that a stale disk can lack some.
const keepDeletions = time.Minute

// compact makes up for two ways in which kfake's compaction differs from Kafka's. It would let the records of an open
// transaction displace committed ones. And it would count a deletion's age from its write, not from its first compaction.
func (k *kafka) compact() error {
	isOpen := func(p kafkaclient.Partition) bool {
		info := k.PartitionInfo(p.Topic, p.Index)
		return info != nil && info.LastStableOffset != info.HighWatermark
	}
	for synctest.Wait(); slices.ContainsFunc(partitions, isOpen); synctest.Wait() {
		time.Sleep(10 * time.Millisecond)
	}
	age := 24 * time.Hour
	for _, earlier := range k.compactedAt {
		if time.Since(earlier) >= keepDeletions {
			age = time.Since(earlier)
		}
	}
	k.compactedAt = append(k.compactedAt, time.Now())
	err := k.dropDeletionsAfter(age)
	k.Compact()
	return errors.Join(err, k.dropDeletionsAfter(keepDeletions))
}

func (k *kafka) dropDeletionsAfter(age time.Duration) error {
	request := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: journal.TopicName(sourceName),
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "delete.retention.ms", Value: new(fmt.Sprint(age.Milliseconds()))}},
	}}}
	reply, err := request.RequestWith(context.Background(), k.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(reply.Resources[0].ErrorCode)
}
