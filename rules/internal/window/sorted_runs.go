package window

import (
	"encoding/binary"
	"iter"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/keyspace"
)

// sortKeys is the first byte of the keys, in any space, that hold sorted runs. They never outlast a cycle.
const sortKeys = 's'

const maxMergedRuns = 128

// sortedRun is items that a sorter has spilled to the store, in order.
type sortedRun struct {
	keyspace.Run
	merges uint8 // how many its items have been through
}

// spill writes the items as a run. It merges runs of one length once there are as many as can be read together.
func (s *sorter) spill() {
	s.sort()
	s.writeRun(0, s.inMemory)
	s.release()
	together := min(max(s.budget.sorting.limit/(keyspace.RunChunkBytes+s.largest), 2), maxMergedRuns)
	for from := len(s.runs) - together; from >= 0 && s.runs[from].merges == s.runs[len(s.runs)-1].merges; from = len(s.runs) - together {
		merged := s.runs[from:]
		s.runs = s.runs[:from:from]
		s.writeRun(merged[0].merges+1, func(write func(*item) bool) { s.merge(merged, write) })
	}
}

func (s *sorter) writeRun(merges uint8, items iter.Seq[*item]) {
	s.budget.lastRun++
	prefix := binary.BigEndian.AppendUint32([]byte{sortKeys}, s.budget.lastRun)
	s.runs = append(s.runs, sortedRun{keyspace.WriteRun(s.space, prefix, items, s.appendItem), merges})
}

func (s *sorter) appendItem(dst []byte, it *item) []byte {
	rt := s.runtime
	dst = rt.AppendValue(rt.AppendValue(codec.AppendString(dst, it.key), it.rank), change.BoolValue(it.rankFailed))
	return rt.AppendValue(dst, change.ListValue(it.values))
}

func (s *sorter) readItem(r *codec.Reader) item {
	rt := s.runtime
	return item{key: r.String(), rank: rt.ReadValue(r), rankFailed: rt.ReadValue(r).Bool(), values: rt.ReadValue(r).Items()}
}

// merge visits the runs' items in order until visit returns false, and deletes the runs.
func (s *sorter) merge(sorted []sortedRun, visit func(*item) bool) {
	runs := make([]keyspace.Run, len(sorted))
	for i := range sorted {
		runs[i] = sorted[i].Run
	}
	last, begun := "", false
	for next := range keyspace.MergeRuns(runs, s.readItem, s.compare) {
		if (!begun || next.key != last) && !visit(next) {
			break
		}
		last, begun = next.key, true
	}
	for _, run := range runs {
		run.Delete()
	}
}
