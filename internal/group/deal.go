package group

import (
	"cmp"
	"maps"
	"slices"
)

// deal answers the reports of one generation. Both maps are by the members' ids.
func deal(count int, generation int32, reports map[string]report) map[string]assignment {
	ids := slices.SortedFunc(maps.Keys(reports), func(a, b string) int {
		return cmp.Or(cmp.Compare(reports[a].Member, reports[b].Member), cmp.Compare(a, b))
	})
	takers := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return reports[id].IsLeaving })
	// A join that was delayed in the network can stand in for its member, and lack the shards that it has got since.
	// So a shard counts as free only if every report was made after the generation before this one.
	isInDoubt := slices.ContainsFunc(ids, func(id string) bool { return reports[id].Generation != generation-1 })

	gains := make([][]int64, len(takers))
	for index, id := range takers {
		gains[index] = gainsOf(reports[id], count)
	}
	targets := match(count, gains)

	leads, follows := map[string][]int{}, map[string][]int{}
	for shard := range count {
		var target string // none if all are leaving
		if len(takers) > 0 {
			target = takers[targets[shard]]
		}
		leader := leaderOf(shard, target, reports, isInDoubt)
		leads[leader] = append(leads[leader], shard)
		if target != leader {
			follows[target] = append(follows[target], shard)
		}
	}
	assignments := map[string]assignment{}
	for _, id := range ids {
		assignments[id] = assignment{Version: formatVersion, Lead: leads[id], Follow: follows[id], Again: isInDoubt, IsStranded: len(takers) == 0}
	}
	return assignments
}

// gainsOf says what is gained by having each shard end up at a member. One shard of a rank outweighs all those of the
// ranks below. Follows has a rank so that a move, once begun, keeps its target.
func gainsOf(r report, count int) []int64 {
	gains, weight := make([]int64, count), int64(1)
	for _, rank := range [][]int{r.Cached, r.Follows, r.Warm, r.Leads} {
		for _, shard := range rank {
			if shard >= 0 && shard < count {
				gains[shard] = weight
			}
		}
		weight *= int64(count + 1)
	}
	return gains
}

// leaderOf returns the member that may run a shard on its way to the target, or "" for none.
func leaderOf(shard int, target string, reports map[string]report, isInDoubt bool) string {
	var claimants []string
	for id, r := range reports {
		if slices.Contains(r.Leads, shard) || slices.Contains(r.Releasing, shard) {
			claimants = append(claimants, id)
		}
	}
	switch {
	case len(claimants) == 0 && !isInDoubt:
		return target
	case len(claimants) != 1: // rivals all let go first
		return ""
	}
	owner := claimants[0]
	isHandingOver := slices.Contains(reports[owner].Releasing, shard) || slices.Contains(reports[target].Warm, shard)
	if owner != target && isHandingOver {
		return ""
	}
	return owner
}
