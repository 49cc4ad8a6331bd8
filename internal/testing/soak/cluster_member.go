package soak

import (
	"fmt"
	"net/http"
	"os"
	"strings"

	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// member is one machine's ecad through its restarts, with its own ways to the servers.
type member struct {
	ecad                *testdaemon.Ecad
	process             *testdaemon.Process
	toKafka, toDatabase testserver.Proxies
	logs                strings.Builder // of the processes that have ended
}

func (m *member) spawn() error {
	next, err := m.ecad.Spawn("run")
	if err != nil {
		return err
	}
	if m.process != nil {
		m.logs.WriteString(m.process.Log())
	}
	m.process = next
	return nil
}

func (m *member) log() string {
	if m.process == nil {
		return ""
	}
	return m.logs.String() + m.process.Log()
}

func (m *member) answers(path string) bool {
	status, _, _ := request{method: http.MethodGet, path: path}.send(m.ecad)
	return status == http.StatusOK
}

// awaitUp comes before a signal, which is fatal to any program that has only just started.
func (m *member) awaitUp() error {
	return m.process.Await("/healthz", func() bool { return m.answers("/healthz") })
}

func (m *member) stop() error {
	if err := m.awaitUp(); err != nil {
		return err
	}
	return m.process.Stop()
}

func (m *member) alive() error {
	if m.process.Running() {
		return nil
	}
	log := m.process.Log()
	return fmt.Errorf("the ecad in %s ended by itself with status %d:\n%s", m.ecad.Dir, m.process.ExitStatus(), log[max(0, len(log)-3000):])
}

// close writes the logs of all its processes beside the config. After a failure they end with the goroutines' stacks.
func (m *member) close() {
	if m.process != nil {
		m.process.Abort()
		m.process.Kill()
		_ = os.WriteFile(m.ecad.Path("ecad.log"), []byte(m.log()), 0o600)
	}
}
