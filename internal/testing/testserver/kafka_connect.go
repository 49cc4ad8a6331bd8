package testserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// DebeziumVersion is the release that scripts/install-tools fetches.
const DebeziumVersion = "3.7.1.Final"

// KafkaConnect is a standalone worker with Debezium's connectors for Postgres and MySQL. It writes JSON without schemas.
type KafkaConnect struct {
	// Dir is a folder for the connectors' own files.
	Dir     string
	url     string
	process process
}

// StartKafkaConnect starts a worker with the JVM settings of Kafka's own connect-standalone.sh.
func StartKafkaConnect(kafka *Kafka) (_ *KafkaConnect, err error) {
	installation := debeziumInstallation()
	if _, err := os.Stat(installation.dir); err != nil {
		return nil, fmt.Errorf("there is no Debezium %s: run scripts/install-tools debezium", DebeziumVersion)
	}
	if installation.jvm, err = findJDK(); err != nil {
		return nil, err
	}
	address, err := stableAddress()
	if err != nil {
		return nil, err
	}
	c := &KafkaConnect{url: "http://" + address}
	if c.Dir, err = os.MkdirTemp("", "ecad-connect"); err != nil {
		return nil, err
	}
	const converter = "org.apache.kafka.connect.json.JsonConverter"
	settingsFile, settings := filepath.Join(c.Dir, "worker.properties"), []string{
		"bootstrap.servers=" + strings.Join(kafka.Brokers(), ","), "listeners=" + c.url,
		"offset.storage.file.filename=" + filepath.Join(c.Dir, "offsets"), "plugin.discovery=service_load",
		"key.converter=" + converter, "key.converter.schemas.enable=false",
		"value.converter=" + converter, "value.converter.schemas.enable=false",
	}
	err = os.WriteFile(settingsFile, []byte(strings.Join(settings, "\n")), 0o600)
	if err == nil {
		worker := installation.tunedJava("-Xms256M", "-Xmx2G", "org.apache.kafka.connect.cli.ConnectStandalone", settingsFile)
		err = c.process.start(worker, c.Dir, filepath.Join(c.Dir, "log"))
	}
	if err == nil {
		err = eventually(func() error { return c.call(http.MethodGet, "/connectors", nil, nil) })
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// URL is that of the worker's REST API.
func (c *KafkaConnect) URL() string { return c.url }

// PID is the worker's process id.
func (c *KafkaConnect) PID() int { return c.process.current.Pid }

// Create starts a connector.
func (c *KafkaConnect) Create(name string, settings map[string]string) error {
	body, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	return c.call(http.MethodPut, "/connectors/"+name+"/config", body, nil)
}

// Stop ends a connector's task, and waits until it has stored its position.
func (c *KafkaConnect) Stop(name string) error {
	if err := c.call(http.MethodPut, "/connectors/"+name+"/stop", nil, nil); err != nil {
		return err
	}
	return eventually(func() error {
		status, err := c.status(name)
		if err == nil && len(status.Tasks) > 0 {
			return fmt.Errorf("the task of %s is still %s", name, status.Tasks[0].State)
		}
		return err
	})
}

// Resume undoes Stop.
func (c *KafkaConnect) Resume(name string) error {
	return c.call(http.MethodPut, "/connectors/"+name+"/resume", nil, nil)
}

// Err returns the error with which a connector's task has failed, if it has.
func (c *KafkaConnect) Err(name string) error {
	status, err := c.status(name)
	if err == nil && len(status.Tasks) > 0 && status.Tasks[0].State == "FAILED" {
		return fmt.Errorf("the task of %s failed: %s", name, status.Tasks[0].Trace)
	}
	return err
}

type connectorStatus struct {
	Tasks []struct{ State, Trace string }
}

func (c *KafkaConnect) status(name string) (status connectorStatus, err error) {
	return status, c.call(http.MethodGet, "/connectors/"+name+"/status", nil, &status)
}

func (c *KafkaConnect) call(method, path string, body []byte, status *connectorStatus) error {
	request, err := http.NewRequest(method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, c.process.logTail())
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reply)
	case status != nil:
		return json.Unmarshal(reply, status)
	}
	return nil
}

// Close kills the worker.
func (c *KafkaConnect) Close() {
	_ = c.process.end(syscall.SIGKILL)
	_ = os.RemoveAll(c.Dir)
}
