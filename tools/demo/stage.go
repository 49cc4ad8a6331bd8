package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"ecad/internal/config"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// stage is the servers, the daemons and the consumers.
type stage struct {
	db       *sql.DB
	kafka    *testserver.FakeKafka
	active   member
	standby  member // only in a cluster
	received chan string
	cleanups []func()
}

// member is a daemon with a folder of its own.
type member struct {
	*testdaemon.Ecad
	daemon *testdaemon.Process
}

func (s *stage) onCleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *stage) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func (s *stage) open(ctx context.Context, dialect testserver.Dialect, play *play) error {
	s.received = make(chan string, 1000)
	databaseURL, err := s.openDatabase(dialect, play.schema)
	if err != nil {
		return err
	}
	if s.kafka, err = testserver.StartFakeKafka(testserver.KafkaOptions{Brokers: 1}); err != nil {
		return err
	}
	s.onCleanup(s.kafka.Close)
	hook, err := testserver.StartWebhook(testserver.WebhookOptions{Discard: true})
	if err != nil {
		return err
	}
	s.onCleanup(hook.Close)
	hook.Respond(func(request testserver.WebhookRequest) testserver.WebhookReply {
		s.receive("webhook", request.Body)
		return testserver.WebhookReply{Status: http.StatusNoContent}
	})
	variables := map[string]string{"DATABASE_URL": databaseURL, "KAFKA": s.kafka.Brokers()[0]}
	for _, name := range variableName.FindAllStringSubmatch(play.config, -1) {
		if variables[name[1]] == "" && strings.HasSuffix(name[1], "_URL") {
			variables[name[1]] = hook.URL()
		}
	}
	if err := s.writeConfig(&s.active, play.config, variables); err != nil {
		return err
	}
	settings, mistakes := config.Load(s.active.Path("ecad.yaml"), func(name string) (string, bool) { return variables[name], variables[name] != "" })
	if len(mistakes) > 0 {
		return mistakes.Err()
	}
	if err := s.consumeTopics(ctx, settings); err != nil {
		return err
	}
	for _, feed := range settings.Feeds {
		if err := s.kafka.CreateTopic(feed.Kafka.Topic.Value, 1); err != nil {
			return err
		}
	}
	if _, err := s.active.Call("setup"); err != nil {
		return err
	}
	if err := s.start(&s.active); err != nil || settings.Cluster == nil {
		return err
	}
	return s.addStandby(play.config, variables)
}

func (s *stage) start(m *member) (err error) {
	if m.daemon, err = m.Start(); err == nil {
		s.onCleanup(m.daemon.Kill)
	}
	return err
}

func (s *stage) openDatabase(dialect testserver.Dialect, schema string) (url string, err error) {
	server, err := testserver.Start(dialect)
	if err != nil {
		return "", err
	}
	s.onCleanup(server.Close)
	name, err := server.Create()
	if err != nil {
		return "", err
	}
	if s.db, err = server.Open(name); err != nil {
		return "", err
	}
	s.onCleanup(func() { s.db.Close() })
	_, err = s.db.Exec(schema)
	return server.URL(name), err
}

var (
	variableName = regexp.MustCompile(`\$\{(\w+)`)
	listenLine   = regexp.MustCompile(`(?m)^listen:.*$`)
)

// writeConfig changes only the port, which something else may be using.
func (s *stage) writeConfig(m *member, text string, variables map[string]string) error {
	dir, err := os.MkdirTemp("", "ecad-demo")
	if err != nil {
		return err
	}
	s.onCleanup(func() { os.RemoveAll(dir) })
	if m.Ecad, err = testdaemon.New(dir, testdaemon.Config{}); err != nil {
		return err
	}
	for name, value := range variables {
		m.Env = append(m.Env, name+"="+value)
	}
	return os.WriteFile(m.Path("ecad.yaml"), []byte(listenLine.ReplaceAllString(text, "")+"\nlisten: "+m.Address+"\n"), 0o600)
}

func (s *stage) consumeTopics(ctx context.Context, settings *config.Config) error {
	ctx, cancel := context.WithCancel(ctx)
	s.onCleanup(cancel)
	for _, sink := range settings.Sinks {
		if sink.Value.Kafka == nil {
			continue
		}
		topic := sink.Value.Kafka.Topic
		if err := s.kafka.CreateTopic(topic, 1); err != nil {
			return err
		}
		go func() {
			_ = s.kafka.Follow(ctx, topic, func(record testserver.KafkaRecord) bool { // a failure shows as a missing action
				s.receive("Kafka "+topic, record.Value)
				return true
			})
		}()
	}
	return nil
}

func (s *stage) receive(consumer string, body []byte) {
	if action, err := testdaemon.ParseAction(body); err == nil {
		s.received <- fmt.Sprintf("%s: %s, key %s\n       %s", consumer, action.Type, action.PartitionKey, action.Data)
	} else {
		s.received <- fmt.Sprintf("%s: %s", consumer, body)
	}
}

func (s *stage) next(ctx context.Context, within time.Duration) (action string, arrived bool) {
	select {
	case action = <-s.received:
		return action, true
	case <-time.After(within):
	case <-ctx.Done():
	}
	return "", false
}

func (s *stage) perform(ctx context.Context, out io.Writer, step step) error {
	var err error
	if step.sql == killStep {
		err = s.killActive(out)
	} else if records := produceLine.FindAllStringSubmatch(step.sql, -1); records != nil {
		err = s.produce(ctx, out, records)
	} else {
		printIndented(out, step.sql)
		_, err = s.db.ExecContext(ctx, step.sql)
	}
	if err != nil {
		return err
	}
	for range step.actions {
		action, arrived := s.next(ctx, patience)
		if !arrived {
			return fmt.Errorf("an action did not arrive; ecad's log:\n%s", s.active.daemon.Log())
		}
		fmt.Fprintln(out, "  => "+action)
	}
	if action, arrived := s.next(ctx, silence); arrived {
		return fmt.Errorf("one more action arrived than the script says: %s", action)
	}
	if step.actions == 0 {
		fmt.Fprintln(out, "  => nothing")
	}
	return ctx.Err()
}

func (s *stage) produce(ctx context.Context, out io.Writer, records [][]string) error {
	for _, record := range records {
		topic, value := record[1], record[2]
		printIndented(out, "Kafka "+topic+" gets "+value)
		if err := s.kafka.Admin().ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

func printIndented(out io.Writer, text string) {
	fmt.Fprintln(out, "    "+strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    "))
}
