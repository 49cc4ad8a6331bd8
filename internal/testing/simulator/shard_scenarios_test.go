package simulator

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/testing/faultydisk"
)

// The member dies at each commit of a raise in turn. Another finishes the raise, and the first comes back with its disk.
// If it was filling a child's partition, that disk has a whole state of which Kafka knows nothing any more.
func TestAMemberThatDiedInARaiseJoinsAfterAnotherHasFinishedIt(t *testing.T) {
	first, last := 0, 14
	if testing.Short() { // mostly just before a fill's last commit
		first, last = 12, 12
	}
	for commits := first; commits <= last; commits++ {
		t.Run(fmt.Sprint("after-", commits), func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				c := newEmptyCluster(t, 1, new(tally))
				c.start(faultydisk.New())
				c.whenCalm(c.awaitStreaming)
				left := c.stop(c.members[0])
				c.shardCount.Store(2)
				c.start(left)
				for range commits {
					c.at(point{"after", ofShards + kmsg.EndTxn.Name()}, func(*member) {})
				}
				c.at(point{"before", ofShards + kmsg.AddPartitionsToTxn.Name()}, func(m *member) { left = c.crash(m, 100) })
				c.start(faultydisk.New())
				c.requireDealt()
				c.stop(c.members[0])
				c.start(left)
				c.requireDealt()
			})
		})
	}
}
