package monitor

import "time"

// ClusterStatus describes the members, as one of them knows them.
type ClusterStatus struct {
	// Member is the id of the one that made this status. It is empty if a command made it without a daemon.
	Member  string         `json:"member,omitempty"`
	Topic   string         `json:"topic"`
	Members []MemberStatus `json:"members"`
}

// FromStandby reports whether a standby made the status, because no active member answered. It then has only the
// source's name and state, and the cluster.
func (s *Status) FromStandby() bool { return s.Cluster != nil && s.Source.State == Standby }

// MemberStatus is what a member says of itself.
type MemberStatus struct {
	ID   string `json:"id"`
	URL  string `json:"url,omitempty"` // empty if listen is off
	Role Role   `json:"role"`
	// Since is when it took that role.
	Since time.Time `json:"since,omitzero"`
	// Ready is what its /readyz says, and Cause why it is not.
	Ready bool   `json:"ready"`
	Cause string `json:"cause,omitempty"`
	// OtherRules means that a standby's config has other rules or tables than those in force, so a takeover changes them.
	OtherRules bool `json:"other_rules,omitempty"`
	// LagRecords counts the offsets of the state topic that it has not read. LagSeconds is how long ago it last had none.
	LagRecords int64   `json:"lag_records"`
	LagSeconds float64 `json:"lag_seconds"`
	// Progress goes from 0 to 1 while its role is Rebuilding.
	Progress float64 `json:"progress,omitempty"`
	// Terms counts the times that it has become active, since its process began.
	Terms uint64 `json:"terms"`
	// ShardCount is its cluster.shards, unless that is 1, and Shards are those that it is dealt.
	ShardCount int           `json:"shard_count,omitempty"`
	Shards     []MemberShard `json:"shards,omitempty"`
}

// MemberShard is a shard as the member that is dealt it sees it.
type MemberShard struct {
	Index int        `json:"index"`
	State ShardState `json:"state"`
	// Cause says what it is waiting for.
	Cause string `json:"cause,omitempty"`
	// Since is when it took that state.
	Since time.Time `json:"since,omitzero"`
}

// ShardState says what a member does with a shard.
type ShardState string

// The states.
const (
	ShardRunning   ShardState = "running"
	ShardStarting  ShardState = "starting"
	ShardFollowing ShardState = "following" // it catches up, so that the shard can move here
)

// Role says what a member is doing.
type Role string

// The roles.
const (
	RoleActive     Role = "active"
	RoleStandby    Role = "standby"
	RoleRebuilding Role = "rebuilding" // it reads the state topic from its start
)
