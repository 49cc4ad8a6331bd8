package testserver

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const newestKafka = "4.4.0"

// kafkaInstallation is a release's jars, as scripts/install-tools leaves them, and a JVM that runs them.
type kafkaInstallation struct{ version, dir, jvm string }

// atLeast compares the release with one such as "2.4".
func (i kafkaInstallation) atLeast(version string) bool {
	numbers := func(version string) (all []int) {
		for part := range strings.SplitSeq(version, ".") {
			number, _ := strconv.Atoi(part)
			all = append(all, number)
		}
		return all
	}
	return slices.Compare(numbers(i.version), numbers(version)) >= 0
}

// old releases run with ZooKeeper, on Java 8.
func (i kafkaInstallation) old() bool { return !i.atLeast("4") }

func findKafka(version string) (kafkaInstallation, error) {
	version = cmp.Or(version, os.Getenv("ECAD_TEST_KAFKA_VERSION"), newestKafka)
	tool := "kafka-" + version
	i := kafkaInstallation{version: version, dir: filepath.Join(ToolsDir(), tool), jvm: filepath.Join(ToolsDir(), "java-8", "bin", "java")}
	_, err := os.Stat(i.dir)
	if err != nil {
		return i, fmt.Errorf("there is no Apache Kafka %s: run scripts/install-tools %s", version, tool)
	}
	if !i.old() {
		i.jvm, err = findJDK()
	}
	return i, err
}

func findJDK() (string, error) {
	return FindProgram("java", "kafka", filepath.Join(ToolsDir(), "java", "bin"))
}

// java prepares a JVM that favours a quick start and little memory over speed in the long run.
func (i kafkaInstallation) java(arguments ...string) *exec.Cmd {
	return i.command(append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms128m", "-Xmx512m", "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
	}, arguments...))
}

// tunedJava prepares a JVM with the settings that Kafka's own scripts give a server, but for the heap's size.
func (i kafkaInstallation) tunedJava(arguments ...string) *exec.Cmd {
	return i.command(append([]string{
		"-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
	}, arguments...))
}

func (i kafkaInstallation) command(arguments []string) *exec.Cmd {
	command := exec.Command(i.jvm, append([]string{
		"-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", filepath.Join(i.dir, "libs", "*"),
	}, arguments...)...)
	command.Env = append(os.Environ(), "LC_ALL=C.UTF-8") // for passwords among the arguments
	return command
}

// run runs one of Kafka's tools to its end.
func (i kafkaInstallation) run(class string, arguments ...string) error {
	if output, err := i.java(append([]string{class}, arguments...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", class, err, output)
	}
	return nil
}

//go:embed *.java
var javaSources embed.FS

// runSource runs one of this package's Java programs with the release's jars, and returns what it prints.
func (i kafkaInstallation) runSource(name string, arguments ...string) (output []byte, err error) {
	if i.jvm, err = findJDK(); err != nil { // Java 8 cannot run a source file
		return nil, err
	}
	dir, err := os.MkdirTemp("", "ecad-java")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, javaSources); err != nil {
		return nil, err
	}
	var complaints bytes.Buffer
	program := i.java(append([]string{filepath.Join(dir, name)}, arguments...)...)
	program.Stderr = &complaints
	if output, err = program.Output(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", name, err, &complaints)
	}
	return output, nil
}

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
	isolation := "read_uncommitted"
	if k.committed {
		isolation = "read_committed"
	}
	output, err := installation.runSource("kafka_reader.java", strings.Join(k.brokers, ","), topic, twin, isolation)
	if err != nil {
		return nil, err
	}
	var records []JavaRecord
	err = json.Unmarshal(output, &records)
	return records, err
}
