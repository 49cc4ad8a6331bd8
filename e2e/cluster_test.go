package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
)

func clusterKey(brokers []string) string {
	return fmt.Sprintf("cluster: {kafka: {brokers: [%s]}}\n", strings.Join(brokers, ", "))
}

// pairRules keep state without needing time: a pair fires only if the member that sees the update knows of the insert.
const pairRules = `rules:
  - {name: t, on: {table: t, op: insert}, do: {sink: out, data: new.id}}
  - name: pair
    on:
      sequence:
        - {table: t, op: insert, as: a, by: new.id}
        - {table: t, op: update, as: b, by: new.id}
      within: 24h
    do: {sink: out, data: a.new.id}
  - {name: ping, on: {event: ping}, do: {sink: out, data: event}}
`

// clustered is prepared for a config with cluster.
func clustered(t *testing.T, k *kind, rules string) *fixture {
	t.Helper()
	return prepared(t, k.shared(t), oneTable, clusterKey(sharedKafka(t).Brokers())+outSink+rules)
}

// member returns another ecad with the same config, and with a data_dir, a listen and a file of actions of its own.
func (f *fixture) member() *fixture {
	f.t.Helper()
	other := *f
	var err error
	other.Ecad, err = testdaemon.New(f.t.TempDir(), f.Config)
	must(f.t, err)
	other.checked = 0
	return &other
}

func (f *fixture) stateTopic() string { return "ecad." + f.name + ".state" }

// awaitActive returns once this member streams. A standby's status would be the active member's.
func (f *fixture) awaitActive(daemon *testdaemon.Process) {
	f.t.Helper()
	f.awaitStatus(daemon, "it to be active", func(s monitor.Status) bool {
		return s.Source.State == monitor.Streaming && slices.ContainsFunc(s.Cluster.Members, func(m monitor.MemberStatus) bool {
			return m.ID == s.Cluster.Member && m.URL == "http://"+f.Address
		})
	})
}

// awaitSettled returns once the state topic knows of every delivery, so that no other member repeats one.
func (f *fixture) awaitSettled(daemon *testdaemon.Process) {
	f.t.Helper()
	f.awaitStatus(daemon, "its queue to be empty", func(s monitor.Status) bool { return s.OutboxBytes == 0 })
	f.post("/v1/rules/ping/resume", "", "") // is stored after the deliveries
}

func (f *fixture) post(path, body, idempotencyKey string) string {
	f.t.Helper()
	reply, err := f.HTTP("POST", path, body, map[string]string{"Idempotency-Key": idempotencyKey})
	must(f.t, err)
	return string(reply)
}

func TestAStandbyTakesOverWithAllState(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		a := clustered(t, k, pairRules)
		b, elsewhere := a.member(), a.member()
		first := a.start()
		second := b.start()
		a.exec("insert into t values (1, 0), (2, 0), (3, 0)")
		a.await(first, "t:1 t:2 t:3")
		b.post("/v1/events/ping", "7", "once")
		a.await(first, "ping:7")
		elsewhere.call("pause rule t")
		a.awaitStatus(first, "two ready members", func(s monitor.Status) bool {
			return len(s.Cluster.Members) == 2 && s.Cluster.Members[0].Ready && s.Cluster.Members[1].Ready
		})
		if _, err := os.Stat(elsewhere.DataDir()); err == nil {
			t.Error("a command rebuilt data_dir, though the active member could have answered")
		}

		a.awaitSettled(first)
		first.Kill()
		must(t, os.RemoveAll(a.DataDir()))
		a.exec("update t set v = 1 where id = 1")
		a.exec("insert into t values (4, 0)")
		b.await(second, "pair:1")
		if reply := b.post("/v1/events/ping", "7", "once"); !strings.Contains(reply, `"duplicate":true`) {
			t.Errorf("the idempotency key was forgotten: %s", reply)
		}

		first = a.start()
		must(t, second.Stop())
		a.exec("update t set v = 1 where id = 2")
		a.await(first, "pair:2")

		second = b.start()
		a.awaitSettled(first)
		must(t, first.Signal(syscall.SIGSTOP))
		a.exec("update t set v = 1 where id = 3")
		b.await(second, "pair:3")
		must(t, first.Signal(syscall.SIGCONT))
		a.exec("update t set v = 1 where id = 4")
		b.await(second, "pair:4")
		must(t, first.AwaitLog("standing by"))
		must(t, first.AwaitReady())
		a.expect("")
	})
}

// A client takes 404 to mean that its subscription is gone.
func TestAMemberThatWakesDoesNotAnswerFromItsOldState(t *testing.T) {
	t.Parallel()
	const path = "/v1/channels/rows/subscriptions/s"
	a := clustered(t, postgres, pairRules+"channels:\n  - {name: rows, params: [id], from: {r: t}, where: r.id == params.id, data: r.id}\n")
	b := a.member()
	first, second := a.start(), b.start()
	must(t, first.Signal(syscall.SIGSTOP))
	a.exec("insert into t values (1, 0)")
	b.await(second, "t:1")
	_, err := b.HTTP("PUT", path, `{"params": {"id": 2}, "broker": "out"}`, nil)
	must(t, err)
	var clients []net.Conn // several, since each races with the member's noticing that it has been replaced
	for range 20 {
		client, err := net.Dial("tcp", a.Address)
		must(t, err)
		defer client.Close()
		_, err = io.WriteString(client, "GET "+path+" HTTP/1.1\r\nHost: localhost\r\n\r\n")
		must(t, err)
		clients = append(clients, client)
	}
	must(t, first.Signal(syscall.SIGCONT))
	for _, client := range clients {
		reply, err := http.ReadResponse(bufio.NewReader(client), nil)
		must(t, err)
		must(t, reply.Body.Close())
		if reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusServiceUnavailable {
			t.Fatalf("the member that woke answered %s", reply.Status)
		}
	}
}

// The request would otherwise last for the 30 s that its body may take, and then get an answer.
func TestASlowClientDoesNotHoldUpAHandover(t *testing.T) {
	t.Parallel()
	a := clustered(t, postgres, pairRules)
	b := a.member()
	first, second := a.start(), b.start()
	client, err := net.Dial("tcp", a.Address)
	must(t, err)
	defer client.Close()
	_, err = io.WriteString(client, "POST /v1/events/ping HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\nExpect: 100-continue\r\n\r\n")
	must(t, err)
	replies := bufio.NewReader(client)
	asksForBody, err := http.ReadResponse(replies, nil)
	must(t, err)
	must(t, asksForBody.Body.Close())

	must(t, first.Stop())
	b.awaitActive(second)
	if rest, _ := io.ReadAll(replies); asksForBody.StatusCode != http.StatusContinue || len(rest) > 0 {
		t.Errorf("the client got %s, and then %q", asksForBody.Status, rest)
	}
}

func TestARowCannotSendAnActionToTheClustersTopics(t *testing.T) {
	t.Parallel()
	brokers := sharedKafka(t).Brokers()
	f := prepared(t, postgres.shared(t), "create table t (id int primary key, topic text)", clusterKey(brokers)+fmt.Sprintf(`sinks:
  plain: {kafka: {brokers: %[1]q}}
  once: {kafka: {brokers: %[1]q, exactly_once: true}}
rules:
  - {name: t, on: {table: t}, do: [{sink: plain, topic: new.topic}, {sink: once, topic: new.topic}]}
`, strings.Join(brokers, ",")))
	for id, suffix := range []string{"state", "members", "cursors"} {
		f.exec(fmt.Sprintf("insert into t values (%d, 'ecad.%s.%s')", id, f.name, suffix))
	}
	f.catchUp()
	f.member().wantLetters(6, "ecad's own")
}

func TestAMemberThatWouldRefuseItsConfigSaysSoAndLeavesTheLock(t *testing.T) {
	t.Parallel()
	a := clustered(t, postgres, pairRules)
	first := a.start()
	a.exec("insert into t values (1, 0)")
	a.await(first, "t:1")
	b := a.member()
	must(t, b.SetBody(strings.ReplaceAll(a.Config.Body, "by: new.id", "by: new.v")))
	second := b.spawn("run")
	a.awaitStatus(first, "the refusal", func(s monitor.Status) bool {
		return slices.ContainsFunc(s.Cluster.Members, func(m monitor.MemberStatus) bool { return !m.Ready && strings.Contains(m.Cause, "ecad reset pair") })
	})
	must(t, first.Stop())
	b.awaitStatus(second, "its own status", func(s monitor.Status) bool {
		return s.Source.State == monitor.Standby && strings.Contains(s.Source.Cause, "ecad reset pair")
	})
	_, err := b.HTTP("POST", "/healthz", "", nil)
	members := b.status().Cluster.Members // the stopped one may still be listed
	hasHadNoTerm := func(m monitor.MemberStatus) bool { return m.URL == "http://"+b.Address && m.Terms == 0 }
	if err == nil || !strings.Contains(err.Error(), "405") || !slices.ContainsFunc(members, hasHadNoTerm) {
		t.Errorf("a request that needs no token must begin no term; it got %v, and the members are %+v", err, members)
	}
	elsewhere := a.member()
	must(t, second.Await("a status from elsewhere to list it", func() bool {
		said := elsewhere.call("status")
		return strings.Contains(said, "no member is active") && strings.Contains(said, "ecad reset pair")
	}))
	a.exec("update t set v = 1")
	a.exec("insert into t values (2, 0)")
	a.catchUp() // so the lock is free
	a.expect("pair:1 t:2")

	c := b.member()
	c.refused("run", 2, "ecad reset pair") // alone, it stops as any ecad does
	b.call("reset pair")
	b.awaitActive(second)
	a.exec("insert into t values (3, 0)")
	b.await(second, "t:3")
}

func TestStatusTellsOfAStandbyWithOtherRules(t *testing.T) {
	t.Parallel()
	a := clustered(t, postgres, pairRules)
	first, b := a.start(), a.member()
	must(t, b.SetBody(strings.ReplaceAll(a.Config.Body, "data: event", "data: '1'")))
	second := b.start()
	const differs = "yes, but its config has other rules"
	must(t, first.Await("the difference to show", func() bool { return strings.Contains(a.call("status"), differs) }))
	must(t, b.SetBody(a.Config.Body))
	must(t, second.Await("the edit to be seen", func() bool { return !strings.Contains(a.call("status"), differs) }))
}

func TestClusterCanBeAddedAndRemoved(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		alone := outSink + pairRules
		together := clusterKey(sharedKafka(t).Brokers()) + alone
		a := prepared(t, k.shared(t), oneTable, alone)
		a.exec("insert into t values (1, 0), (2, 0), (3, 0), (4, 0)")
		a.catchUp()
		a.expect("t:1 t:2 t:3 t:4")

		must(t, a.SetBody(together))
		b := a.member()
		b.refused("run --until-caught-up", 1, "does not exist, and data_dir holds none", "start the ecad that has the data_dir first")
		a.catchUp()
		a.exec("update t set v = 1 where id = 1")
		b.catchUp()
		b.expect("pair:1")

		must(t, b.SetBody(alone))
		a.exec("update t set v = 1 where id = 2")
		b.catchUp()
		b.expect("pair:2")

		// The topic still has the open match of 2, which b has used up since.
		must(t, b.SetBody(together))
		b.catchUp()
		a.exec("update t set v = 2 where id in (2, 3)")
		a.catchUp()
		a.expect("pair:3")

		must(t, b.SetBody(alone))
		b.call("pause rule t")
		must(t, b.SetBody(together))
		b.refused("run --until-caught-up", 1, "has run without the cluster", "move data_dir aside")
		must(t, os.RemoveAll(b.DataDir()))
		a.exec("update t set v = 1 where id = 4")
		b.catchUp()
		b.expect("pair:4")
	})
}

func TestAStateTopicThatCannotBeTrustedStopsEcad(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		kafka, a := sharedKafka(t), clustered(t, k, pairRules)
		b := a.member()
		a.exec("insert into t values (1, 0), (2, 0)")
		b.catchUp()

		must(t, kafka.ConfigureTopic(a.stateTopic(), "cleanup.policy", "delete"))
		a.refused("check", 1, "cleanup.policy=delete", "cleanup.policy=compact")
		a.refused("run", 1, "cleanup.policy=delete", "--bootstrap-server 127.0.0.1:.* cleanup.policy=compact")
		must(t, kafka.ConfigureTopic(a.stateTopic(), "cleanup.policy", "compact"))

		daemon := a.start()
		must(t, kafka.DeleteTopic(a.stateTopic()))
		a.ended(daemon, 1, "has been deleted", "--accept-gap store", `reached offset [1-9]`)
		a.member().refused("run", 1, "state topic .* does not exist", "--accept-gap store")
		if check, err := a.Call("check"); err == nil || strings.Contains(check+err.Error(), "state does not exist") {
			t.Errorf("check must fail, and not offer setup, which stops as well: %v\n%s", err, check)
		}
		if k == postgres {
			a.member().refused("status", 0, "neither the state topic nor data_dir", "if the state topic was deleted")
		}
		must(t, kafka.CreateTopic(a.stateTopic(), 1, "cleanup.policy=compact"))
		a.refused("run", 1, "made anew", "--accept-gap store")
		a.member().refused("run", 1, "holds no state")
		if k == mySQL { // no slot shows that this is not a first start
			for _, command := range []string{"check", "setup", "status"} {
				a.member().refused(command, 1, "a cluster of this name has run", "if the state topic was deleted")
			}
		}

		a.catchUp("--accept-gap", "store")
		a.exec("update t set v = 1")
		b.fresh()
		b.catchUp()
		b.expect("pair:1 pair:2")
	})
}

func TestAFailedFirstStartIsNotTakenForALostState(t *testing.T) {
	t.Parallel()
	f := newFixture(t, mySQL.shared(t), "create table other (id int primary key)", clusterKey(sharedKafka(t).Brokers())+outSink+pairRules)
	f.refused("run", 1, "ecad setup")
	f.refused("run --accept-gap store", 2, "table")
	f.exec(oneTable)
	f.call("setup")
	f.exec("insert into t values (1, 0)")
	f.catchUp()
	f.expect("t:1")
}

func TestAnotherDatabasesStateTopicIsLeftAlone(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		a := clustered(t, k, pairRules)
		daemon := a.start()
		stranger := newFixture(t, k.shared(t), oneTable, a.Config.Body)
		config := stranger.Config
		config.Name = a.name
		must(t, stranger.Configure(config))
		for _, command := range []string{"run", "check", "setup", "status", "pause rule t"} {
			stranger.refused(command, 1, "another database|belongs to the database", "source.name") // the latter of the slot
		}
		config.Name = stranger.name // the remedy, which must not meet the other's state in data_dir
		must(t, stranger.Configure(config))
		stranger.refused("run", 1, "ecad setup")
		stranger.call("setup")
		stranger.exec("insert into t values (7, 0)")
		stranger.catchUp()
		stranger.expect("t:7")

		a.exec("insert into t values (1, 0)")
		a.await(daemon, "t:1")
		if self := a.status().Cluster; !slices.ContainsFunc(self.Members, func(m monitor.MemberStatus) bool { return m.ID == self.Member && m.Terms == 1 }) {
			t.Errorf("the active member was fenced: %+v", self)
		}
	})
}

func TestADamagedDataDirIsRebuiltAndTeardownRemovesTheTopics(t *testing.T) {
	t.Parallel()
	a := clustered(t, postgres, pairRules)
	a.exec("insert into t values (1, 0)")
	a.catchUp()
	entries, err := os.ReadDir(a.DataDir() + "/store")
	must(t, err)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "MANIFEST") {
			must(t, os.Truncate(a.DataDir()+"/store/"+entry.Name(), 3))
		}
	}
	a.exec("update t set v = 1")
	a.refused("run --until-caught-up", 0, "damaged", "rebuilding")
	a.expect("t:1 pair:1")

	a.member().refused("reload", 0, "the config is valid")
	a.member().refused("teardown --dry-run", 0, "state goes too, with 0 queued actions")
	a.refused("teardown --yes", 0, "delete the topic "+a.stateTopic())
	must(t, testdaemon.Await("the topic to go", time.Minute, func() (bool, error) {
		_, err := sharedKafka(t).Leaders(a.stateTopic())
		return err != nil, nil
	}))
	a.call("setup")
	a.exec("insert into t values (2, 0)")
	a.catchUp()
	a.expect("t:2")
}
