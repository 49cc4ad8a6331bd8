package group

import "slices"

// match returns a member for each shard, such that their counts differ by at most one and the sum of
// gains[member][shard] is the greatest possible. It returns nil if there are no members.
//
// It is the method of successive shortest paths. Each shard in turn goes to some member, which may pass one of its
// own on to another, and so on; the chain with the most gain that ends at a member with the fewest shards is taken.
func match(count int, gains [][]int64) (members []int) {
	if len(gains) == 0 {
		return nil
	}
	loads := make([]int, len(gains))
	for shard := range count {
		chains := bestChains(members, gains)
		fewest, end := slices.Min(loads), -1
		for member, load := range loads {
			if load == fewest && (end < 0 || chains[member].gain > chains[end].gain) {
				end = member
			}
		}
		loads[end]++
		for passed := chains[end].last; passed != shard; passed = chains[end].last {
			members[passed], end = end, members[passed]
		}
		members = append(members, end)
	}
	return members
}

// chain is a way to leave one member with a shard more.
type chain struct {
	gain int64
	last int // the shard that this member gets
}

// bestChains finds each member's best chain for the first shard that has no member yet, by Bellman and Ford's method.
// It ends because no cycle of moves gains anything: the shards so far are placed as well as they can be.
func bestChains(members []int, gains [][]int64) []chain {
	next, chains := len(members), make([]chain, len(gains))
	for member := range chains {
		chains[member] = chain{gains[member][next], next}
	}
	for hasImproved := true; hasImproved; {
		hasImproved = false
		for shard, from := range members {
			without := chains[from].gain - gains[from][shard]
			for to := range chains {
				if gain := without + gains[to][shard]; gain > chains[to].gain {
					chains[to], hasImproved = chain{gain, shard}, true
				}
			}
		}
	}
	return chains
}
