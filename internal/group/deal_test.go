package group

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// randomReports has each shard led, being released or free, with any followers and caches.
func randomReports(random *rand.Rand, count int) map[string]report {
	members := make([]report, 1+random.IntN(6))
	for shard := range count {
		owner := random.IntN(len(members) + 1)
		for index := range members {
			switch r := &members[index]; {
			case index == owner && random.IntN(8) == 0:
				r.Releasing = append(r.Releasing, shard)
			case index == owner:
				r.Leads = append(r.Leads, shard)
			case random.IntN(4) == 0:
				r.Cached = append(r.Cached, shard)
			case random.IntN(4) == 0:
				r.Follows = append(r.Follows, shard)
				if random.IntN(2) == 0 {
					r.Warm = append(r.Warm, shard)
				}
			}
		}
	}
	reports := map[string]report{}
	for index, r := range members {
		r.IsLeaving = index > 0 && random.IntN(5) == 0
		reports[fmt.Sprint("m", index)] = r
	}
	return reports
}

// obey returns a member's next report. At random, it has warmed up and released what it was told to.
func obey(random *rand.Rand, last report, a assignment) report {
	next := report{Leads: a.Lead, Follows: a.Follow, Cached: slices.Concat(last.Cached, a.Lead), IsLeaving: last.IsLeaving}
	for _, shard := range slices.Concat(last.Leads, last.Releasing) {
		if !slices.Contains(a.Lead, shard) && random.IntN(2) == 0 {
			next.Releasing = append(next.Releasing, shard)
		}
	}
	for _, shard := range a.Follow {
		if slices.Contains(last.Warm, shard) || random.IntN(2) == 0 {
			next.Warm = append(next.Warm, shard)
		}
	}
	return next
}

// fewestMoves counts the running shards that any balanced deal must take from their owners.
func fewestMoves(count int, reports map[string]report) (moves int) {
	var loads []int
	for _, r := range reports {
		if r.IsLeaving {
			moves += len(r.Leads)
		} else {
			loads = append(loads, len(r.Leads))
		}
	}
	slices.Sort(loads)
	for index, load := range loads {
		moves += max(load-(count+index)/len(loads), 0) // the shares add up to count, and the greater ones come last
	}
	return moves
}

// checkRound returns how many running shards were stopped.
func checkRound(t *testing.T, count int, reports map[string]report, dealt map[string]assignment) (stopped int) {
	t.Helper()
	for shard := range count {
		var owner, leader, follower string
		for id, r := range reports {
			if slices.Contains(r.Leads, shard) || slices.Contains(r.Releasing, shard) {
				owner = id
			}
			if slices.Contains(dealt[id].Lead, shard) {
				leader += id
			}
			if slices.Contains(dealt[id].Follow, shard) {
				follower += id
			}
		}
		_, hasOneLeader := reports[leader]
		switch {
		case owner == "" && !hasOneLeader:
			t.Fatalf("the free shard %d went to %q", shard, leader)
		case owner != "" && leader != "" && leader != owner:
			t.Fatalf("shard %d went to %s while %s claimed it", shard, leader, owner)
		case leader == "" && slices.Contains(reports[owner].Leads, shard):
			stopped++
			if !slices.Contains(reports[follower].Warm, shard) {
				t.Fatalf("shard %d was stopped before %q was warm", shard, follower)
			}
		}
	}
	return stopped
}

func TestDealingSettlesInBalanceWithTheFewestMoves(t *testing.T) {
	for seed := range uint64(500) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			count := 1 + random.IntN(24)
			reports := randomReports(random, count)
			fewest, moves := fewestMoves(count, reports), 0
			for round, isSettled := 0, false; !isSettled; round++ {
				dealt := deal(count, 1, reports)
				if round == 100 || !reflect.DeepEqual(dealt, deal(count, 1, maps.Clone(reports))) {
					t.Fatalf("round %d is no steady answer to %+v", round, reports)
				}
				moves += checkRound(t, count, reports, dealt)
				isSettled = true
				for id, a := range dealt {
					reports[id] = obey(random, reports[id], a)
					isSettled = isSettled && len(a.Follow) == 0
				}
			}
			if left := fewestMoves(count, reports); left != 0 || moves != fewest {
				t.Fatalf("%d shards moved where %d had to, and %d more must: %+v", moves, fewest, left, reports)
			}
		})
	}
}

func TestMatchIsAsGoodAsTryingEveryDeal(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		count, gains := 1+random.IntN(6), make([][]int64, 1+random.IntN(4))
		for member := range gains {
			for range count {
				gains[member] = append(gains[member], random.Int64N(5))
			}
		}
		worth := func(members []int) (sum int64) {
			loads := make([]int, len(gains))
			for shard, member := range members {
				loads[member]++
				sum += gains[member][shard]
			}
			if slices.Max(loads)-slices.Min(loads) > 1 {
				return -1
			}
			return sum
		}
		var best func(members []int) int64
		best = func(members []int) (most int64) {
			if len(members) == count {
				return worth(members)
			}
			for member := range gains {
				most = max(most, best(append(members, member)))
			}
			return most
		}
		if got := match(count, gains); len(got) != count || worth(got) != best(nil) {
			t.Fatalf("seed %d: %v is worth %d of %d, for %v", seed, got, worth(got), best(nil), gains)
		}
	}
}

func TestDeal(t *testing.T) {
	for name, test := range map[string]struct {
		a, b         report
		wantA, wantB assignment
	}{
		"free shards go to those that have them cached": {
			a: report{Cached: []int{1}}, wantA: assignment{Lead: []int{1}}, wantB: assignment{Lead: []int{0}},
		},
		"warm beats cached": {
			a: report{Cached: []int{0}}, b: report{Warm: []int{0}, Cached: []int{1}}, wantA: assignment{Lead: []int{1}}, wantB: assignment{Lead: []int{0}},
		},
		"rivals both let go": {
			a: report{Leads: []int{0}}, b: report{Leads: []int{0, 1}}, wantA: assignment{Follow: []int{0}}, wantB: assignment{Lead: []int{1}},
		},
		"an outdated report frees no shard": {
			a: report{Leads: []int{0}}, b: report{Generation: 7}, wantA: assignment{Lead: []int{0}, Again: true}, wantB: assignment{Follow: []int{1}, Again: true},
		},
		"if all leave, they keep what they have": {
			a: report{Leads: []int{0, 1}, IsLeaving: true}, b: report{IsLeaving: true},
			wantA: assignment{Lead: []int{0, 1}, IsStranded: true}, wantB: assignment{IsStranded: true},
		},
		"shards that do not exist are ignored": {
			a: report{Leads: []int{-1, 1, 2}}, wantA: assignment{Lead: []int{1}}, wantB: assignment{Lead: []int{0}},
		},
	} {
		test.wantA.Version, test.wantB.Version = formatVersion, formatVersion
		got := deal(2, 1, map[string]report{"a": test.a, "b": test.b})
		if want := map[string]assignment{"a": test.wantA, "b": test.wantB}; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestOnlyThisVersionIsDecoded(t *testing.T) {
	for data, isReadable := range map[string]bool{`{"version":1,"newer":true}`: true, `{"version":2}`: false, `{}`: false, ``: false} {
		if _, err := decode[report]([]byte(data)); (err == nil) != isReadable {
			t.Errorf("%q: %v", data, err)
		}
	}
}
