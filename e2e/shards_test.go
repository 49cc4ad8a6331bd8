package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
)

func shardsKey(brokers []string, shards int) string {
	return fmt.Sprintf("cluster: {shards: %d, kafka: {brokers: [%s]}}\n", shards, strings.Join(brokers, ", "))
}

// team is the members of a cluster with shards. The first is the embedded fixture.
type team struct {
	*fixture
	members []*fixture
	brokers []string
	body    string          // of the config, without cluster
	seen    map[string]bool // the ids of the actions that fresh has returned
}

// sharded is prepared for so many members and shards. With 0 shards it has no cluster.
func sharded(t *testing.T, k *kind, members, shards int, schema, body string) *team {
	t.Helper()
	c := &team{fixture: newFixture(t, k.shared(t), schema, body), brokers: sharedKafka(t).Brokers(), body: body, seen: map[string]bool{}}
	c.members = []*fixture{c.fixture}
	for len(c.members) < members {
		c.members = append(c.members, c.member())
	}
	c.configure(shards)
	c.call("setup")
	return c
}

// configure writes each member's file.
func (c *team) configure(shards int) {
	c.t.Helper()
	key := ""
	if shards > 0 {
		key = shardsKey(c.brokers, shards)
	}
	for _, member := range c.members {
		must(c.t, member.SetBody(key+c.body))
	}
}

// shardsActions is actions for a file in which several shards' sequences are mixed.
func (f *fixture) shardsActions() (actions []testdaemon.Action) {
	f.t.Helper()
	lines, err := f.Lines(outFile)
	must(f.t, err)
	for _, line := range lines {
		action, err := testdaemon.ParseAction(line)
		must(f.t, err)
		actions = append(actions, action)
	}
	return actions
}

// news returns the actions in all members' files that have not been seen, each once, as sorted words such as "rule:1".
func (c *team) news() (words, ids []string) {
	c.t.Helper()
	for _, member := range c.members {
		for _, action := range member.shardsActions() {
			if !c.seen[action.ID] && !slices.Contains(ids, action.ID) {
				words, ids = append(words, summary([]testdaemon.Action{action})), append(ids, action.ID)
			}
		}
	}
	slices.Sort(words)
	return words, ids
}

// expect is the fixture's, for all members and in any order.
func (c *team) expect(want string) {
	c.t.Helper()
	got, ids := c.news()
	if !slices.Equal(got, slices.Sorted(strings.FieldsSeq(want))) {
		c.t.Fatalf("want the actions %q, got %q", want, got)
	}
	for _, id := range ids {
		c.seen[id] = true
	}
}

func (c *team) await(daemon *testdaemon.Process, want string) {
	c.t.Helper()
	must(c.t, daemon.Await(want, func() bool {
		got, _ := c.news()
		return len(got) >= len(strings.Fields(want))
	}))
	c.expect(want)
}

// awaitDealt returns once the members that run have so many shards each, in any order. The first member must run.
func (c *team) awaitDealt(daemon *testdaemon.Process, want ...int) {
	c.t.Helper()
	c.awaitStatus(daemon, fmt.Sprint("members with these many shards: ", want), func(s monitor.Status) bool {
		var got []int
		for _, member := range s.Cluster.Members {
			if slices.ContainsFunc(member.Shards, func(held monitor.MemberShard) bool { return held.State != monitor.ShardRunning }) {
				return false
			}
			got = append(got, len(member.Shards))
		}
		return slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	})
}

// each repeats a format for the numbers from first through last, with a separator.
func each(format, separator string, first, last int) string {
	var parts []string
	for n := first; n <= last; n++ {
		parts = append(parts, fmt.Sprintf(format, n))
	}
	return strings.Join(parts, separator)
}

func (c *team) insert(first, last int) {
	c.exec("insert into t values " + each("(%d, 0)", ",", first, last))
}

func (c *team) update(first, last int) {
	c.exec(fmt.Sprintf("update t set v = v + 1 where id between %d and %d", first, last))
}

func TestShardsMoveWithTheirState(t *testing.T) {
	t.Parallel()
	c := sharded(t, postgres, 2, 4, oneTable, outSink+pairRules)
	a, b := c.members[0], c.members[1]
	first := a.start()
	c.insert(1, 40)
	c.await(first, each("t:%d", " ", 1, 40))

	second := b.start()
	c.awaitDealt(first, 2, 2)
	c.update(1, 10)
	b.post("/v1/events/ping", "7", "once")
	c.await(first, "ping:7 "+each("pair:%d", " ", 1, 10))
	if len(b.shardsActions()) == 0 {
		t.Error("the second member has delivered nothing")
	}

	must(t, first.Stop())
	must(t, os.RemoveAll(a.DataDir()))
	c.update(11, 20)
	c.await(second, each("pair:%d", " ", 11, 20))

	first = a.start()
	c.awaitDealt(first, 2, 2)
	must(t, second.Signal(syscall.SIGSTOP))
	c.update(21, 30)
	c.await(first, each("pair:%d", " ", 21, 30))
	must(t, second.Signal(syscall.SIGCONT))
	c.update(31, 40)
	c.await(first, each("pair:%d", " ", 31, 40))
	c.awaitDealt(first, 2, 2)
	c.expect("")
}

func TestRaisingShardsKeepsState(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		c := sharded(t, k, 1, 0, oneTable, outSink+pairRules)
		c.call("pause sink out")
		c.insert(1, 30)
		c.catchUp()
		c.expect("")

		c.configure(2)
		c.call("resume sink out")
		c.update(1, 10)
		c.catchUp()
		c.expect(each("t:%d", " ", 1, 30) + " " + each("pair:%d", " ", 1, 10))

		c.configure(3)
		c.refused("run", 1, "cluster.shards: 3, and the cluster has 2", "multiple")
		c.refused("check", 1, "cluster.shards: 3, and the cluster has 2")
		c.configure(0)
		c.refused("run", 1, "a cluster with 2 shards", "put cluster back")

		c.configure(6)
		c.update(1, 20)
		c.catchUp()
		c.expect(each("pair:%d", " ", 11, 20))

		must(t, os.RemoveAll(c.DataDir()))
		c.update(1, 30)
		c.catchUp()
		c.expect(each("pair:%d", " ", 21, 30))

		c.configure(1)
		if said := c.call("teardown --yes"); !strings.Contains(said, ".shards-6") || !strings.Contains(said, c.name+".log") {
			t.Errorf("teardown has left the shards' topics: %s", said)
		}
	})
}

func TestMembersThatDisagreeOnShardsDoNotJoin(t *testing.T) {
	t.Parallel()
	c := sharded(t, postgres, 2, 2, oneTable, outSink+oneRule)
	first, other := c.start(), c.members[1]
	for shards, message := range map[int]string{1: "cluster.shards: 1, and the cluster has 2", 4: "cluster.shards: 4, and .* runs with 2"} {
		must(t, other.SetBody(shardsKey(c.brokers, shards)+c.body))
		other.refused("run", 1, message, "does not join")
	}
	c.insert(1, 4)
	c.await(first, "t:1 t:2 t:3 t:4")
}
