package testserver

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const newestKafka = "4.4.0"

// kafkaInstallation is a release's jars, as scripts/install-tools leaves them, and a JVM that runs them.
type kafkaInstallation struct{ version, dir, jvm string }

func findKafka(version string) (kafkaInstallation, error) {
	version = cmp.Or(version, os.Getenv("ECAD_TEST_KAFKA_VERSION"), newestKafka)
	tool := "kafka-" + version
	dir := filepath.Join(ToolsDir(), tool)
	if _, err := os.Stat(dir); err != nil {
		return kafkaInstallation{}, fmt.Errorf("there is no Apache Kafka %s: run scripts/install-tools %s", version, tool)
	}
	jvm, err := FindProgram("java", tool, filepath.Join(ToolsDir(), "java", "bin"))
	return kafkaInstallation{version: version, dir: dir, jvm: jvm}, err
}

// java prepares a JVM that favours a quick start and little memory over speed in the long run.
func (i kafkaInstallation) java(arguments ...string) *exec.Cmd {
	command := exec.Command(i.jvm, append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms128m", "-Xmx512m",
		"-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", filepath.Join(i.dir, "libs", "*"),
	}, arguments...)...)
	command.Env = append(os.Environ(), "LC_ALL=C.UTF-8") // for passwords among the arguments
	return command
}

//go:embed kafka_reader.java
var javaReader []byte

// JavaRecord is a record as Kafka's own client reads it.
type JavaRecord struct {
	Partition  int
	Offset     int64
	Key, Value []byte
	// JavaPartition is where Kafka's own producer puts the same key, in a topic with as many partitions.
	// It is -1 for a record without a key.
	JavaPartition int
}

// ReadWithJava returns all that a topic holds now, each partition's records in order. It starts a JVM.
func (k *Kafka) ReadWithJava(topic string) ([]JavaRecord, error) {
	installation, err := findKafka("")
	if err != nil {
		return nil, err
	}
	ends, err := k.Ends(topic)
	if err != nil {
		return nil, err
	}
	twin, err := k.NewTopic(len(ends))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "ecad-java")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	source := filepath.Join(dir, "Reader.java")
	if err := os.WriteFile(source, javaReader, 0o600); err != nil {
		return nil, err
	}
	var complaints bytes.Buffer
	reader := installation.java(source, strings.Join(k.brokers, ","), topic, twin)
	reader.Stderr = &complaints
	output, err := reader.Output()
	if err != nil {
		return nil, fmt.Errorf("reading topic %s with Java: %w\n%s", topic, err, &complaints)
	}
	var records []JavaRecord
	err = json.Unmarshal(output, &records)
	return records, err
}
