package pattern

import (
	"encoding/binary"

	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

// A transaction's vetoes stay in memory up to this size. More wait in the state.
const (
	vetoBytes    = 1 << 20
	vetoOverhead = 96
)

// vetoes remembers the absent events of the present moment by queue, for the matches that enter their gap later in it.
type vetoes struct {
	runtime    *runtime.Runtime
	space      *keyspace.Space
	nextSerial func() uint64

	moment  uint64
	byQueue map[string][][]byte
	bytes   int
	prefix  []byte // of those in the state, if there are any
	stored  uint64
}

func (v *vetoes) any() bool { return v.bytes > 0 && v.moment == v.runtime.Cycle.Serial }

// add notes an event. It needs no content if it vetoes every match in the queue.
func (v *vetoes) add(queue, content []byte) {
	if !v.any() {
		v.forget()
		v.moment = v.runtime.Cycle.Serial
	}
	switch known := v.byQueue[string(queue)]; {
	case content == nil && known != nil:
	case v.bytes < vetoBytes:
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

func (v *vetoes) forget() {
	if v.prefix != nil {
		v.space.Discard(v.prefix)
	}
	clear(v.byQueue)
	if v.bytes > vetoBytes/64 { // clearing a large map again and again would be slow
		v.byQueue = nil
	}
	v.bytes, v.prefix, v.stored = 0, nil, 0
}
