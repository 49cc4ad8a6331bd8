package channel

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"ecad/internal/codec"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

const (
	defaultLedgerBytes = 16 << 20
	entryOverhead      = 160
	// keptEntries bounds what is held on to between moments.
	keptEntries = 1024
)

type resultState uint8

const (
	absent     resultState = iota
	undecided              // where failed
	present                // the text is the data
	unreadable             // where holds, and data failed
)

// outcome is a result at one point. For a failure, the text is the cause.
type outcome struct {
	state resultState
	text  string
}

func (o outcome) exists() bool { return o.state >= present }

// entry is one result on both sides of a moment.
type entry struct {
	key           string // the rows' identities, the packed parameters, then the rows whose key may repeat
	paramsAt      int
	rowsAt        int
	partition     string
	before, after outcome
}

// ledger holds the results that a moment has touched. When they outgrow memory, they all move to the state.
type ledger struct {
	runtime *runtime.Runtime
	space   *keyspace.Space
	entries []entry
	places  map[string]int
	bytes   int
	prefix  []byte // of the stored entries; nil while they are in memory
	key     []byte
}

var spillsKey = []byte{0}

func (l *ledger) claim(rule *runtime.Rule) {
	l.runtime, l.places = rule.Runtime, map[string]int{}
	l.space = rule.Space(keyspace.Claim{Name: "channel/ledger/" + rule.Name, Fingerprint: "1"})
}

// enter notes a result. One that is found before a change is gone unless it is found after it too.
func (l *ledger) enter(combination, params, rows []byte, partition string, p phase, result outcome) {
	l.key = append(append(append(append(l.key[:0], l.prefix...), combination...), params...), rows...)
	e := entry{paramsAt: len(combination), rowsAt: len(combination) + len(params), partition: partition}
	if p == before {
		e.before = result
	} else {
		e.after = result
	}
	if l.prefix != nil {
		if stored := l.space.Get(l.key); stored != nil {
			first := l.decode(nil, stored)
			e.before, e.partition = first.before, first.partition
		}
		l.space.Set(l.key, e.encode())
		return
	}
	if at, known := l.places[string(l.key)]; known {
		l.entries[at].after = e.after
	} else {
		e.key = string(l.key)
		l.places[e.key], l.entries = len(l.entries), append(l.entries, e)
		l.bytes += len(e.key) + len(partition) + entryOverhead
	}
	l.bytes += len(result.text)
	if l.bytes > cmp.Or(l.runtime.CacheBytes, defaultLedgerBytes) {
		l.spill()
	}
}

func (l *ledger) spill() {
	spills, _ := binary.Uvarint(l.space.Get(spillsKey))
	l.prefix = binary.AppendUvarint(nil, spills+1)
	l.space.Set(spillsKey, l.prefix)
	l.drainMemory(func(e *entry) { l.space.Set(append(slices.Clip(l.prefix), e.key...), e.encode()) })
}

func (e *entry) encode() []byte {
	stored := codec.AppendString(binary.AppendUvarint(binary.AppendUvarint(nil, uint64(e.paramsAt)), uint64(e.rowsAt)), e.partition)
	for _, side := range [...]outcome{e.before, e.after} {
		stored = codec.AppendString(append(stored, byte(side.state)), side.text)
	}
	return stored
}

func (l *ledger) decode(key, stored []byte) entry {
	r := codec.NewReader(stored)
	return entry{string(key), int(r.Uvarint()), int(r.Uvarint()), r.String(), outcome{resultState(r.Byte()), r.String()}, outcome{resultState(r.Byte()), r.String()}}
}

// drain visits the entries in the order of their keys, and leaves none.
func (l *ledger) drain(visit func(*entry)) {
	if l.prefix == nil {
		l.drainMemory(visit)
		return
	}
	l.space.ScanPrefix(l.prefix, func(key, stored []byte) bool {
		e := l.decode(key[len(l.prefix):], stored)
		visit(&e)
		return l.runtime.State.Err() == nil
	})
	l.space.Discard(l.prefix)
	l.prefix = nil
}

func (l *ledger) drainMemory(visit func(*entry)) {
	order := make([]*entry, len(l.entries))
	for i := range order {
		order[i] = &l.entries[i]
	}
	slices.SortFunc(order, func(a, b *entry) int { return strings.Compare(a.key, b.key) })
	for _, e := range order {
		visit(e)
	}
	l.bytes = 0
	if len(l.entries) > keptEntries {
		l.entries, l.places = nil, map[string]int{}
		return
	}
	clear(l.places)
	l.entries = slices.Delete(l.entries, 0, len(l.entries))
}
