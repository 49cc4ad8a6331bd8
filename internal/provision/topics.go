package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ecad/internal/config"
	"ecad/internal/failover"
	"ecad/internal/journal"
	"ecad/internal/kafkaclient"
	"ecad/internal/kafkacursor"
	"ecad/internal/remedy"
	"ecad/internal/roster"
	"ecad/replication"
)

// topicTimeout bounds the making or deleting of one topic.
const topicTimeout = 20 * time.Second

const kafkaRemedy = "see that Kafka is up and that the settings for it are right"

// ownTopic is a Kafka topic that setup makes and teardown removes.
type ownTopic struct {
	name  string
	owner string // the config's key that asks for it
	kafka config.KafkaConnection
	// ofSink means that a fault only holds a sink, unless the topic is another database's.
	ofSink bool
	// hasGroup means that a consumer group has the same name.
	hasGroup bool
	// awaitsRaise, if set, reports that the topic is for more shards than the cluster has. The raise makes it, if that ever comes.
	awaitsRaise func(context.Context, *kafkaclient.Client) bool
	create      func(context.Context, *kafkaclient.Client) error
	// checkOwner, if set, returns failover.ErrOtherDatabase for a topic that another database's ecad of this name uses.
	checkOwner func(context.Context, *kafkaclient.Client, replication.Source) error
	// check, if set, returns what is wrong with a topic that exists.
	check func(context.Context, *kafkaclient.Client, replication.Source) []error
}

func ownTopics(settings *config.Config) []ownTopic {
	return slices.Concat(cursorTopics(settings), clusterTopics(settings))
}

// OwnTopicNames lists the topics in which ecad keeps its own records under a config.
func OwnTopicNames(settings *config.Config) (names []string) {
	for _, topic := range ownTopics(settings) {
		names = append(names, topic.name)
	}
	return names
}

// cursorTopics has one for each sink, since each has its own brokers and user. Sinks on one Kafka share the topic.
func cursorTopics(settings *config.Config) (topics []ownTopic) {
	for _, sink := range settings.ExactlyOnceSinks() {
		topics = append(topics, ownTopic{
			name: kafkacursor.Topic(settings.Source.Name.Value), owner: "sink " + sink.Name, kafka: sink.Value.KafkaConnection, ofSink: true,
			create: kafkacursor.For(settings, sink.Name, nil).CreateTopic,
			checkOwner: func(ctx context.Context, client *kafkaclient.Client, source replication.Source) error {
				return kafkacursor.For(settings, sink.Name, source).CheckTopicOwner(ctx, client)
			},
			check: func(ctx context.Context, client *kafkaclient.Client, source replication.Source) []error {
				return kafkacursor.For(settings, sink.Name, source).Check(ctx, client)
			},
		})
	}
	return topics
}

func clusterTopics(settings *config.Config) []ownTopic {
	if settings.Cluster == nil {
		return nil
	}
	name := settings.Source.Name.Value
	checkOwner := func(ctx context.Context, client *kafkaclient.Client, source replication.Source) error {
		head, err := journal.NewTopic(client, name).Head(ctx)
		if err != nil {
			return err
		}
		return head.CheckHistory(ctx, source, settings.Source.URL.Value.Database())
	}
	// The state's comes last, since teardown needs it to tell whose they are.
	return append(shardTopics(settings, checkOwner), []ownTopic{{
		name: roster.Topic(name), owner: "cluster", kafka: settings.Cluster.Kafka, checkOwner: checkOwner,
		create: func(ctx context.Context, client *kafkaclient.Client) error {
			_, err := roster.Create(ctx, client, name)
			return err
		},
		check: func(ctx context.Context, client *kafkaclient.Client, _ replication.Source) []error {
			return faultsOf(client.CheckAccess(ctx, kafkaclient.Partition{Topic: roster.Topic(name)}))
		},
	}, {
		name: journal.TopicName(name), owner: "cluster", kafka: settings.Cluster.Kafka, checkOwner: checkOwner,
		create: func(ctx context.Context, client *kafkaclient.Client) error {
			return journal.NewTopic(client, name).Create(ctx)
		},
		// Its settings and records are looked at together with data_dir.
		check: func(ctx context.Context, client *kafkaclient.Client, _ replication.Source) []error {
			topic := journal.NewTopic(client, name)
			head, _ := topic.Peek(ctx)
			return faultsOf(cmp.Or(topic.CheckWriting(ctx), CheckShards(head.Layout, settings.Shards())))
		},
	}}...)
}

func faultsOf(err error) []error {
	if err == nil {
		return nil
	}
	return []error{err}
}

// OpenClusterKafka makes a client of a config's cluster.kafka, without connecting. Its error is config.Errors.
func OpenClusterKafka(settings *config.Config, options kafkaclient.Options) (*kafkaclient.Client, error) {
	client, err := kafkaclient.New(settings.Cluster.Kafka, options)
	if err != nil {
		return nil, config.Errors{{At: settings.Cluster.At, Message: "cluster.kafka: " + err.Error()}}
	}
	return client, nil
}

// use tells a function whether the topic exists.
func (t ownTopic) use(ctx context.Context, timeout time.Duration, do func(_ context.Context, _ *kafkaclient.Client, exists bool) error) error {
	client, err := kafkaclient.New(t.kafka, kafkaclient.Options{})
	if err != nil {
		return fmt.Errorf("%s: %w", t.owner, err)
	}
	defer client.Close()
	looking, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	_, err = client.Offsets(looking, kafkaclient.Partition{Topic: t.name})
	if isMissing := errors.Is(err, kafkaclient.ErrNoTopic); err == nil || isMissing {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		err = do(ctx, client, !isMissing)
	}
	if err != nil {
		return remedy.Add(fmt.Errorf("%s: %w", t.owner, err), kafkaRemedy)
	}
	return nil
}

// SetupTopics makes those that are missing, and returns what it did, or with dryRun would do, as SQL comments.
func SetupTopics(ctx context.Context, settings *config.Config, dryRun bool) (done []string, err error) {
	for _, topic := range ownTopics(settings) {
		err := topic.use(ctx, topicTimeout, func(ctx context.Context, client *kafkaclient.Client, exists bool) (err error) {
			exists = exists || topic.awaitsRaise != nil && topic.awaitsRaise(ctx, client)
			if !exists && !dryRun {
				err = topic.create(ctx, client)
			}
			if !exists && err == nil {
				done = append(done, "-- in Kafka: create the topic "+topic.name)
			}
			return err
		})
		if err != nil {
			return done, err
		}
	}
	return slices.Compact(done), nil
}

func teardownTopics(ctx context.Context, settings *config.Config, source replication.Source, dryRun bool) (done []string, err error) {
	for _, topic := range append(storedShardTopics(ctx, settings), ownTopics(settings)...) {
		err := topic.use(ctx, topicTimeout, func(ctx context.Context, client *kafkaclient.Client, exists bool) (err error) {
			if !exists {
				return nil
			}
			if topic.checkOwner != nil {
				err = topic.checkOwner(ctx, client, source)
			}
			if errors.Is(err, failover.ErrOtherDatabase) {
				done = append(done, fmt.Sprintf("-- in Kafka: the topic %s stays, since %v", topic.name, err))
				return nil
			} else if err != nil && !remedy.IsSourceProblem(err) && !errors.Is(err, failover.ErrSuperseded) {
				return err // a topic that cannot be used, on the other hand, is a reason to remove it
			}
			done = append(done, "-- in Kafka: delete the topic "+topic.name)
			if dryRun {
				return nil
			}
			if topic.hasGroup {
				_, _ = client.DeleteGroup(ctx, topic.name) // it has no offsets, so Kafka soon drops it anyway
			}
			_, err = client.DeleteTopic(ctx, topic.name)
			return err
		})
		if err != nil {
			return done, err
		}
	}
	return slices.Compact(done), nil
}

// checkTopics passes over the rest of a kind at the first that cannot be looked at, since they would most likely say the same.
func checkTopics(ctx context.Context, settings *config.Config, source replication.Source, report *Report) {
	for _, topics := range [][]ownTopic{cursorTopics(settings), clusterTopics(settings)} {
		for _, topic := range topics {
			if err := topic.addFaults(ctx, source, report); err != nil {
				topic.addFault(err, report)
				break
			}
		}
	}
}

func (t ownTopic) addFaults(ctx context.Context, source replication.Source, report *Report) error {
	return t.use(ctx, ProbeTimeout, func(ctx context.Context, client *kafkaclient.Client, exists bool) error {
		if t.awaitsRaise != nil && t.awaitsRaise(ctx, client) {
			if t.hasGroup { // once is enough
				report.AddProblem(&replication.Problem{
					Severity: replication.Warning, Cause: "cluster.shards differs from the cluster's, so a member with this config does not join those that run",
					Remedy: "to raise it, stop all members, and then start them with this config",
				})
			}
		} else if !exists {
			report.AddProblem(&replication.Problem{
				Severity: replication.NeedsSetup, Cause: fmt.Sprintf("%s: the topic %s does not exist", t.owner, t.name), Remedy: "ecad setup",
			})
		} else if t.check != nil {
			for _, fault := range t.check(ctx, client, source) {
				t.addFault(remedy.Add(fault, kafkaRemedy), report)
			}
		}
		return nil
	})
}

func (t ownTopic) addFault(fault error, report *Report) {
	problem := *AsProblem(fault)
	problem.Cause = t.owner + ": " + strings.TrimPrefix(problem.Cause, t.owner+": ")
	if t.ofSink && !errors.Is(fault, failover.ErrOtherDatabase) {
		report.addHeldSink(&problem)
	} else {
		report.AddProblem(&problem)
	}
}
