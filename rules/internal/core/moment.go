package core

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/codec"
)

// Moment is what is being handled: a transaction, a timer, an external event or a part of a backfill. Rules
// finish with one, its derived events included, before the next begins.
type Moment struct {
	// Commit is what expressions see as txn.
	Commit change.Commit
	// End is the position after the last transaction. It is nil where there is no log.
	End change.Position
	// Serial rises with each moment, so that an operator can tell whether it has seen this one. It is not stored.
	Serial uint64
	// Latest marks the last event that it delivered, or else the first row of a backfill's part. Timers of one due
	// time, a retry and its transaction, and the parts of a backfill differ in nothing else, so a firing that sums
	// up a moment needs it in its Identity.
	Latest Mark

	cause    cause
	token    []byte // for a moment that is no transaction, what tells it from others at its time
	prepared bool   // the parts below are those of this moment
	identity []byte
	time     []byte // the envelope's attributes, as JSON
	origin   []byte
}

// Mark identifies an occurrence or an action among all, whenever and wherever it is computed.
type Mark [16]byte

func markOf(identity []byte) Mark {
	sum := sha256.Sum256(identity)
	return Mark(sum[:len(Mark{})])
}

func (rt *Runtime) begin(commit change.Commit, token []byte) {
	m := &rt.Moment
	m.Commit, m.token, m.prepared, m.cause = commit, token, false, byRequest
	m.Serial, m.Latest = m.Serial+1, Mark{}
}

// prepare computes what all of a moment's actions share. Most moments of a selective rule have none.
func (rt *Runtime) prepare() *Moment {
	m := &rt.Moment
	if m.prepared {
		return m
	}
	m.prepared = true
	m.identity = binary.AppendVarint(codec.AppendString(m.identity[:0], rt.Config.Source.Name.Value), m.Commit.Time.UnixMicro())
	m.identity = codec.AppendBytes(m.identity, m.token)
	if len(m.token) == 0 {
		m.identity = codec.AppendString(m.identity, m.Commit.Position)
	}
	m.time = m.Commit.Time.UTC().AppendFormat(append(m.time[:0], `,"time":"`...), time.RFC3339Nano)
	m.time = append(m.time, `","datacontenttype":"application/json","sequence":"`...)
	m.origin = append(m.origin[:0], '"')
	if m.Commit.ID != "" {
		m.origin = change.AppendJSONString(append(m.origin, `,"txid":`...), m.Commit.ID)
	}
	m.origin = change.AppendJSONString(append(m.origin, `,"position":`...), m.Commit.Position)
	return m
}

// end runs all that the moment has set off.
func (rt *Runtime) end() {
	for rt.runHooks(AfterRows, nil) || rt.deliverEvents() || rt.runHooks(Between, nil) {
		if rt.State.Err() != nil {
			return
		}
	}
}

// Phase says when in a moment a Hook runs.
type Phase uint8

const (
	// AfterRows follows the row rules of the hook's priority, and comes again after derived events.
	AfterRows Phase = iota
	// Between follows all of a moment's rules and derived events.
	Between
	phases
)

// Hook is work that a rule does once for a moment, however often it was touched.
type Hook struct {
	rule    *Rule
	phase   Phase
	run     func()
	touched bool
}

// NewHook makes a hook. Those of one phase run by their rules' priority, then in file order.
func (r *Rule) NewHook(phase Phase, run func()) *Hook { return &Hook{rule: r, phase: phase, run: run} }

// Touch has the hook run before the present moment ends.
func (h *Hook) Touch() {
	if !h.touched {
		h.touched = true
		touched := &h.rule.Runtime.touched[h.phase]
		*touched = append(*touched, h)
	}
}

// runHooks runs the touched hooks; with a level, only those of a higher priority.
func (rt *Runtime) runHooks(phase Phase, before *level) (ran bool) {
	touched := rt.touched[phase]
	if len(touched) == 0 {
		return false
	}
	slices.SortStableFunc(touched, func(a, b *Hook) int { return a.rule.rank - b.rule.rank })
	due := 0
	for ; due < len(touched) && (before == nil || touched[due].rule.Priority > before.priority); due++ {
		touched[due].touched = false
		touched[due].run()
	}
	rt.touched[phase] = slices.Delete(rt.touched[phase], 0, due)
	return due > 0
}
