package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"ecad/sinks"
)

// Away is the State of a shard that does not answer.
const Away State = "away"

// ShardStatus describes a shard's replay of the reader's log, and its part of the sums.
type ShardStatus struct {
	Index int `json:"index"`
	// Member is empty if none runs it.
	Member string `json:"member,omitempty"`
	State  State  `json:"state"`
	// Cause says why the state is not streaming.
	Cause string `json:"cause,omitempty"`
	// The figures are 0 while it is Away. LagChunks counts the chunks of the log that it has not replayed.
	LagChunks   uint64  `json:"lag_chunks"`
	LagSeconds  float64 `json:"lag_seconds"`
	Queued      int64   `json:"queued"`
	DeadLetters int64   `json:"dead_letters"`
	OutboxBytes int64   `json:"outbox_bytes"`
}

// AddAwayShard lists a shard whose figures the reader's status lacks.
func (s *Status) AddAwayShard(index int, member, cause string) {
	const remedy = "wait, if it is moving to another member; else see to what keeps it away"
	warnings := s.Source.Warnings
	s.Source.Warnings = append(warnings, Warning{
		Cause:  fmt.Sprintf("shard %d does not answer, so the figures of rules, sinks and dead letters lack its part: %s", index, cause),
		Remedy: remedy, LikePrevious: len(warnings) > 0 && warnings[len(warnings)-1].Remedy == remedy,
	})
	s.Shards = append(s.Shards, ShardStatus{Index: index, Member: member, State: Away, Cause: cause})
}

// AddShard lists a shard in the reader's status, and adds its own status to the figures there.
func (s *Status) AddShard(index int, member string, lagChunks uint64, own *Status) {
	shard := ShardStatus{
		Index: index, Member: member, State: own.Source.State, Cause: own.Source.Cause, LagChunks: lagChunks, LagSeconds: own.Source.LagSeconds,
		DeadLetters: own.DeadLetters, OutboxBytes: own.OutboxBytes,
	}
	s.DeadLetters, s.OutboxBytes = s.DeadLetters+own.DeadLetters, s.OutboxBytes+own.OutboxBytes
	s.Source.LagSeconds, s.Source.BusySeconds = max(s.Source.LagSeconds, own.Source.LagSeconds), max(s.Source.BusySeconds, own.Source.BusySeconds)
	if room := own.DiskRoomBytes; room != nil && (s.DiskRoomBytes == nil || *room < *s.DiskRoomBytes) {
		s.DiskRoomBytes = room
	}
	if own.Source.State == Blocked {
		own.Source.Warnings = append(own.Source.Warnings, Warning{Cause: own.Source.Cause, Remedy: "see to that before the log topic's retention stops the reader too"})
	}
	for _, warning := range own.Source.Warnings {
		// What the shards have in common is said once, and not at all if the reader has said it.
		if !slices.ContainsFunc(s.Source.Warnings, func(known Warning) bool { return known.isSameAs(warning) }) {
			s.Source.Warnings = append(s.Source.Warnings, Warning{Cause: fmt.Sprintf("shard %d: %s", index, warning.Cause), Remedy: warning.Remedy})
		}
	}
	for _, outage := range own.LookupsDown {
		if !slices.ContainsFunc(s.LookupsDown, func(known LookupOutage) bool { return known.Rule == outage.Rule && known.Lookup == outage.Lookup }) {
			s.LookupsDown = append(s.LookupsDown, outage)
		}
	}
	// A shard that is behind a reload may have other rules and sinks than the reader.
	addByName(s.Rules, own.Rules, func(r *RuleStatus) string { return r.Name }, (*RuleStatus).add)
	addByName(s.Sinks, own.Sinks, func(k *SinkStatus) string { return k.Name }, (*SinkStatus).add)
	for _, sink := range own.Sinks {
		shard.Queued += sink.Queued
	}
	s.Shards = append(s.Shards, shard)
}

func (w Warning) isSameAs(other Warning) bool {
	return w.Remedy == other.Remedy && strings.HasSuffix(w.Cause, other.Cause)
}

func addByName[T any](sums, parts []T, nameOf func(*T) string, add func(sum, part *T)) {
	byName := make(map[string]*T, len(parts))
	for i := range parts {
		byName[nameOf(&parts[i])] = &parts[i]
	}
	for i := range sums {
		if part := byName[nameOf(&sums[i])]; part != nil {
			add(&sums[i], part)
		}
	}
}

func (r *RuleStatus) add(part *RuleStatus) {
	r.Fired, r.Failed, r.DeadLetters = r.Fired+part.Fired, r.Failed+part.Failed, r.DeadLetters+part.DeadLetters
	if part.LastFiredAt.After(r.LastFiredAt) {
		r.LastFiredAt = part.LastFiredAt
	}
	if part.LastErrorAt.After(r.LastErrorAt) {
		r.LastError, r.LastErrorAt = part.LastError, part.LastErrorAt
	}
	if r.Holding == nil {
		r.Holding = maps.Clone(part.Holding)
		return
	}
	for what, count := range part.Holding {
		if part.isHeldByEach(what) {
			r.Holding[what] = max(r.Holding[what], count)
		} else {
			r.Holding[what] += count
		}
	}
}

// isHeldByEach is true of what the shards do not divide: a channel's recent rows, and the spans of time in which a rule
// has groups. Sessions have no gauge of groups, since each open window is one group's.
func (r *RuleStatus) isHeldByEach(what string) bool {
	_, hasGroups := r.Holding["groups"]
	return what == "recent_rows" || what == "open_windows" && hasGroups
}

func (k *SinkStatus) add(part *SinkStatus) {
	k.Queued, k.QueuedBytes, k.OldestSeconds = k.Queued+part.Queued, k.QueuedBytes+part.QueuedBytes, max(k.OldestSeconds, part.OldestSeconds)
	k.Settled, k.DeadLetters, k.BlockedKeys = k.Settled+part.Settled, k.DeadLetters+part.DeadLetters, k.BlockedKeys+part.BlockedKeys
	k.FailedAttempts, k.Superseded = k.FailedAttempts+part.FailedAttempts, k.Superseded+part.Superseded
	// The error that goes with the worst state says what to mend.
	worstLast := []sinks.State{sinks.OK, sinks.Retrying, sinks.Held}
	if cmp.Or(slices.Index(worstLast, part.State)-slices.Index(worstLast, k.State), part.LastErrorAt.Compare(k.LastErrorAt)) > 0 {
		k.State, k.LastError, k.LastErrorAt = part.State, part.LastError, part.LastErrorAt
	}
}

// AddSamples adds a shard's actions and lag to the reader's samples. The two sample at different instants, so each
// second takes the shard's last one before it, which is there already when the reader's is first asked for.
func AddSamples(samples, ofShard []Sample) {
	for i := range samples {
		sample := &samples[i]
		for len(ofShard) > 1 && !ofShard[1].Time.After(sample.Time) {
			ofShard = ofShard[1:]
		}
		if len(ofShard) > 0 && !ofShard[0].Time.After(sample.Time) && sample.Time.Sub(ofShard[0].Time) < SampleReach {
			sample.Actions, sample.LagSeconds = math.Round(10*(sample.Actions+ofShard[0].Actions))/10, max(sample.LagSeconds, ofShard[0].LagSeconds)
		}
	}
}

// SampleReach is how much earlier than the reader's a shard's sample may be, to count for it.
const SampleReach = 2 * time.Second
