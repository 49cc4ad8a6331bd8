package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ecad/internal/monitor"
	"ecad/internal/testing/shardtest"
	"ecad/internal/testing/testdaemon"
)

const (
	twoTables = oneTable + "; create table names (id int primary key, name text); insert into names values (0, 'zero')"
	// namedRule needs a copy, which a shard cannot have unless the reader has sent it.
	namedRule = "  - {name: named, on: {table: t, op: delete}, with: {n: {row: names, where: it.id == 0}}, do: {sink: out, data: n.name}}\n"
)

func TestALogTopicThatHasLostWhatAShardNeedsIsAGap(t *testing.T) {
	t.Parallel()
	c := sharded(t, postgres, 1, 2, twoTables, outSink+pairRules+namedRule)
	c.insert(1, 8)
	c.catchUp()
	c.expect(each("t:%d", " ", 1, 8))

	reader, stop := c.startReader()
	c.insert(9, 16)
	c.exec("update names set name = 'none'")
	end := c.number("select pg_current_wal_lsn() - '0/0'")
	must(t, reader.Await("the changes to be in the log topic", func() bool {
		return c.number("select confirmed_flush_lsn - '0/0' from pg_replication_slots where database = current_database()") >= end
	}))
	stop()
	must(t, sharedKafka(t).DeleteTopic("ecad."+c.name+".log"))
	c.refused("run", 1, `shard \d of 2 cannot go on`, "lacks chunks", "--accept-gap log")

	c.catchUp("--accept-gap", "log")
	c.update(1, 16)
	c.exec("delete from t where id = 1")
	c.catchUp()
	c.expect(each("pair:%d", " ", 1, 8) + ` named:"none"`)
}

func TestTheShardsStateIsNeverTakenForEmpty(t *testing.T) {
	t.Parallel()
	c := sharded(t, postgres, 1, 2, twoTables, outSink+pairRules+namedRule)
	topic := "ecad." + c.name + ".shards-2"
	c.insert(1, 8)
	c.call("pause rule t")
	c.catchUp()
	c.expect(each("t:%d", " ", 1, 8))

	must(t, sharedKafka(t).DeleteTopic(topic))
	c.refused("run", 1, topic+".* has been deleted", "--accept-gap store")
	c.update(1, 4)
	c.catchUp("--accept-gap", "store")
	c.expect(each("pair:%d", " ", 1, 4))

	must(t, sharedKafka(t).DeleteTopic(topic))
	must(t, os.RemoveAll(c.DataDir()))
	c.refused("run", 1, `the state of shard \d of 2 is lost`, "--accept-gap store")
	c.catchUp("--accept-gap", "store")
	c.insert(9, 12)
	c.update(5, 12)
	c.exec("delete from t where id = 1")
	c.catchUp()
	c.expect(each("pair:%d", " ", 9, 12) + ` named:"zero"`)
}

func TestTheReaderStopsBeforeRetentionCouldPassAShard(t *testing.T) {
	t.Parallel()
	c := sharded(t, postgres, 1, 2, oneTable+"; alter table t add note text", outSink+oneRule)
	topic := "ecad." + c.name + ".log"
	must(t, sharedKafka(t).ConfigureTopic(topic, "retention.bytes", "1000000"))
	c.catchUp()
	reader, stop := c.startReader()
	for id := range 30 {
		c.exec(fmt.Sprintf("insert into t values (%d, 0, repeat('x', 100000))", id+1))
	}
	must(t, reader.AwaitLog("is so far behind"))
	c.awaitStatus(reader, "a warning", func(s monitor.Status) bool {
		return strings.Contains(fmt.Sprint(s.Source.Warnings), "retention.bytes")
	})
	chunks, err := sharedKafka(t).Values(topic)
	must(t, err)
	size := 0
	for _, chunk := range chunks {
		size += len(chunk)
	}
	if size > 1_250_000 { // a frame can pass the limit by its own size
		t.Errorf("the log topic holds %d bytes", size)
	}

	stop()
	c.catchUp()
	c.expect(each("t:%d", " ", 1, 30))
}

// startReader starts a member whose two shards do not run. stop ends it, and frees them.
func (c *team) startReader() (reader *testdaemon.Process, stop func()) {
	c.t.Helper()
	release, err := shardtest.Hold(c.brokers, c.name, 2)
	must(c.t, err)
	c.t.Cleanup(release)
	reader = c.start()
	return reader, func() {
		must(c.t, reader.Stop())
		release()
	}
}

func TestAMembersOwnVariableDiscardsNoState(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "limit")
	setLimit := func(limit string) { must(t, os.WriteFile(path, []byte(limit), 0o600)) }
	setLimit("5")
	c := sharded(t, postgres, 1, 2, oneTable, outSink+strings.Replace(pairRules, "as: a,", `as: a, when: "new.v < ${file:`+path+`}",`, 1))
	c.insert(1, 8)
	c.catchUp()
	c.expect(each("t:%d", " ", 1, 8))

	setLimit("6")
	c.refused("run --until-caught-up", 2, "the rule pair would discard its pending state")
	setLimit("5")
	c.update(1, 4)
	c.catchUp()
	c.expect(each("pair:%d", " ", 1, 4))

	setLimit("6")
	c.update(5, 8)
	c.catchUp("--reset-changed")
	c.expect("")
}
