package window

import (
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/expr"
)

// With shards, each counts and fires for its own groups. It still reads every event's time, and notes which slices have
// events, so windows close and events are late as on one machine.

// whyWhole says why a window's groups cannot be divided among shards, or returns "".
func whyWhole(settings *config.Window, in *input, calls []expr.Aggregate) string {
	size, _ := settings.Extents()
	asks := func(program *expr.Program) bool { return program != nil && in.readsExternal(program) }
	switch {
	case len(settings.GroupBy) == 0:
		return "its window has no group_by"
	case settings.Top != nil:
		return "its window's top compares all groups"
	case slices.ContainsFunc(in.grouping, asks):
		return "its window's group_by reads a query or a get"
	case asks(in.when) || asks(in.time):
		return "its when or its window's time reads a query or a get, and every shard would have to ask it"
	case size.Unit == config.Gap && settings.Idle.Value > 0:
		return "with idle, the sessions of one group decide which events of another are late"
	case (size.Unit == config.Rows || settings.Idle.Value > 0) && in.argumentsAsk(calls):
		return "an aggregate reads a query or a get, and its window's rows or idle depend on whether that fails for any group"
	}
	return ""
}

func (in *input) argumentsAsk(calls []expr.Aggregate) bool {
	return slices.ContainsFunc(calls, func(call expr.Aggregate) bool { return call.Argument != nil && in.readsExternal(call.Argument) })
}

// owns reports whether this shard fires for the group that values begin with.
func (o *output) owns(values []change.Value) bool {
	if !o.rule.IsDivided() {
		return !o.elsewhere
	}
	if o.groups == 1 {
		o.shardKey = values[0].AppendText(o.shardKey[:0])
	} else {
		o.shardKey = change.MapValue(o.names[:o.groups], values[:o.groups]).AppendText(o.shardKey[:0])
	}
	return o.rule.Owns(o.shardKey)
}

// ownsAlike reports whether two rules with the same grouping own the same groups.
func (o *output) ownsAlike(other *output) bool {
	isWhole := o.rule.WhyWhole != ""
	return isWhole == (other.rule.WhyWhole != "") && (isWhole || o.groups == 1 || slices.Equal(o.names[:o.groups], other.names[:o.groups]))
}

// place sorts out which of the rules are on this shard.
func (s *sharedAggregate) place() {
	for _, w := range s.rules {
		w.elsewhere = w.rule.IsElsewhere()
		if !w.elsewhere && !slices.ContainsFunc(s.owners, w.ownsAlike) {
			s.owners = append(s.owners, w.output)
		}
	}
	s.asksForColumns = s.argumentsAsk(s.rules[0].calls) // rules that read lookups share nothing
}

// keeps reports whether any of the rules owns a group. All of them then count its events, but only its owners fire.
func (s *sharedAggregate) keeps(group []change.Value) bool {
	for _, o := range s.owners {
		if o.owns(group) {
			return true
		}
	}
	return false
}

// passOver takes an event of another shard's group. It fills its window and has its number, as on that shard.
func (s *sharedAggregate) passOver(timestamp int64, set ruleSet) {
	if slice := s.sliceOf(s.scale.unitOf(timestamp)); !s.trailing && s.groupIndex.mark(slice, set) {
		s.noteSlice(slice, set)
	}
	s.countRow()
}

// withdraw takes the place of the hook of a rule that is elsewhere. The state may be from when it was here.
func (w *windowRule) withdraw() {
	w.wakeAt(w.space, distantFuture)
	w.openWindows.Add(-w.openWindows.Value())
	w.progress, w.oldest, w.shared.changed = newProgress(w.shared.axis), distantFuture, true
}
