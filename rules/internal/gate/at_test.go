package gate_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"ecad/internal/testing/story"
)

func TestAt(t *testing.T) { story.CheckFile(t, "testdata/at.txt") }

// rental is a row in a model of at that looks at every row every second.
type rental struct {
	state            string // "" for no row
	due              int    // in seconds; -1 is null
	hasFired, isOwed bool   // for this due; and a resolve, for any
}

func TestRandomDeadlinesEqualTheModel(t *testing.T) {
	seeds := uint64(6)
	if testing.Short() {
		seeds = 2
	}
	const rule = `{name: r, on: {table: a}, when: new.k != "back", at: 'timestamp("2026-03-01") + duration(new.v)',
		do: {sink: out, data: "[new.k, new.v]"}, resolve: {sink: out, data: '"over"'}}`
	const rows = 5
	for seed := range seeds {
		random, now := rand.New(rand.NewPCG(seed, 15)), 0
		var table [rows]rental
		var lines, outputs []string
		send := func(id int, data string) {
			outputs = append(outputs, fmt.Sprintf("%s %d %s", time.Duration(now)*time.Second, id, data))
		}
		fireDue := func() {
			for id := range table {
				if r := &table[id]; r.state != "" && r.state != "back" && 0 <= r.due && r.due <= now && !r.hasFired {
					r.hasFired, r.isOwed = true, true
					send(id, fmt.Sprintf("[%q,%d]", r.state, r.due))
				}
			}
		}
		for range 300 {
			id := random.IntN(rows)
			r := &table[id]
			state := []string{"", "back", "out", "out", "late", "late"}[random.IntN(6)]
			// No two rows are due in one second, so the order of timers does not matter.
			due := []int{-1, r.due, r.due, max(0, now/rows+random.IntN(5)-2)*rows + id}[random.IntN(4)]
			if r.state == "" {
				due = now/rows*rows + id
			}
			if state != r.state || state != "" && due != r.due {
				switch {
				case state == "":
					lines = append(lines, fmt.Sprintf("del a %d", id))
				case due < 0:
					lines = append(lines, fmt.Sprintf("set a %d %s -", id, state))
				default:
					lines = append(lines, fmt.Sprintf("set a %d %s %d", id, state, due))
				}
				isOff := state == "" || state == "back" || due < 0
				if isOff && r.isOwed {
					send(id, `"over"`)
				}
				*r = rental{state, due, r.hasFired && !isOff && due == r.due, r.isOwed && !isOff}
				fireDue()
			}
			lines, now = append(lines, "+1s"), now+1
			fireDue()
		}
		if len(outputs) < 50 {
			t.Fatalf("the seed %d hardly fires", seed)
		}
		story.Check(t, rule, lines, nil, outputs)
	}
}
