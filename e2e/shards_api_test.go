package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ecad/internal/api"
	"ecad/internal/deadletter"
	"ecad/internal/monitor"
	"ecad/internal/shard"
	"ecad/internal/testing/testdaemon"
)

// spreadRules leave something of every kind on every shard. A listing without a price is a dead letter.
const spreadRules = `sinks:
  out: {file: {path: out.jsonl}, retain: 1h}
rules:
  - {name: ratio, on: {table: listings, op: insert}, do: {sink: out, data: 10 / new.price}}
  - name: unsold
    on: {sequence: [{as: a, table: listings, op: insert, by: new.id}, {as: b, table: listings, op: update, by: new.id}], within: 24h}
    do: {sink: out}
  - {name: stock, on: {table: listings}, window: {size: all, group_by: {id: row.id}, aggregate: {n: count()}}, do: {sink: out}}
  - {name: yearly, on: {table: listings, op: insert}, window: {size: 3650d, group_by: {id: new.id}, aggregate: {n: count()}}, do: {sink: out}}
  - {name: visits, on: {table: listings, op: insert}, window: {gap: 24h, group_by: {id: new.id}, aggregate: {n: count()}}, do: {sink: out}}
channels:
  - {name: homes, params: [id], from: {home: listings}, where: home.id == params.id, data: home.id}
`

// twentyPriced adds 40 listings, of which every other has no price.
const twentyPriced = "insert into listings select n, 'Oslo', n % 2, null from generate_series(1, 40) n"

func fetched[T any](f *fixture, path string) (reply T) {
	f.t.Helper()
	body, err := f.HTTP(http.MethodGet, path, "", nil)
	must(f.t, err)
	must(f.t, json.Unmarshal(body, &reply))
	return reply
}

// awaitReply asks until a reply, or an error, holds some texts. A busy shard can be missing from any one.
func (f *fixture) awaitReply(path string, texts ...string) {
	f.t.Helper()
	var got string
	if testdaemon.Await(path, f.Timeout, func() (bool, error) {
		reply, err := f.HTTP(http.MethodGet, path, "", nil)
		got = fmt.Sprint(string(reply), err)
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(got, text) }), nil
	}) != nil {
		f.t.Fatalf("%s: want %q, got %.3000s", path, texts, got)
	}
}

func (f *fixture) prints(words, want string) {
	f.t.Helper()
	if got := f.call(words); !strings.Contains(got, want) {
		f.t.Fatalf("%s: want %q, got %s", words, want, got)
	}
}

// idOnShard returns a subscription's id that belongs to one of four.
func idOnShard(index int) string {
	for n := 0; ; n++ {
		if id := fmt.Sprint("s", n); shard.Of([]byte(id), 4) == index {
			return id
		}
	}
}

func figuresOf(s monitor.Status) (text string) {
	for _, rule := range s.Rules {
		held := rule.Holding
		text += fmt.Sprintln(rule.Name, rule.Fired, rule.Failed, rule.DeadLetters, held["open_matches"], held["groups"], held["open_windows"], held["subscriptions"])
	}
	return text + fmt.Sprintln(s.DeadLetters, s.Sinks[0].Queued, s.Sinks[0].Settled)
}

func (f *fixture) awaitFigures(daemon *testdaemon.Process, want string) {
	f.t.Helper()
	var got string
	if err := daemon.Await("the figures", func() bool {
		got = figuresOf(fetched[monitor.Status](f, "/v1/status"))
		return got == want
	}); err != nil {
		f.t.Fatalf("want\n%sgot\n%s%v", want, got, err)
	}
}

func TestAnyMemberAnswersForAllShards(t *testing.T) {
	t.Parallel()
	c := sharded(t, postgres, 2, 4, listings, spreadRules)
	a, b := c.members[0], c.members[1]
	a.prints("status", "has not begun")
	a.refused("dlq list --rule ration", 2, "did you mean")
	first, second := a.start(), b.start()
	c.awaitDealt(first, 2, 2)

	var streams []func() keptResult
	for index := range 4 {
		id := idOnShard(index)
		b.answers("GET /"+id+"/results", "", 404)
		b.answers("PUT /"+id, `{"params":{"id":1}}`, 200)
		streams = append(streams, b.stream(id, ""))
		a.answers("GET /"+id+"/results", "", 200, `"results":[]`)
		a.answers("GET /"+id, "", 200, `"params":{"id":1}`)
	}
	b.awaitReply("/v1/feed", `"entries":[`)
	a.exec(twentyPriced)
	for _, next := range streams {
		if got := next(); string(got.Result) != "1" {
			t.Errorf("got %+v", got)
		}
	}
	const figures = "ratio 20 20 20 0 0 0 0\nunsold 0 0 0 40 0 0 0\nstock 40 0 0 0 40 0 0\nyearly 0 0 0 0 40 1 0\nvisits 0 0 0 0 0 40 0\nhomes 4 0 0 0 0 0 4\n20 0 60\n"
	b.awaitFigures(second, figures)
	b.prints("status", "SHARD  MEMBER")
	a.awaitReply("/metrics", `ecad_rule_firings_total{rule="ratio"} 20`, "\necad_dead_letters 20", `ecad_shard_state{shard="3",state="streaming"} 1`)
	b.awaitReply("/v1/feed", `"rule":"ratio"`, `"writes":40`)
	must(t, first.Await("the actions in the history", func() bool {
		return slices.ContainsFunc(fetched[api.HistoryReply](b, "/v1/history").Samples, func(s monitor.Sample) bool { return s.Actions > 0 })
	}))
	if waiting := fetched[api.WaitingReply](b, "/v1/rules/unsold/waiting").Waiting; len(waiting) != 40 || waiting[9].Key != "10" {
		t.Errorf("got %+v", waiting)
	}
	b.prints("status --rule unsold --key 7 --json", `"key":"7"`)
	b.awaitReply("/v1/rules/unsolt/waiting", "404", "did you mean")
	b.awaitReply("/v1/rules/stock/results", `"values":{"n":1}`)

	var letters []*deadletter.Letter
	for page := (api.LetterPage{Next: "0"}); page.Next != ""; letters = append(letters, page.Letters...) {
		page = fetched[api.LetterPage](b, "/v1/dead-letters?rule=ratio&limit=3&after="+page.Next)
	}
	if len(letters) != 20 || !slices.IsSortedFunc(letters, func(a, b *deadletter.Letter) int { return cmp.Compare(a.ID, b.ID) }) {
		t.Fatalf("the pages hold %d letters, or are out of order", len(letters))
	}
	oldest, newest := letters[0].ID, letters[19].ID
	b.prints(fmt.Sprint("dlq show ", newest), "ratio")
	b.refused(fmt.Sprint("dlq drop 5 ", oldest), 2, "no dead letter 5")
	b.prints(fmt.Sprint("dlq drop ", oldest, " ", newest), "dropped 2 dead letters")
	b.awaitReply("/v1/dead-letters/count", `"count":18`)
	b.prints("dlq retry --rule ratio", "retried 18 dead letters; 18 failed again")

	must(t, first.Await("the pause to be applied", func() bool { return strings.Contains(b.post("/v1/sinks/out/pause", "", ""), `"applied":true`) }))
	b.prints("replay out --since 1h --rule ratio", "queued 20 actions again")
	b.prints("reset sink out", "discarded 20 queued actions")
	b.answers("DELETE /"+idOnShard(3), "", 200)
	a.answers("GET /"+idOnShard(3), "", 404)

	// The streams are on the member that stays, and outlast their shards' move.
	must(t, first.Stop())
	a.exec("delete from listings where id = 1; insert into listings values (41, 'Oslo', 1, null)")
	a.exec("update listings set id = 1 where id = 41")
	for _, next := range streams[:3] {
		if got := next(); string(got.Result) != "1" {
			t.Errorf("got %+v", got)
		}
	}

	must(t, second.Stop())
	if status := a.status(); status.DeadLetters != 18 || len(status.Shards) != 4 || status.Shards[3].State != monitor.Stopped {
		t.Errorf("without a daemon the status is %+v", status)
	}
	a.prints("status --rule unsold --key 7 --json", `"key":"7"`)
	a.prints("dlq drop --all", "dropped 18 dead letters")
	if left := b.letters(); len(left) > 0 {
		t.Errorf("%d dead letters are left", len(left))
	}
}

func TestAFrozenMembersShardsAreAway(t *testing.T) {
	t.Parallel()
	c := sharded(t, postgres, 2, 4, listings, spreadRules)
	a, b := c.members[0], c.members[1]
	first, second := a.start(), b.start()
	c.awaitDealt(first, 2, 2)
	a.exec(twentyPriced)
	a.awaitStatus(first, "the firings", func(s monitor.Status) bool { return s.DeadLetters == 20 && s.Rules[0].Fired == 20 })
	const firings = `ecad_rule_firings_total{rule="ratio"} 20`
	a.awaitReply("/metrics", firings)

	must(t, second.Signal(syscall.SIGSTOP))
	status := fetched[monitor.Status](a, "/v1/status")
	isAway := func(one monitor.ShardStatus) bool { return one.State == monitor.Away && one.Cause != "" }
	if !slices.ContainsFunc(status.Shards, isAway) || status.DeadLetters >= 20 || !strings.Contains(fmt.Sprint(status.Source.Warnings), "lack its part") {
		t.Errorf("the status is %+v", status)
	}
	if metrics, err := a.HTTP("GET", "/metrics", "", nil); !strings.Contains(string(metrics), firings) {
		t.Errorf("a counter has fallen, or the scrape has failed: %v", err)
	}
	// The shards may have moved by the time that it gives up, but it never answers without them.
	reply, _ := a.HTTP("GET", "/v1/dead-letters/count", "", nil)
	if !strings.Contains(string(reply), `"count":20`) && !strings.Contains(string(reply), "does not answer") {
		t.Errorf("got %s", reply)
	}
}

// A full outbox keeps a shard from the resume in its log, and a queue keeps a parent from being divided.
func TestCommandsReachShardsThatWaitForASink(t *testing.T) {
	t.Parallel()
	c := sharded(t, postgres, 1, 2, listings, "max_outbox: 2KiB\n"+spreadRules)
	daemon := c.start()
	c.call("pause sink out")
	c.exec(twentyPriced + " where n % 2 = 1")
	c.awaitStatus(daemon, "full outboxes", func(s monitor.Status) bool {
		return len(s.Shards) == 2 && s.Shards[0].State == monitor.Blocked && s.Shards[1].State == monitor.Blocked
	})
	c.call("resume sink out")
	c.awaitStatus(daemon, "the deliveries", func(s monitor.Status) bool { return s.Sinks[0].Settled == 40 })

	c.answers("PUT /"+idOnShard(3), `{"params":{"id":1}}`, 200)
	c.call("pause sink out")
	c.exec("insert into listings values (101, 'Oslo', 1, null)")
	c.awaitStatus(daemon, "a queue", func(s monitor.Status) bool { return s.Sinks[0].Queued == 2 })
	must(t, daemon.Stop())
	c.configure(4)
	daemon = c.start()
	c.awaitStatus(daemon, "a child that waits", func(s monitor.Status) bool {
		return len(s.Shards) == 4 && strings.Contains(fmt.Sprint(s.Shards), "its parent still runs")
	})
	must(t, daemon.Await("the reset", func() bool {
		_, err := c.HTTP("POST", "/v1/sinks/out/reset", "", nil) // the other parent may be dividing just now
		return err == nil
	}))
	c.awaitDealt(daemon, 4)
	c.answers("GET /"+idOnShard(3), "", 200)
}
