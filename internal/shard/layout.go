package shard

import (
	"maps"
	"math"
)

// Layout is what the reader's state says of the shards. It is stored as JSON, and every member learns it from the state topic.
type Layout struct {
	// Log is the log's random name.
	Log   string `json:"log"`
	Count int    `json:"count"`
	// Begun means that each shard has had a state, so a missing one is lost. Until then a shard without one takes its
	// parent's, among so many Parents; with 0 Parents it begins empty.
	Begun   bool `json:"begun,omitempty"`
	Parents int  `json:"parents,omitempty"`
	// Restart is where a shard may go on that has lost its state or its part of the log, since a person has accepted that.
	// It is nil again once all shards are past it.
	Restart *Link `json:"restart,omitempty"`
	Notices
}

// Notices are what shards must act on ahead of their log, since one that is stuck might never get there. Their maps are
// replaced, never changed.
type Notices struct {
	// Resumed has, for a sink, the chunks that the log had just after its last resume. Earlier pauses hold nothing back.
	Resumed map[string]uint64 `json:"resumed,omitempty"`
	// Halted has, for a rule that is paused with --now, the chunks that the log had just after that pause, or Unlogged.
	Halted map[string]uint64 `json:"halted,omitempty"`
	// Reloads rises when the sinks' settings are to be read again.
	Reloads uint64 `json:"reloads,omitempty"`
}

// Unlogged is the place of a command that the reader has yet to reach.
const Unlogged = math.MaxUint64

// Equal reports whether they say the same.
func (n Notices) Equal(other Notices) bool {
	return n.Reloads == other.Reloads && maps.Equal(n.Resumed, other.Resumed) && maps.Equal(n.Halted, other.Halted)
}

// Place is a place in the log, between two steps.
type Place struct {
	// Frame is where a frame begins, and Records is how many of its records come before the place.
	Frame   Link `json:"frame"`
	Records int  `json:"records,omitempty"`
	// Offset is where to look for the frame in the log topic.
	Offset int64 `json:"offset"`
}

// Link sums up all chunks before one.
type Link struct {
	// Chunks counts them, and so is that one's number.
	Chunks uint64 `json:"chunks"`
	Bytes  uint64 `json:"bytes"`
	// CRC tells two logs apart that have the same name and length, as after the reader's state was restored.
	CRC uint32 `json:"crc"`
}

// Progress is what a store says of the shard that it belongs to. It is stored as JSON.
type Progress struct {
	ID
	// Log is the Layout's, and Place is in that log.
	Log   string `json:"log"`
	Place Place  `json:"place"`
	// Restarted is the last Restart of a Layout that it has passed.
	Restarted *Link `json:"restarted,omitempty"`
	// Unpruned means that the rules' state still has other shards' keys.
	Unpruned bool `json:"unpruned,omitempty"`
	// Sealed means that its queues are empty and that it takes no more steps, so its children may copy it.
	Sealed bool `json:"sealed,omitempty"`
}

// HasPassed reports whether it has replayed what a Layout's Restart leads to.
func (p *Progress) HasPassed(restart Link) bool { return p.Restarted != nil && *p.Restarted == restart }
