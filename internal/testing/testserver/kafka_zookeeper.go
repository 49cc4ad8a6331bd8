package testserver

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// zooKeeper holds the metadata of a cluster before Kafka 4. Its jar comes with Kafka's.
type zooKeeper struct {
	installation kafkaInstallation
	address      string
	process      process
}

func startZooKeeper(installation kafkaInstallation, dir string) (*zooKeeper, error) {
	address, err := stableAddress()
	if err != nil {
		return nil, err
	}
	z := &zooKeeper{installation: installation, address: address}
	host, port, _ := strings.Cut(address, ":")
	settingsFile := filepath.Join(dir, "zookeeper.properties")
	settings := fmt.Appendf(nil, "dataDir=%s\nclientPortAddress=%s\nclientPort=%s\nadmin.enableServer=false\nforceSync=no\n",
		filepath.Join(dir, "zookeeper"), host, port)
	if err := os.WriteFile(settingsFile, settings, 0o600); err != nil {
		return nil, err
	}
	server := installation.java("org.apache.zookeeper.server.ZooKeeperServerMain", settingsFile)
	if err := z.process.start(server, dir, filepath.Join(dir, "zookeeper.log")); err != nil {
		return nil, err
	}
	if err := eventually(z.reach); err != nil {
		_ = z.process.end(syscall.SIGKILL)
		return nil, fmt.Errorf("ZooKeeper did not start: %w\n%s", err, z.process.logTail())
	}
	return z, nil
}

func (z *zooKeeper) reach() error {
	conn, err := net.Dial("tcp", z.address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// configure changes the settings of one of the "topics" or "users".
func (z *zooKeeper) configure(kind, name, settings string) error {
	return z.installation.run("kafka.admin.ConfigCommand", "--zookeeper", z.address, "--alter",
		"--entity-type", kind, "--entity-name", name, "--add-config", settings)
}

func (z *zooKeeper) addUser(name, password string) error {
	return z.configure("users", name, fmt.Sprintf("SCRAM-SHA-256=[password=%s],SCRAM-SHA-512=[password=%[1]s]", password))
}

func (z *zooKeeper) createPartitions(topic string, partitions int) error {
	return z.installation.run("kafka.admin.TopicCommand", "--zookeeper", z.address, "--alter", "--topic", topic, "--partitions", fmt.Sprint(partitions))
}
