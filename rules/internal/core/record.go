package core

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"time"

	"ecad/internal/codec"
	"ecad/internal/state"
)

// engineRecord is the state that belongs to no rule.
type engineRecord struct {
	clock     int64  // Unix microseconds
	position  string // of the last transaction
	lastTimer uint64
	lastSpace uint64
}

func (rt *Runtime) loadRecord() {
	rt.record = engineRecord{clock: cmp.Or(rt.FirstClock, rt.Started).UnixMicro(), position: rt.Position}
	if stored := rt.State.Get(state.Engine.Key()); stored != nil {
		r := codec.NewReader(stored)
		rt.record = engineRecord{clock: r.Varint(), position: r.String(), lastTimer: r.Uvarint(), lastSpace: r.Uvarint()}
		rt.saved = rt.record
		rt.Damaged("the clock", r.Err())
	}
	rt.Clock = time.UnixMicro(rt.record.clock).UTC()
}

func (rt *Runtime) saveRecord() {
	rt.record.clock = rt.Clock.UnixMicro()
	if rt.record == rt.saved {
		return
	}
	stored := codec.AppendString(binary.AppendVarint(nil, rt.record.clock), rt.record.position)
	stored = binary.AppendUvarint(binary.AppendUvarint(stored, rt.record.lastTimer), rt.record.lastSpace)
	rt.State.Set(state.Engine.Key(), stored)
	rt.saved = rt.record
}

// Damaged stops all further commits if reading a stored record has failed, and reports whether it has.
func (rt *Runtime) Damaged(what string, err error) bool {
	if err != nil {
		rt.State.Fail(fmt.Errorf("reading %s: %w", what, err))
	}
	return err != nil
}

// StoredClock returns the clock as of the last Flush, or the zero time.
func StoredClock(store state.Store) time.Time {
	if stored := store.Get(state.Engine.Key()); stored != nil {
		return time.UnixMicro(codec.NewReader(stored).Varint()).UTC()
	}
	return time.Time{}
}
