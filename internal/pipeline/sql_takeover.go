package pipeline

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"slices"

	"ecad/change"
	"ecad/internal/codec"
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
	// hasRead is true once the rules have seen a transaction. The turn guards it.
	hasRead bool
}

// loadLineage gives a new store its name, which its first commit keeps.
func (p *Pipeline) loadLineage() {
	p.lineage = lineage{identity: string(p.writer.Get(state.Identity.Key())), opened: p.writer.Sequence()}
	if p.lineage.identity == "" {
		p.lineage.identity = rand.Text()
		p.writer.Set(state.Identity.Key(), []byte(p.lineage.identity))
	}
	var reading sql.Reading
	if record := p.writer.Get(state.Reading.Key()); record != nil {
		r := codec.NewReader(record)
		reading.First, reading.Gap, p.lineage.hasRead = r.String(), r.Uvarint(), r.Byte() == 1
		p.writer.Fail(r.Err())
		p.reading.Store(&reading)
	} else if p.position == nil {
		p.setReading(reading)
	} else { // an earlier release has read from who knows where
		p.lineage.hasRead = true
		p.reading.Store(&reading)
	}
}

func (p *Pipeline) setReading(reading sql.Reading) {
	hasRead := byte(0)
	if p.lineage.hasRead {
		hasRead = 1
	}
	p.reading.Store(&reading)
	p.writer.Set(state.Reading.Key(), append(binary.AppendUvarint(codec.AppendString(nil, reading.First), reading.Gap), hasRead))
}

// noteTransaction remembers the end of the first one that the rules see.
func (p *Pipeline) noteTransaction(end change.Position) {
	if !p.lineage.hasRead && end != nil {
		p.lineage.hasRead = true
		p.setReading(sql.Reading{First: end.Token(), Gap: p.reading.Load().Gap})
	}
}

func (p *Pipeline) noteGap() {
	p.setReading(sql.Reading{First: p.reading.Load().First, Gap: p.writer.Sequence()})
}

// sinkDataDir implements sql.DataDir for one sink.
type sinkDataDir struct {
	*Pipeline
	sink string
}

func (d sinkDataDir) Identity(ctx context.Context) (identity sql.Identity, err error) {
	err = d.inTurn(ctx, func() error {
		record := d.writer.Get(state.Identity.Key(d.sink))
		if record == nil {
			return d.writer.Err()
		}
		r := codec.NewReader(record)
		identity.Store, identity.Shared = r.String(), r.Uvarint()
		return r.Err()
	})
	return identity, err
}

func (d sinkDataDir) Rename(ctx context.Context, sequence uint64) (sql.Identity, error) {
	// What this process has queued was in no backup.
	identity := sql.Identity{Store: rand.Text(), Shared: min(sequence, d.lineage.opened)}
	return identity, d.durably(ctx, func() error {
		d.writer.Set(state.Identity.Key(d.sink), binary.AppendUvarint(codec.AppendString(nil, identity.Store), identity.Shared))
		return d.writer.Err()
	})
}

func (d sinkDataDir) LastSettled() uint64 { return d.store.Queue(d.sink).LastSettled() }

func (d sinkDataDir) Reading() sql.Reading { return *d.reading.Load() }

// IsStateless is false of a rule on events, which a rule with state may have emitted.
func (d sinkDataDir) IsStateless(name string) bool {
	return slices.ContainsFunc(d.Config().Rules, func(rule config.Rule) bool {
		return rule.Name.Value == name && rule.Window == nil && rule.For == nil && rule.Debounce == nil && rule.Throttle == nil &&
			len(rule.On.Steps()) == 0 && rule.On.Event.Value == ""
	})
}
