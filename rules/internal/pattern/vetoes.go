package pattern

import (
	"encoding/binary"

	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

// A cycle's vetoes stay in memory up to maxVetoBytes. Further ones go to the state.
const (
	maxVetoBytes = 1 << 20
	vetoOverhead = 96
)

// vetoes holds the current cycle's vetoes by queue. A veto also applies to a match that only reaches the absent step
// later in the same cycle.
type vetoes struct {
	runtime    *runtime.Runtime
	space      *keyspace.Space
	nextSerial func() uint64

	cycle   uint64
	byQueue map[string][][]byte
	bytes   int
	prefix  []byte // of those in the state, if there are any
	stored  uint64
}

func (v *vetoes) inThisCycle() bool { return v.bytes > 0 && v.cycle == v.runtime.Cycle.Serial }

// add records a veto. content is the encoded event, or nil if it vetoes every match in the queue.
func (v *vetoes) add(queue, content []byte) {
	if !v.inThisCycle() {
		v.reset()
		v.cycle = v.runtime.Cycle.Serial
	}
	switch known := v.byQueue[string(queue)]; {
	case content == nil && known != nil:
	case v.bytes < maxVetoBytes:
		if v.byQueue == nil {
			v.byQueue = map[string][][]byte{}
		}
		v.byQueue[string(queue)] = append(known, content)
		v.bytes += len(queue) + len(content) + vetoOverhead
	default:
		if v.prefix == nil {
			v.prefix = numberKey(vetoKeys, v.nextSerial())
		}
		v.stored++
		v.space.Set(binary.AppendUvarint(v.key(queue), v.stored), content)
	}
}

func (v *vetoes) key(queue []byte) []byte {
	return append(v.prefix[:len(v.prefix):len(v.prefix)], queue...)
}

// find reports whether one of the queue's events passes the test.
func (v *vetoes) find(queue []byte, test func(content []byte) bool) (found bool) {
	for _, content := range v.byQueue[string(queue)] {
		if test(content) {
			return true
		}
	}
	if v.prefix != nil {
		v.space.ScanPrefix(v.key(queue), func(_, content []byte) bool {
			found = test(content)
			return !found
		})
	}
	return found
}

func (v *vetoes) reset() {
	if v.prefix != nil {
		v.space.Discard(v.prefix)
	}
	clear(v.byQueue)
	if v.bytes > maxVetoBytes/64 { // clearing a large map again and again would be slow
		v.byQueue = nil
	}
	v.bytes, v.prefix, v.stored = 0, nil, 0
}
