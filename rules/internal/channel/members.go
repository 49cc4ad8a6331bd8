package channel

import (
	"bytes"
	"encoding/binary"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/tablecopy/index"
)

// member is a subscription as it is held in memory.
type member struct {
	params []byte // packed
	id     []byte
	broker int // an index into subscriptions.brokers; 0 is no broker
}

// memberSet holds members, sorted so that those with the same parameters are adjacent.
type memberSet struct {
	sortedSet
	item []byte
}

func (s *memberSet) encode(m member) []byte {
	s.item = append(binary.AppendUvarint(codec.AppendBytes(s.item[:0], m.params), uint64(m.broker)), m.id...)
	return s.item
}

func decodeMember(item []byte) member {
	r := codec.NewReader(item)
	return member{params: r.Bytes(), broker: int(r.Uvarint()), id: r.Rest()}
}

// eachWithParams visits the members that have the parameters.
func (s *memberSet) eachWithParams(params []byte, visit func(member) bool) {
	s.item = codec.AppendBytes(s.item[:0], params)
	s.from(s.item, func(item []byte) bool { return bytes.HasPrefix(item, s.item) && visit(decodeMember(item)) })
}

func (s *memberSet) hasParams(params []byte) (found bool) {
	s.eachWithParams(params, func(member) bool { found = true; return false })
	return found
}

func (s *memberSet) contains(m member) (found bool) {
	if s.len > 0 {
		_, _, found = s.search(s.encode(m))
	}
	return found
}

// eachParams visits the distinct parameters.
func (s *memberSet) eachParams(visit func(params []byte)) {
	var last []byte
	s.from(nil, func(item []byte) bool {
		if params := decodeMember(item).params; last == nil || !bytes.Equal(params, last) {
			last = params
			visit(params)
		}
		return true
	})
}

// paramsIndex finds the distinct parameters that may match the bound rows. An item is an index entry, the packed
// parameters, and the entry's length.
type paramsIndex struct {
	plan    *index.Plan
	classes index.Classes
	items   sortedSet
	item    []byte
}

func (x *paramsIndex) update(packed []byte, params change.Value, present bool) {
	x.plan.Entries(params, func(entry []byte) {
		x.item = binary.BigEndian.AppendUint16(append(append(x.item[:0], entry...), packed...), uint16(len(entry)))
		if present {
			x.classes.Add(entry)
			x.items.add(x.item)
		} else {
			x.items.remove(x.item)
		}
	})
}

// candidates may visit some parameters twice. The plan must have the index's signature.
func (x *paramsIndex) candidates(plan *index.Plan, frame *expr.Frame, probe *index.Probe, visit func(packed []byte)) {
	plan.Probe(frame, &x.classes, probe)
	if probe.All {
		probe.Ranges = append(probe.Ranges, index.Range{})
	}
	for i := range probe.Ranges {
		r := &probe.Ranges[i]
		x.items.from(r.From, func(item []byte) bool {
			if r.To != nil && bytes.Compare(item, r.To) >= 0 {
				return false
			}
			if r.Admits(item) {
				end := len(item) - 2
				visit(item[binary.BigEndian.Uint16(item[end:]):end])
			}
			return true
		})
	}
}
