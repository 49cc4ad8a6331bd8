package sql

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"ecad/internal/sqlaction"
	"ecad/sinks/internal/sinktest"
)

// stored returns a row as the next session reads it.
func stored(t *testing.T, row appliedRow) appliedRow {
	t.Helper()
	var cells []string
	for _, value := range row.values() {
		cells = append(cells, value.String())
	}
	// The first release reads the column so, and holds the sink if it cannot.
	sinktest.Must(t, json.Unmarshal([]byte(cells[len(cells)-1]), new(map[string]uint64)))
	row, err := parseApplied(cells)
	sinktest.Must(t, err)
	return row
}

// Stores take turns on one log. They begin anywhere and accept gaps, and commit times go back as MariaDB's do.
func TestATransactionIsPassedOverOnlyIfSettledAndAppliedOnlyOnce(t *testing.T) {
	type store struct {
		reader
		next     int
		sequence uint64
	}
	outcomes := map[coverage]int{}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		const length = 40
		var times [length]int64
		for i := range times {
			times[i] = int64(100 + i - random.IntN(8))
		}
		stores := make([]*store, 3)
		for i := range stores {
			stores[i] = &store{reader: reader{store: fmt.Sprint(i), reached: inOrder}, next: random.IntN(length / 2), sequence: 1}
		}
		var row appliedRow
		var isApplied, isBuried [length]bool
		for range maxRemembered + 1 {
			s := stores[random.IntN(len(stores))]
			if random.IntN(4) == 0 {
				s.next, s.Gap = s.next+random.IntN(6), s.sequence
			}
			row = stored(t, row)
			for end := min(length, s.next+random.IntN(15)); s.next < end; s.next++ {
				s.sequence++
				g := &group{Group: sqlaction.Group{ID: s.sequence, Origin: sqlaction.Transaction, Position: fmt.Sprintf("%02d", s.next), Time: times[s.next]}}
				covered := row.coverageOf(g, s.reader)
				outcomes[covered]++
				switch {
				case covered == ahead && isApplied[s.next]:
					t.Fatalf("seed %d: %d is applied twice: %+v", seed, s.next, row)
				case covered == ahead:
					isApplied[s.next] = true
					row.advance(g, s.reader)
				case covered == missed:
					isBuried[s.next] = true
				case !isApplied[s.next] && !isBuried[s.next]:
					t.Fatalf("seed %d: %d is passed over, and was never applied: %+v", seed, s.next, row)
				}
			}
		}
	}
	if outcomes[missed] == 0 || outcomes[inSpan] == 0 {
		t.Errorf("the outcomes were %v", outcomes)
	}
}

func TestWhichTimersAnotherStoreHasFired(t *testing.T) {
	timer := func(position string, time int64) *group {
		return &group{Group: sqlaction.Group{ID: 9, Origin: sqlaction.Timer, Position: position, Time: time, Ordinal: sqlaction.FirstTimerOrdinal}}
	}
	transaction := func(position string, time int64) *group {
		return &group{Group: sqlaction.Group{ID: 1, Origin: sqlaction.Transaction, Position: position, Time: time}}
	}
	beganAt := func(store, first string) reader {
		return reader{store: store, reached: inOrder, Reading: Reading{First: first}}
	}
	var row appliedRow
	row.advance(transaction("4", 40), beganAt("standby", "3"))
	row.advance(timer("5", 60), beganAt("standby", "3"))
	older, younger := beganAt("older", "1"), beganAt("younger", "4")
	want := func(what string, g *group, r reader, want coverage) {
		t.Helper()
		if got := row.coverageOf(g, r); got != want {
			t.Errorf("%s: got %d, want %d", what, got, want)
		}
	}
	want("due before the span", timer("2", 30), older, missed)
	want("perhaps set before the standby began", timer("4", 45), older, inSpanOfLessState)
	want("set since", timer("4", 45), younger, inSpan)
	want("due after the span", timer("5", 61), older, ahead)
	row.advance(transaction("6", 59), younger) // it was committing as the standby's last timer fired
	want("that timer, or one that the new transaction set", timer("6", 59), younger, missed)
	row.advance(transaction("7", 70), younger)
	want("after the span was passed", timer("7", 59), younger, ahead)
}

func TestARowWithoutHistoryVouchesForAllBeforeItsCursor(t *testing.T) {
	row, err := parseApplied([]string{"7", "1", "old", "9", "id", "5", "0", "50", "old", "9", `{"latest":8}`})
	sinktest.Must(t, err)
	r := reader{store: "new", reached: inOrder}
	at := func(position string, time int64) *group {
		return &group{Group: sqlaction.Group{ID: 1, Origin: sqlaction.Transaction, Position: position, Time: time}}
	}
	row.advance(at("8", 80), r)
	row, r.store = stored(t, row), "third"
	if got := fmt.Sprint(row.coverageOf(at("1", 10), r), row.coverageOf(at("6", 60), r), row.replaced); got != fmt.Sprint(inSpan, missed, map[string]int{"latest": 8}) {
		t.Errorf("got %s", got)
	}
}

func TestAHistoryIsBounded(t *testing.T) {
	var row appliedRow
	for i := range 3 * maxRemembered {
		r := reader{store: fmt.Sprint(i), reached: inOrder}
		row.handTo(r.store)
		row.sequence = 1
		row.advance(&group{Group: sqlaction.Group{ID: 1, Origin: sqlaction.Transaction, Position: fmt.Sprintf("%02d", i), Time: 1}}, r)
	}
	forgotten := row.coverageOf(&group{Group: sqlaction.Group{Origin: sqlaction.Transaction, Position: "00", Time: 1}}, reader{store: "late", reached: inOrder})
	if h := row.history; len(h.Spans) != maxRemembered || len(h.Stores) != maxRemembered || forgotten != missed {
		t.Errorf("a forgotten group's coverage is %d, in %+v", forgotten, h)
	}
}
