package testserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const kafkaTimeout = time.Minute

// Kafka is a cluster to produce to and read back from, with a client other than the one that ecad uses.
type Kafka struct {
	brokers []string
	options []kgo.Opt
	admin   *kgo.Client
	stop    func()
	// replicas is a new topic's replication factor, or -1 for the brokers' default.
	replicas int16
	// zooKeeper is set for an old release, which takes some changes only through it.
	zooKeeper *zooKeeper
	// committed makes consumers read with isolation.level=read_committed.
	committed bool
}

// KafkaRecord is a record as a consumer sees it. A tombstone's Value is nil.
type KafkaRecord struct {
	Partition  int
	Offset     int64
	Key, Value []byte
	Headers    map[string]string
	// Compression is the code of its batch's codec, 0 for none.
	Compression int

	isMarker bool // it ends a transaction, and is no record of a producer's
}

// StartKafka returns the cluster whose plaintext brokers ECAD_TEST_KAFKA lists, with commas between them.
// Without that variable it starts one broker of Apache Kafka.
func StartKafka() (*Kafka, error) {
	if brokers := os.Getenv("ECAD_TEST_KAFKA"); brokers != "" {
		return connectKafka(strings.Split(brokers, ","), func() {})
	}
	started, err := StartApacheKafka(ApacheKafkaOptions{})
	if err != nil {
		return nil, err
	}
	if err := started.WakeCoordinators(); err != nil {
		started.Close()
		return nil, err
	}
	return started.Kafka, nil
}

// WakeCoordinators has a new broker make its topics for transactions and for groups. On a busy machine that takes longer
// than ecad waits for an answer.
func (k *Kafka) WakeCoordinators() error {
	fence, describe := kmsg.NewPtrInitProducerIDRequest(), kmsg.NewPtrDescribeGroupsRequest()
	fence.TransactionalID, fence.TransactionTimeoutMillis, describe.Groups = new("wake"), 1000, []string{"wake"}
	return eventually(func() error {
		fenced, err := fence.RequestWith(context.Background(), k.admin)
		if err != nil {
			return err
		}
		// An unknown group is no error of the request's, which is repeated while the coordinator loads.
		_, err = describe.RequestWith(context.Background(), k.admin)
		return errors.Join(err, kerr.ErrorForCode(fenced.ErrorCode))
	})
}

func connectKafka(brokers []string, stop func(), options ...kgo.Opt) (*Kafka, error) {
	options = append(options, kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(20*time.Millisecond), kgo.DisableClientMetrics())
	admin, err := kgo.NewClient(options...)
	if err != nil {
		stop()
		return nil, err
	}
	return &Kafka{brokers: brokers, options: options, admin: admin, stop: stop, replicas: -1}, nil
}

// Brokers lists the bootstrap addresses, as host:port.
func (k *Kafka) Brokers() []string { return k.brokers }

// Admin is a client that may do anything, for the requests that have no method here.
func (k *Kafka) Admin() *kgo.Client { return k.admin }

// Committed returns the same cluster, whose Read, Follow and ReadWithJava leave out aborted and open transactions.
func (k *Kafka) Committed() *Kafka {
	view := *k
	view.committed = true
	view.options = append(slices.Clip(k.options), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	return &view
}

// Close stops a cluster that was started here. Any other keeps the topics that were made.
func (k *Kafka) Close() {
	k.admin.Close()
	k.stop()
}

// TopicName returns a name that no topic has.
func TopicName() string { return "ecad-test-" + strings.ToLower(rand.Text()[:12]) }

// NewTopic creates a topic under a name that no other has.
func (k *Kafka) NewTopic(partitions int, settings ...string) (name string, err error) {
	name = TopicName()
	return name, k.CreateTopic(name, partitions, settings...)
}

// CreateTopic creates a topic, with settings such as "max.message.bytes=2000", and waits until it has leaders.
func (k *Kafka) CreateTopic(name string, partitions int, settings ...string) error {
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = name, int32(partitions), k.replicas
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	create := func() error {
		reply, err := request.RequestWith(context.Background(), k.admin)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.Topics[0].ErrorCode)
	}
	err := create()
	// With ZooKeeper, a deleted topic keeps its name for a moment after the deletion is acknowledged.
	if errors.Is(err, kerr.TopicAlreadyExists) {
		err = eventually(create)
	}
	if err != nil {
		return fmt.Errorf("creating topic %s: %w", name, err)
	}
	return k.awaitPartitions(name, partitions)
}

// DeleteTopic does not wait for the brokers to carry it out.
func (k *Kafka) DeleteTopic(name string) error {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.Topics = []string{name}, []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
	reply, err := request.RequestWith(context.Background(), k.admin)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(reply.Topics[0].ErrorCode)
}

func (k *Kafka) awaitPartitions(topic string, partitions int) error {
	return eventually(func() error {
		ends, err := k.Ends(topic)
		if err == nil && len(ends) < partitions {
			return fmt.Errorf("topic %s has %d partitions of %d", topic, len(ends), partitions)
		}
		return err
	})
}

// eventually repeats a check until it passes: brokers learn of a change some time after the controller accepts it.
func eventually(check func() error) error {
	for deadline := time.Now().Add(kafkaTimeout); ; time.Sleep(20 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// GrowTopic raises a topic's number of partitions, and waits until they have leaders.
func (k *Kafka) GrowTopic(name string, partitions int) error {
	grow := k.createPartitions
	if k.zooKeeper != nil && !k.zooKeeper.installation.atLeast("1.0") {
		grow = k.zooKeeper.createPartitions
	}
	if err := grow(name, partitions); err != nil {
		return err
	}
	return k.awaitPartitions(name, partitions)
}

func (k *Kafka) createPartitions(name string, partitions int) error {
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: int32(partitions)}}
	reply, err := request.RequestWith(context.Background(), k.admin)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(reply.Topics[0].ErrorCode)
}

// ConfigureTopic changes one of a topic's settings.
func (k *Kafka) ConfigureTopic(name, key, value string) error {
	if k.zooKeeper != nil && !k.zooKeeper.installation.atLeast("2.3") {
		return errors.Join(k.zooKeeper.configure("topics", name, key+"=["+value+"]"), k.AwaitMetadata())
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
	}}
	reply, err := request.RequestWith(context.Background(), k.admin)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(reply.Resources[0].ErrorCode); err != nil {
		return err
	}
	return k.AwaitMetadata()
}

// AwaitMetadata waits until the changes made so far, such as ACLs, quotas and settings, have reached a single broker.
// A broker applies them in order, so it has them once it leads a topic that was created after them.
func (k *Kafka) AwaitMetadata() error {
	_, err := k.NewTopic(1)
	return err
}

// ErrNoTopic is the error for a topic that does not exist.
var ErrNoTopic error = kerr.UnknownTopicOrPartition

// Leaders returns the broker that leads each partition, or -1 where none does.
func (k *Kafka) Leaders(topic string) ([]int, error) {
	describe := kmsg.NewPtrMetadataRequest()
	describe.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	described, err := describe.RequestWith(context.Background(), k.admin)
	if err == nil {
		err = kerr.ErrorForCode(described.Topics[0].ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("topic %s: %w", topic, err)
	}
	leaders := make([]int, len(described.Topics[0].Partitions))
	for _, partition := range described.Topics[0].Partitions {
		leaders[partition.Partition] = int(partition.Leader)
	}
	return leaders, nil
}

// Ends returns the offset that each partition's next record will get.
func (k *Kafka) Ends(topic string) (ends []int64, err error) {
	_ = eventually(func() error { // a partition's leader may be moving
		ends, err = k.ends(topic)
		if errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.LeaderNotAvailable) || errors.Is(err, kerr.OffsetNotAvailable) {
			return err
		}
		return nil
	})
	return ends, err
}

func (k *Kafka) ends(topic string) ([]int64, error) {
	leaders, err := k.Leaders(topic)
	if err != nil {
		return nil, err
	}
	ends := make([]int64, len(leaders))
	list := kmsg.NewPtrListOffsetsRequest()
	list.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for index := range ends {
		partition := kmsg.NewListOffsetsRequestTopicPartition()
		partition.Partition, partition.Timestamp = int32(index), -1
		list.Topics[0].Partitions = append(list.Topics[0].Partitions, partition)
	}
	listed, err := list.RequestWith(context.Background(), k.admin)
	if err != nil {
		return nil, err
	}
	for _, t := range listed.Topics {
		for _, partition := range t.Partitions {
			ends[partition.Partition] = partition.Offset
			err = errors.Join(err, kerr.ErrorForCode(partition.ErrorCode))
		}
	}
	return ends, err
}

// Count returns how many records a topic has taken, without reading them.
func (k *Kafka) Count(topic string) (count int, err error) {
	ends, err := k.Ends(topic)
	for _, end := range ends {
		count += int(end)
	}
	return count, err
}

// Read returns all that a topic holds now, partition after partition, each in order.
func (k *Kafka) Read(topic string) ([]KafkaRecord, error) {
	ends, err := k.Ends(topic)
	if err != nil {
		return nil, err
	}
	unfinished := 0
	for _, end := range ends {
		unfinished += int(min(end, 1))
	}
	if unfinished == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), kafkaTimeout)
	defer cancel()
	partitions := make([][]KafkaRecord, len(ends))
	err = k.follow(ctx, topic, func(record KafkaRecord) bool {
		if p := record.Partition; p < len(ends) && record.Offset < ends[p] {
			if !record.isMarker {
				partitions[p] = append(partitions[p], record)
			}
			if record.Offset == ends[p]-1 {
				unfinished--
			}
		}
		return unfinished > 0
	})
	var records []KafkaRecord
	for _, partition := range partitions {
		records = append(records, partition...)
	}
	return records, err
}

// Values is Read for the records' values alone.
func (k *Kafka) Values(topic string) (values [][]byte, err error) {
	records, err := k.Read(topic)
	for _, record := range records {
		values = append(values, record.Value)
	}
	return values, err
}

// Follow hands over a topic's records from its start, as they come, until each returns false or the context ends.
func (k *Kafka) Follow(ctx context.Context, topic string, each func(KafkaRecord) bool) error {
	return k.follow(ctx, topic, func(record KafkaRecord) bool { return record.isMarker || each(record) })
}

func (k *Kafka) follow(ctx context.Context, topic string, each func(KafkaRecord) bool) error {
	consumer, err := kgo.NewClient(append([]kgo.Opt{kgo.ConsumeTopics(topic), kgo.KeepControlRecords(), kgo.FetchMaxWait(250 * time.Millisecond)}, k.options...)...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for {
		fetches := consumer.PollFetches(ctx)
		for record := range fetches.RecordsAll() {
			headers := make(map[string]string, len(record.Headers))
			for _, header := range record.Headers {
				headers[header.Key] = string(header.Value)
			}
			if !each(KafkaRecord{
				Partition: int(record.Partition), Offset: record.Offset, Key: record.Key, Value: record.Value,
				Headers: headers, Compression: int(record.Attrs.CompressionType()), isMarker: record.Attrs.IsControl(),
			}) {
				return nil
			}
		}
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading topic %s: %w", topic, err)
		}
	}
}
