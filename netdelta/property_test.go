package netdelta

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"ecad/change"
)

func TestRandomTransactionsAgainstModel(t *testing.T) {
	var all []*stages
	for _, limit := range memoryLimits {
		all = append(all, newStages(limit))
	}
	for seed := range uint64(4000) {
		m := playTransaction(seed)
		steps := all[0].steps(t, m.events)
		if err := m.judge(steps); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		want := describeAll(netOf(steps))
		for i, stages := range all[1:] {
			if got := describeAll(netOf(stages.steps(t, m.events))); !slices.Equal(got, want) {
				t.Fatalf("seed %d: limit %d gives\n%q\nand limit %d\n%q", seed, memoryLimits[i+1], got, memoryLimits[0], want)
			}
		}
	}
	for i, stages := range all {
		if spilled := stages.scratch.Created() > 0; spilled != (memoryLimits[i] > 0) {
			t.Errorf("limit %d: spilled is %v", memoryLimits[i], spilled)
		}
	}
}

func TestModelNoticesALostChange(t *testing.T) {
	for seed := uint64(1); seed < 300; seed += 3 {
		m := playTransaction(seed)
		steps := newStages(0).steps(t, m.events)
		if at := slices.IndexFunc(steps, func(s Step) bool { return len(s.Net) > 0 }); at >= 0 {
			steps[at].Net = steps[at].Net[1:]
			if m.judge(steps) == nil {
				t.Fatalf("seed %d passed", seed)
			}
		}
	}
}

func (m *model) judge(steps []Step) error {
	if len(steps) != len(m.order) {
		return fmt.Errorf("%d steps for %d writes", len(steps), len(m.order))
	}
	byTable := make([][]Step, len(m.tables))
	for i, step := range steps {
		table := m.order[i]
		if got, want := describe(step.Write), describe(m.tables[table].writes[len(byTable[table])]); got != want {
			return fmt.Errorf("write %d is %s, want %s", i, got, want)
		}
		if len(step.Net) > 2 || slices.ContainsFunc(step.Net, func(c change.Change) bool { return c.Place != step.Write.Place }) {
			return fmt.Errorf("write %d has %q", i, describeAll(step.Net))
		}
		byTable[table] = append(byTable[table], step)
	}
	for i := range m.tables {
		t, net := &m.tables[i], netOf(byTable[i])
		if err := t.judge(net); err != nil {
			return fmt.Errorf("%w\nwrites:\n%s\nnet:\n%s", err, strings.Join(describeAll(t.writes), "\n"), strings.Join(describeAll(net), "\n"))
		}
	}
	return nil
}

func (t *modelTable) judge(net []change.Change) error {
	if t.truncated > 0 {
		if len(net) == 0 || describe(net[0]) != describe(t.writes[t.truncated-1]) {
			return fmt.Errorf("the last truncate is not first")
		}
		net = net[1:]
	}
	if err := t.judgeDifference(net); err != nil {
		return err
	}
	if t.unique {
		return t.judgeByKey(net)
	}
	seen := map[string]bool{}
	for _, c := range net {
		identity := fmt.Sprint(recordOf(c.Row()).key(), c.Place)
		if len(t.shape.Key) == 0 {
			identity = fmt.Sprint(c.Op, c.Place)
		}
		if seen[identity] || c.Op == change.Update && (len(t.shape.Key) == 0 || recordOf(c.Old).key() != recordOf(c.New).key()) {
			return fmt.Errorf("%s is not allowed", describe(c))
		}
		seen[identity] = true
	}
	return nil
}

// judgeDifference checks that the changes lead from before to after, and in one shape that none is redundant.
func (t *modelTable) judgeDifference(net []change.Change) error {
	want, got, images := map[string]int{}, map[string]int{}, 0
	for _, r := range t.before {
		want[t.text(r)]--
	}
	for _, r := range t.rows {
		want[t.text(r)]++
	}
	for _, c := range net {
		for sign, row := range map[int]change.Row{-1: c.Old, 1: c.New} {
			if row.Exists() {
				got[t.text(recordOf(row))] += sign
				images++
			}
		}
	}
	zero := func(_ string, count int) bool { return count == 0 }
	maps.DeleteFunc(want, zero)
	maps.DeleteFunc(got, zero)
	if !maps.Equal(got, want) {
		return fmt.Errorf("the difference is %v, want %v", got, want)
	}
	for _, count := range want {
		images -= max(count, -count)
	}
	if images != 0 && !t.altered {
		return fmt.Errorf("%d images are redundant", images)
	}
	return nil
}

// judgeByKey checks that each key has at most one change, of the right kind, at the key's first write.
func (t *modelTable) judgeByKey(net []change.Change) error {
	first := map[string]uint64{} // twice the place, plus one for a new image
	for _, write := range slices.Backward(t.writes[t.truncated:]) {
		if write.New.Exists() {
			first[recordOf(write.New).key()] = 2*write.Place + 1
		}
		if write.Old.Exists() {
			first[recordOf(write.Old).key()] = 2 * write.Place
		}
	}
	for i, c := range net {
		key := recordOf(c.Row()).key()
		has := func(r record) bool { return r.key() == key }
		switch {
		case c.Old.Exists() != slices.ContainsFunc(t.before, has) || c.New.Exists() != slices.ContainsFunc(t.rows, has):
			return fmt.Errorf("%s is of the wrong kind", describe(c))
		case c.Place != first[key]/2 || i > 0 && first[recordOf(net[i-1].Row()).key()] >= first[key]:
			return fmt.Errorf("%s is out of place", describe(c))
		}
	}
	return nil
}
