package daemon

import (
	"context"
	"crypto/rand"
	"slices"
	"sync/atomic"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/state"
	"ecad/sinks/sql"
)

// lineage is what tells this data_dir from others that have written to a sql sink's database.
type lineage struct {
	// identity is random, and is shared only with backups.
	identity string
	// opened is the store's sequence when this process opened it.
	opened uint64
	// reading is written by the evaluator, and read by the sinks.
	reading atomic.Pointer[storedReading]
}

type storedReading struct {
	sql.Reading
	// Begun is true once the rules have seen a transaction. First stays empty if that was under an earlier release.
	Begun bool `json:"begun,omitempty"`
}

// loadLineage gives a new store its name, which its first commit keeps.
func (p *Daemon) loadLineage() {
	p.lineage.identity, p.lineage.opened = string(p.writer.Get(state.Identity.Key())), p.writer.Sequence()
	if p.lineage.identity == "" {
		p.lineage.identity = rand.Text()
		p.writer.Set(state.Identity.Key(), []byte(p.lineage.identity))
	}
	var reading storedReading
	if !state.Load(p.writer, state.Reading.Key(), &reading) {
		if p.position == nil {
			state.Save(p.writer, state.Reading.Key(), reading)
		}
		reading.Begun = p.position != nil // under a release that kept no such record
	}
	p.lineage.reading.Store(&reading)
}

// editReading changes a copy, since the sinks may be reading the present one.
func (p *Daemon) editReading(edit func(*storedReading)) {
	reading := *p.lineage.reading.Load()
	edit(&reading)
	p.lineage.reading.Store(&reading)
	state.Save(p.writer, state.Reading.Key(), reading)
}

// noteTransaction remembers the end of the first one that the rules see.
func (p *Daemon) noteTransaction(end change.Position) {
	if !p.lineage.reading.Load().Begun && end != nil {
		p.editReading(func(r *storedReading) { r.First, r.Begun = end.Token(), true })
	}
}

func (p *Daemon) noteGap() {
	p.editReading(func(r *storedReading) { r.Gap = p.writer.Sequence() })
}

// sinkDataDir implements sql.DataDir for one sink.
type sinkDataDir struct {
	*Daemon
	sink string
}

func (d sinkDataDir) Identity(ctx context.Context) (identity sql.Identity, err error) {
	err = d.inTurn(ctx, func() error {
		state.Load(d.writer, state.Identity.Key(d.sink), &identity)
		return d.writer.Err()
	})
	return identity, err
}

func (d sinkDataDir) Rename(ctx context.Context, sequence uint64) (sql.Identity, error) {
	// What this process has queued was in no backup.
	identity := sql.Identity{Store: rand.Text(), Shared: min(sequence, d.lineage.opened)}
	return identity, d.durably(ctx, func() error {
		state.Save(d.writer, state.Identity.Key(d.sink), identity)
		return d.writer.Err()
	})
}

func (d sinkDataDir) LastSettled() uint64 { return d.store.Queue(d.sink).LastSettled() }

func (d sinkDataDir) Reading() sql.Reading { return d.lineage.reading.Load().Reading }

// IsStateless is false of a rule on events, which a rule with state may have emitted.
func (d sinkDataDir) IsStateless(name string) bool {
	return slices.ContainsFunc(d.Config().Rules, func(rule config.Rule) bool {
		return rule.Name.Value == name && rule.Window == nil && rule.For == nil && rule.Debounce == nil && rule.Throttle == nil &&
			len(rule.On.Steps()) == 0 && rule.On.Event.Value == ""
	})
}
