package testserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ApacheKafkaOptions adjust a cluster. The zero value is one plaintext broker that creates no topic unasked.
type ApacheKafkaOptions struct {
	Version string // default $ECAD_TEST_KAFKA_VERSION, else 4.4.0
	// Brokers is also the topics' replication factor. A majority of them is min.insync.replicas.
	Brokers int
	// Users, as passwords by name, turn on every KafkaListener and the authorizer. Plaintext and TLS clients may do
	// anything; these users, and those of tokens, only what Allow grants.
	Users map[string]string
	// Settings are lines of server.properties, which override the defaults.
	Settings []string
	// Routes is how many more plaintext listeners there are, each reached only through its own proxies. See Route.
	Routes int
	// Tuned runs the brokers as in production, for benchmarks. They take longer to start, and more memory.
	Tuned bool
}

// ApacheKafka is a cluster of real brokers, a JVM each, numbered from 0. They are also its controllers; before
// Kafka 4 there is a ZooKeeper instead.
type ApacheKafka struct {
	*Kafka
	// Certificate is the brokers', and the one that they ask of clients. It needs Users.
	Certificate *Certificate
	// Issuer gives the tokens that the brokers accept. It needs Users.
	Issuer *TokenIssuer

	options      ApacheKafkaOptions
	installation kafkaInstallation
	dir          string
	jvmFlags     []string
	nodes        []*kafkaNode
	zooKeeper    *zooKeeper
	routes       []Proxies
}

type kafkaNode struct {
	dir       string
	addresses map[KafkaListener]string
	process   process
}

func (n *kafkaNode) settingsFile() string { return filepath.Join(n.dir, "server.properties") }

func (n *kafkaNode) dataDir() string { return filepath.Join(n.dir, "data") }

// StartApacheKafka starts a cluster, whatever ECAD_TEST_KAFKA says. That takes seconds, so tests should share one.
func StartApacheKafka(options ApacheKafkaOptions) (*ApacheKafka, error) {
	options.Brokers = cmp.Or(options.Brokers, 1)
	k := &ApacheKafka{options: options}
	var err error
	if k.installation, err = findKafka(options.Version); err != nil {
		return nil, err
	}
	if k.dir, err = os.MkdirTemp("", "ecad-kafka"); err != nil {
		return nil, err
	}
	if err := k.launch(); err != nil {
		k.remove()
		return nil, err
	}
	if k.Kafka, err = connectKafka(k.Listener(Plaintext), k.remove); err != nil {
		return nil, err
	}
	k.replicas, k.Kafka.zooKeeper = int16(options.Brokers), k.zooKeeper
	if err := k.AwaitHealthy(); err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

func (k *ApacheKafka) launch() (err error) {
	for id := range k.options.Brokers {
		node := &kafkaNode{dir: filepath.Join(k.dir, fmt.Sprint(id)), addresses: map[KafkaListener]string{}}
		k.nodes = append(k.nodes, node)
		if err := os.Mkdir(node.dir, 0o700); err != nil {
			return err
		}
		for _, listener := range append(k.listeners(), controllerListener) {
			if node.addresses[listener], err = stableAddress(); err != nil {
				return err
			}
		}
	}
	if err := k.openRoutes(); err != nil {
		return err
	}
	if k.installation.old() {
		if k.zooKeeper, err = startZooKeeper(k.installation, k.dir); err != nil {
			return err
		}
		for name, password := range k.options.Users {
			if err := k.zooKeeper.addUser(name, password); err != nil {
				return err
			}
		}
	}
	security, err := k.secure()
	if err != nil {
		return err
	}
	for id, node := range k.nodes {
		settings := slices.Concat(k.settings(id), security, k.options.Settings)
		if err := os.WriteFile(node.settingsFile(), []byte(strings.Join(settings, "\n")), 0o600); err != nil {
			return err
		}
	}
	if k.zooKeeper == nil {
		if err := k.format(); err != nil {
			return err
		}
	}
	for id := range k.nodes {
		if err := k.Restart(id); err != nil {
			return err
		}
	}
	return nil
}

// format prepares the brokers' data directories. The tool takes a JVM, so the others get copies of the first one's.
func (k *ApacheKafka) format() error {
	first, clusterID := k.nodes[0], newKafkaID()
	arguments := append([]string{"format", "-t", clusterID, "-c", first.settingsFile()}, k.scramFlags()...)
	if err := k.installation.run("kafka.tools.StorageTool", arguments...); err != nil {
		return err
	}
	for id := 1; id < len(k.nodes); id++ {
		dir := k.nodes[id].dataDir()
		if err := os.CopyFS(dir, os.DirFS(first.dataDir())); err != nil {
			return err
		}
		identity := fmt.Appendf(nil, "version=1\ncluster.id=%s\nnode.id=%d\ndirectory.id=%s\n", clusterID, id, newKafkaID())
		if err := os.WriteFile(filepath.Join(dir, "meta.properties"), identity, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// newKafkaID returns 16 random bytes in base64.
func newKafkaID() string { return rand.Text()[:21] + "A" }

// These ports are above those that Linux gives to outgoing connections.
const firstStablePort, stablePorts = 61000, 4500

var (
	stablePortOffset = mathrand.Int64N(stablePorts)
	stablePortsUsed  atomic.Int64
)

// stableAddress returns an address that stays free while a JVM starts or is down. The kernel may give FreePort's to
// another socket.
func stableAddress() (address string, err error) {
	for range 100 {
		address = fmt.Sprint("127.0.0.1:", firstStablePort+(stablePortOffset+stablePortsUsed.Add(1))%stablePorts)
		var listener net.Listener
		if listener, err = net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", err
}

func (k *ApacheKafka) settings(id int) []string {
	node := k.nodes[id]
	var listeners, protocols []string
	for _, listener := range k.listeners() {
		listeners = append(listeners, fmt.Sprintf("%s://%s", listener, node.addresses[listener]))
		protocols = append(protocols, fmt.Sprintf("%s:%s", listener, listenerProtocols[listener]))
	}
	advertised := slices.Clone(listeners)
	for index, route := range k.routes {
		listener := routeListener(index)
		listeners = append(listeners, fmt.Sprintf("%s://%s", listener, node.addresses[listener]))
		advertised = append(advertised, fmt.Sprintf("%s://%s", listener, route[id].Address()))
		protocols = append(protocols, fmt.Sprintf("%s:PLAINTEXT", listener))
	}
	replicas, majority := len(k.nodes), len(k.nodes)/2+1
	settings := []string{
		"advertised.listeners=" + strings.Join(advertised, ","),
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT," + strings.Join(protocols, ","),
		"log.dirs=" + node.dataDir(),
		"auto.create.topics.enable=false",
		fmt.Sprint("default.replication.factor=", replicas),
		fmt.Sprint("min.insync.replicas=", majority),
		fmt.Sprint("offsets.topic.replication.factor=", replicas),
		fmt.Sprint("transaction.state.log.replication.factor=", replicas),
		fmt.Sprint("transaction.state.log.min.isr=", majority),
		// The rest make it small, and quick to start.
		"offsets.topic.num.partitions=1",
		"group.initial.rebalance.delay.ms=0",
		"broker.heartbeat.interval.ms=500",
		"log.cleaner.dedupe.buffer.size=4194304",
		"log.index.size.max.bytes=1048576",
	}
	if !k.options.Tuned {
		settings = append(settings, "num.network.threads=1", "num.io.threads=4")
	}
	if replicas > 1 { // a lost broker is soon noticed, and soon leads its partitions again when it is back
		settings = append(settings, "broker.session.timeout.ms=4000", "replica.lag.time.max.ms=5000", "leader.imbalance.check.interval.seconds=2")
	}
	if k.zooKeeper != nil {
		return append(settings, fmt.Sprint("broker.id=", id), "listeners="+strings.Join(listeners, ","),
			"zookeeper.connect="+k.zooKeeper.address, "zookeeper.connection.timeout.ms=60000")
	}
	var voters []string
	for id, node := range k.nodes {
		voters = append(voters, fmt.Sprintf("%d@%s", id, node.addresses[controllerListener]))
	}
	return append(settings, fmt.Sprint("node.id=", id), "process.roles=broker,controller",
		"listeners="+strings.Join(listeners, ",")+",CONTROLLER://"+node.addresses[controllerListener],
		"controller.listener.names=CONTROLLER", "controller.quorum.voters="+strings.Join(voters, ","))
}

// AtLeast reports whether the brokers are of a release, such as "2.1", or a later one.
func (k *ApacheKafka) AtLeast(version string) bool { return k.installation.atLeast(version) }

// Kill ends a broker as kill -9 does.
func (k *ApacheKafka) Kill(broker int) error { return k.nodes[broker].process.end(syscall.SIGKILL) }

// Stop shuts a broker down in good order.
func (k *ApacheKafka) Stop(broker int) error { return k.nodes[broker].process.end(syscall.SIGTERM) }

// Freeze suspends a broker until Thaw. Its connections stay open, and nothing answers on them.
func (k *ApacheKafka) Freeze(broker int) error {
	return k.nodes[broker].process.signal(syscall.SIGSTOP)
}

// Thaw lets a frozen broker go on.
func (k *ApacheKafka) Thaw(broker int) error { return k.nodes[broker].process.signal(syscall.SIGCONT) }

// Restart starts a killed or stopped broker on its old ports and files. AwaitHealthy waits for it.
func (k *ApacheKafka) Restart(broker int) error {
	node := k.nodes[broker]
	arguments := slices.Concat(k.jvmFlags, []string{"kafka.Kafka", node.settingsFile()})
	server := k.installation.java(arguments...)
	if k.options.Tuned {
		server = k.installation.tunedJava(append([]string{"-Xms1G", "-Xmx1G"}, arguments...)...)
	}
	return node.process.start(server, k.dir, filepath.Join(node.dir, "log"))
}

// AwaitHealthy waits until every broker answers, knows the others, and sees every replica in sync.
func (k *ApacheKafka) AwaitHealthy() error {
	deadline := time.Now().Add(3 * time.Minute)
	for id, node := range k.nodes {
		for err := k.checkHealth(id); err != nil; err = k.checkHealth(id) {
			if !node.process.running() || time.Now().After(deadline) {
				return fmt.Errorf("broker %d is not healthy: %w\n%s", id, err, node.process.logTail())
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
	return nil
}

func (k *ApacheKafka) checkHealth(broker int) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	cluster, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, k.admin.SeedBrokers()[broker])
	if err != nil {
		return err
	}
	if len(cluster.Brokers) < len(k.nodes) {
		return errors.New("it does not know every broker")
	}
	for _, topic := range cluster.Topics {
		for _, partition := range topic.Partitions {
			if partition.Leader < 0 || len(partition.ISR) < len(partition.Replicas) {
				return fmt.Errorf("partition %d of %s has only the replicas %v in sync", partition.Partition, *topic.Topic, partition.ISR)
			}
		}
	}
	return nil
}

func (k *ApacheKafka) remove() {
	for id := range k.nodes {
		_ = k.Kill(id)
	}
	if k.zooKeeper != nil {
		_ = k.zooKeeper.process.end(syscall.SIGKILL)
	}
	for _, route := range k.routes {
		route.Each((*Proxy).Close)
	}
	if k.Issuer != nil {
		k.Issuer.Close()
	}
	_ = os.RemoveAll(k.dir)
}
