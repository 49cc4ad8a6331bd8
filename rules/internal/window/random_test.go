package window_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/internal/authoring/sandbox"
	"ecad/internal/store"
	"ecad/rules/internal/window"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomAggregates(r *rand.Rand) []aggregate {
	list := []aggregate{aggregates[r.IntN(pick(r, 2, 4, len(aggregates)))]}
	for range r.IntN(4) {
		list = append(list, pick(r, aggregates...))
	}
	return list
}

func randomModels(r *rand.Rand) (models []*model) {
	axis, advance := pick(r, "event", "event", "event", "clock", "rows"), pick[int64](r, 0, 1, 1, 2, 5)
	for i := range 4 {
		m := &model{
			name: fmt.Sprint("r", i), axis: axis, advance: advance, size: max(advance, 1)*pick[int64](r, 1, 2, 7, 60) + pick[int64](r, 0, 0, 1),
			aggregates: randomAggregates(r), having: pick(r, "", "", "> 2", "< 3", "impure"),
		}
		if advance > 0 {
			m.top = pick(r, 0, 1, 3)
		}
		if advance > 0 && axis == "event" {
			m.lateness, m.idle = pick[int64](r, 0, 0, 3, 40), pick[int64](r, 0, 0, 9)
		}
		m.restart()
		models = append(models, m)
	}
	return models
}

func randomEvent(r *rand.Rand, groups int, lowest, near int64) event {
	e := event{group: fmt.Sprint("g", r.IntN(1+r.IntN(groups))), at: near - r.Int64N(pick[int64](r, 1, 1, 1, 3, 10, 90))}
	if r.IntN(8) > 0 {
		e.tenths = new(lowest + r.Int64N(pick[int64](r, 15, 50)))
	}
	switch r.IntN(150) {
	case 0, 1:
		e.group = "skip"
	case 2:
		e.at += 300
	}
	return e
}

func (e event) cells() []string {
	v := "-"
	if e.tenths != nil {
		v = tenths(e.tenths).FloatString(1)
	}
	return []string{e.group, v, noon.Add(time.Duration(e.at) * time.Second).Format(time.RFC3339)}
}

// setting is what no result may depend on.
type setting struct {
	name                      string
	commitEvery, restartEvery int // on average
	options                   sandbox.Options
	squeezed                  bool
	only                      string // the one rule that runs
}

var settings = []setting{
	{name: "roomy", commitEvery: 1 << 30, restartEvery: 1 << 30},
	{name: "restarts", commitEvery: 1, restartEvery: 25},
	{name: "tight", commitEvery: 7, restartEvery: 90, squeezed: true, options: sandbox.Options{CacheBytes: 6000, Store: store.Options{SpillBytes: 20_000}}},
	{name: "alone", commitEvery: 20, restartEvery: 1 << 30, squeezed: true, only: "r3"},
}

func (s *setting) disturb(w *world, r *rand.Rand) {
	if r.IntN(s.commitEvery) == 0 {
		w.check(w.Commit())
	}
	if r.IntN(s.restartEvery) == 0 {
		w.check(w.Restart(w.settings))
	}
}

// playWindows feeds a seeded stream to the engine and the models. On its way rules are added, paused and reset.
func playWindows(t *testing.T, seed uint64, s setting) map[string][]sentAction {
	r, chance := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
	models, running := randomModels(r), 3
	sources := func() (list string) {
		for _, m := range models[:running] {
			if s.only == "" || s.only == m.name {
				list += m.source()
			}
		}
		return list + "- {name: other, on: {table: labels}, do: {sink: out}}\n"
	}
	w := newWorld(t).start(sources(), s.options)
	groups, lowest, lag, joins := pick(r, 1, 6, 30), pick[int64](r, 0, 0, -9), pick[int64](r, -20, 0, 100), r.IntN(100)
	got, clock := map[string][]sentAction{}, int64(0)
	for step := range 260 {
		switch m := pick(r, models[:running]...); {
		case step == joins:
			running++
			w.reload(sources())
		case r.IntN(60) == 0 || m.paused && r.IntN(3) == 0:
			m.paused = !m.paused
			w.pause(m.name, m.paused)
		case r.IntN(150) == 0:
			m.restart()
			w.check(w.Reset(m.name))
		}
		for range pick(r, 0, 1, 1, 1, 2, 2, pick(r, 1, 1, 1, 1, 1, 12, pick(r, 1, 1, 70))) {
			clock++
			for _, m := range models[:running] {
				m.tick(clock)
			}
		}
		rows := make([]event, pick(r, 1, 1, 3, 12))
		for i := range rows {
			rows[i] = randomEvent(r, groups, lowest, clock-lag)
			w.lastID++
			w.put(events, w.lastID, rows[i].cells()...)
		}
		w.commitAt(noon.Add(time.Duration(clock) * time.Second))
		for _, m := range models[:running] {
			m.transaction(clock, rows)
		}
		s.disturb(w, chance)
		for _, a := range w.take() {
			got[a.Type] = append(got[a.Type], a)
		}
		for _, m := range models {
			if s.only == "" || s.only == m.name {
				compareWithModel(t, step, m, got[m.name])
			}
		}
	}
	return got
}

func compareWithModel(t *testing.T, step int, m *model, actions []sentAction) {
	for i := m.compared; i < max(len(actions), len(m.fired)); i++ {
		got, want := "nothing", "nothing"
		if i < len(actions) {
			got = string(actions[i].Data)
		}
		if i < len(m.fired) {
			want = m.fired[i]
		}
		if got != want && (want != "dead" || !strings.HasPrefix(got, want)) {
			t.Fatalf("at step %d, output %d is %s, want %s, of\n%s", step, i, got, want, m.source())
		}
	}
	m.compared = len(actions)
}

// inEverySetting also compares ids, times and keys.
func inEverySetting(t *testing.T, seeds uint64, play func(*testing.T, uint64, setting) map[string][]sentAction) {
	fired := 0
	for seed := range seeds {
		var usual map[string][]sentAction
		for _, s := range settings {
			t.Run(fmt.Sprint(seed, "/", s.name), func(t *testing.T) {
				if s.squeezed {
					window.Squeeze(t)
				}
				got := play(t, seed, s)
				if usual == nil {
					usual = got
				}
				for name, actions := range got {
					fired += len(actions)
					if !slices.EqualFunc(actions, usual[name], func(a, b sentAction) bool {
						return a.ID == b.ID && a.Time == b.Time && a.PartitionKey == b.PartitionKey
					}) {
						t.Errorf("the ids, times or keys of %s differ from those in the first setting", name)
					}
				}
			})
		}
	}
	if fired == 0 {
		t.Fatal("nothing fired")
	}
}

func TestWindowsEqualARecomputation(t *testing.T) {
	seeds := uint64(20)
	if testing.Short() {
		seeds = 8
	}
	inEverySetting(t, seeds, playWindows)
}
