package e2e

import (
	"strings"
	"testing"
	"time"
)

const pastTables = "create table t (id int primary key, v int, pin text); create table unwatched (id int primary key)"

// newRules have never run, and pin is no longer redacted in them.
const newRules = `rules:
  - {name: lasts, on: {table: t}, when: new.v == 1, for: 500ms, do: {sink: out, data: new.id}}
  - {name: sees, on: {event: ping}, with: {all: {rows: t}}, do: {sink: out, data: "map(all, [.id, .v])"}}
  - {name: fed, on: {event: reading}, do: {sink: out, data: event}}
  - {name: blind, on: {table: unwatched}, do: {sink: out}}
`

func TestTailReplaysTheShardsLog(t *testing.T) {
	on(t, unlessShort(bothKinds, postgres), func(t *testing.T, k *kind) {
		topic := newFedTopic(t, 1)
		c := sharded(t, k, 1, 2, pastTables, outSink+"tables: {t: {redact: pin}}\nfeeds:\n"+topic.feed("reading", "")+readingRule+
			"  - {name: ping, on: {event: ping}, do: {sink: out, data: event}}\n"+strings.TrimPrefix(oneRule, "rules:\n"))
		c.refused("tail --since 1h", 1, "log topic", "start the cluster")
		daemon := c.start()
		c.exec("insert into t values (1, 1, 'hiddenvalue')")
		c.await(daemon, "t:1")
		since := time.Now().UTC().Format(time.RFC3339Nano)
		c.exec("insert into t values (2, 1, 'hiddenvalue'); insert into unwatched values (1)")
		_, err := c.HTTP("POST", "/v1/events/ping", "7", nil)
		must(t, err)
		topic.produce(0, "{", "8")
		c.await(daemon, "t:2 ping:7 r:8")
		time.Sleep(600 * time.Millisecond)
		c.exec("update t set v = 5")
		c.await(daemon, "t:1 t:2")
		if letters := c.letters(); len(letters) != 1 {
			t.Errorf("a bad record has made the dead letters %+v", letters)
		}

		c.body = outSink + newRules
		c.configure(2)
		tail := c.spawn("tail --since " + since)
		c.ended(tail, 0, "lasts to out, key 2", `sees to out, .*: \[\[1, 1\], \[2, 1\]\]`, "fed to out, .*: 8", `no values for \[pin\]`,
			`has no write to \[unwatched\]`, "read 2 transactions .*: lasts fired 1 time, sees fired 1 time, fed fired 1 time\n")
		for _, wrong := range []string{"hiddenvalue", "does not reach back", "may be wrong"} {
			if said := tail.Output() + tail.Log(); strings.Contains(said, wrong) {
				t.Errorf("tail says %q:\n%s", wrong, said)
			}
		}
		c.ended(c.spawn("tail --since 2020-01-01 --only lasts -n 1 --explain lasts"), 0,
			"does not reach back to 2020-01-01T00:00:00Z: it begins at 2", "lasts to out, key 1")
		if k != postgres {
			c.ended(c.spawn("tail --binlog --only blind --since "+since), 0, "blind fired 1 time")
		}
	})
}
