package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"ecad/internal/deadletter"
	"ecad/sinks"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testAction(sequence uint64, padding int) *sinks.Action {
	head := `{"type":"r","time":"2026-03-01T09:30:00Z","position":"0/1","data":`
	body := fmt.Sprintf(`%s"%d%s"}`, head, sequence, strings.Repeat("x", padding))
	extras := strings.Repeat("e", int(sequence%3)) // a third have none, and so the older form
	return &sinks.Action{Sequence: sequence, Key: []byte("k"), Body: []byte(body), DataAt: len(head), Extras: []byte(extras)}
}

func readAll(t testing.TB, q *Queue, maxBytes int) (all []sinks.Action) {
	t.Helper()
	for from := uint64(0); ; from = all[len(all)-1].Sequence + 1 {
		actions, err := q.Read(from, maxBytes)
		must(t, err)
		if len(actions) == 0 {
			return all
		}
		all = append(all, actions...)
	}
}

// model is what a store must hold. Settled actions may come back after a crash; nothing else may differ.
type model struct {
	t       *testing.T
	random  *rand.Rand
	files   *vfs.MemFS
	store   *Store
	state   map[string]string
	queued  map[uint64]string
	settled map[uint64]string
	letters int64
	// Since the last commit.
	openState   map[string]string
	openActions map[uint64]string
	openLetters int64

	openStore   func(spillBytes int) (*Store, error)
	beforeCrash func()
}

func newModel(t *testing.T, random *rand.Rand) *model {
	m := &model{
		t: t, random: random, files: vfs.NewCrashableMem(), beforeCrash: func() {},
		state: map[string]string{}, queued: map[uint64]string{}, settled: map[uint64]string{},
	}
	m.openStore = func(spillBytes int) (*Store, error) {
		return Open("", Options{NoFolder: true, FS: m.files, SpillBytes: spillBytes})
	}
	return m
}

func (m *model) run(steps int) {
	m.open()
	defer func() { must(m.t, m.store.Close()) }()
	for range steps {
		m.step()
		m.check()
	}
}

func (m *model) open() {
	var err error
	m.store, err = m.openStore(1 << (8 + m.random.IntN(14)))
	must(m.t, err)
	m.openState, m.openActions, m.openLetters = maps.Clone(m.state), map[uint64]string{}, 0
}

func (m *model) step() {
	w, q, key := m.store.Writer(), m.store.Queue("out"), fmt.Sprint("k", m.random.IntN(30))
	switch roll := m.random.IntN(100); {
	case roll < 25:
		m.openState[key] = strings.Repeat("v", m.random.IntN(300))
		w.Set([]byte(key), []byte(m.openState[key]))
	case roll < 35:
		delete(m.openState, key)
		w.Delete([]byte(key))
	case roll < 65:
		for range 1 + m.random.IntN(8) {
			action := testAction(w.NextSequence(), m.random.IntN(1<<m.random.IntN(20)))
			m.openActions[action.Sequence] = string(action.Body)
			w.Enqueue("out", action)
		}
	case roll < 68:
		w.Bury(&deadletter.Letter{Rule: "r", Cause: "why"})
		m.openLetters++
	case roll < 80:
		must(m.t, w.Commit(nil))
		w.Wait()
		maps.Copy(m.queued, m.openActions)
		m.state, m.letters, m.openLetters = maps.Clone(m.openState), m.letters+m.openLetters, 0
		clear(m.openActions)
	case roll < 92:
		keep := m.random.IntN(4)
		delivered := slices.DeleteFunc(readAll(m.t, q, 1<<18), func(sinks.Action) bool { return m.random.IntN(4) < keep })
		must(m.t, q.Delivered(delivered))
		for _, action := range delivered {
			m.settled[action.Sequence] = m.queued[action.Sequence]
			delete(m.queued, action.Sequence)
		}
	case roll < 96:
		must(m.t, m.store.Tidy())
	case roll < 98:
		must(m.t, m.store.Close())
		clear(m.settled)
		m.open()
	default:
		m.beforeCrash()
		m.files = m.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: m.random.IntN(101), RNG: m.random})
		if err := m.store.Close(); !errors.Is(err, ErrJournalLost) {
			must(m.t, err)
		}
		m.open()
		for _, action := range readAll(m.t, m.store.Queue("out"), 1<<18) {
			if body, was := m.settled[action.Sequence]; was {
				m.queued[action.Sequence] = body
			}
		}
	}
}

func (m *model) check() {
	m.t.Helper()
	got := map[string]string{}
	m.store.Writer().Scan(nil, nil, func(key, value []byte) bool { got[string(key)] = string(value); return true })
	if !maps.Equal(got, m.openState) {
		m.t.Fatalf("the state has the keys %v, want %v", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(m.openState)))
	}
	q, want, size := m.store.Queue("out"), slices.Sorted(maps.Keys(m.queued)), 0
	actions := readAll(m.t, q, 1<<m.random.IntN(20))
	if !slices.EqualFunc(actions, want, func(a sinks.Action, sequence uint64) bool {
		size += len(a.Body) + len(a.Extras)
		return a.Sequence == sequence && string(a.Body) == m.queued[sequence] && len(a.Extras) == int(sequence%3)
	}) {
		m.t.Fatalf("the queue has %d actions that differ from the %d wanted", len(actions), len(want))
	}
	backlog, err := q.Backlog()
	must(m.t, err)
	if backlog.Actions != int64(len(want)) || backlog.Bytes != int64(size) || len(want) > 0 && backlog.Oldest != want[0] {
		m.t.Fatalf("the backlog is %+v, want %d actions of %d bytes", backlog, len(want), size)
	}
	if letters := m.store.Letters().Total; letters != m.letters {
		m.t.Fatalf("there are %d dead letters, want %d", letters, m.letters)
	}
}

func TestOnlyWholeCommitsSurviveSpillsRestartsAndPowerLoss(t *testing.T) {
	seeds := uint64(12)
	if testing.Short() {
		seeds = 4
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			newModel(t, rand.New(rand.NewPCG(seed, 0))).run(200)
		})
	}
}
