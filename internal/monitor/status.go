// Package monitor holds what people may know of a daemon without waiting for it: the parts of a status, the state of
// the connection, the last minutes' rates, and the activity: recent transactions and firings.
package monitor

import (
	"time"

	"ecad/rules"
	"ecad/sinks"
)

// Status is what `ecad status`, the metrics and the console show.
type Status struct {
	Source      SourceStatus     `json:"source"`
	Rules       []RuleStatus     `json:"rules"`
	Sinks       []SinkStatus     `json:"sinks"`
	Backfills   []BackfillStatus `json:"backfills"`
	Copies      []CopyStatus     `json:"copies"`
	Withheld    []WithheldColumn `json:"withheld"`
	DeadLetters int64            `json:"dead_letters"`
	// OutboxBytes counts queued actions and dead letters, against MaxOutbox.
	OutboxBytes int64 `json:"outbox_bytes"`
	MaxOutbox   int64 `json:"max_outbox"`
	// DiskRoomBytes is what the disk of data_dir takes before reading stops. It is nil if the disk does not tell.
	DiskRoomBytes *int64 `json:"disk_room_bytes,omitempty"`
	// MemoryBytes is about the daemon's resident size, against MaxMemory. It is 0 if no daemon runs.
	MemoryBytes int64 `json:"memory_bytes"`
	MaxMemory   int64 `json:"max_memory"`
	// WaitingCommands counts the pauses and HTTP events whose place in the log is not reached yet.
	WaitingCommands uint64       `json:"waiting_commands"`
	Reload          ReloadStatus `json:"reload"`
	// LookupsDown lists the query and get lookups whose service does not answer.
	LookupsDown []LookupOutage `json:"lookups_down"`
	// Wildcards is nil if no rule has one.
	Wildcards *WildcardStatus `json:"wildcards,omitempty"`
	// Feeds is nil without any.
	Feeds []FeedStatus `json:"feeds,omitempty"`
	// Cluster is nil without one.
	Cluster *ClusterStatus `json:"cluster,omitempty"`
	// Shards is nil without any. The figures above cover those that are not Away.
	Shards []ShardStatus `json:"shards,omitempty"`
}

// WildcardStatus counts the tables that wildcards match.
type WildcardStatus struct {
	Watched int `json:"watched"`
	// New tables have not had their rows shown yet. Each that is LeftOut has a warning.
	New     int `json:"new"`
	LeftOut int `json:"left_out"`
}

// SourceStatus describes the reading of the log.
type SourceStatus struct {
	Name  string    `json:"name"`
	URL   string    `json:"url"` // without credentials
	State State     `json:"state"`
	Since time.Time `json:"since,omitzero"`
	// Cause says why the state is not streaming.
	Cause         string    `json:"cause,omitempty"`
	Position      string    `json:"position"`
	Clock         time.Time `json:"clock,omitzero"`
	LagBytes      int64     `json:"lag_bytes"`
	LagSeconds    float64   `json:"lag_seconds"`
	RetainedBytes int64     `json:"retained_bytes"`
	// BusySeconds is how long the rules have been at one transaction, timer or event, if that is over a second.
	BusySeconds float64 `json:"busy_seconds,omitempty"`
	// Warnings are about the watched tables, the clock, lookups, and a step that takes long.
	Warnings []Warning `json:"warnings,omitempty"`
	// KeepsLog is false on MySQL, which purges its log by age whatever ecad has read.
	KeepsLog bool `json:"-"`
	// Since this process began.
	Transactions uint64 `json:"transactions"`
	Writes       uint64 `json:"writes"`
	Reconnects   uint64 `json:"reconnects"`
}

// RuleStatus describes a rule.
type RuleStatus struct {
	rules.Status
	Paused      bool  `json:"paused"`
	DeadLetters int64 `json:"dead_letters"`
}

// SinkStatus describes a sink and its queue.
type SinkStatus struct {
	Name        string      `json:"name"`
	Kind        string      `json:"kind"`
	State       sinks.State `json:"state"`
	Paused      bool        `json:"paused"`
	Queued      int64       `json:"queued"`
	QueuedBytes int64       `json:"queued_bytes"`
	// OldestSeconds is how long the first action has been queued.
	OldestSeconds float64 `json:"oldest_seconds"`
	// Settled counts the actions that have left the queue: delivered, dead or discarded.
	Settled        int64     `json:"settled"`
	DeadLetters    int64     `json:"dead_letters"`
	FailedAttempts uint64    `json:"failed_attempts"`
	Superseded     uint64    `json:"superseded"` // retried dead letters that gave way to newer writes
	BlockedKeys    int       `json:"blocked_keys"`
	LastError      string    `json:"last_error,omitempty"`
	LastErrorAt    time.Time `json:"last_error_at,omitzero"`
}

// ReloadStatus describes the reload that is under way, and the outcome of the last.
type ReloadStatus struct {
	State    ReloadState `json:"state"`
	At       time.Time   `json:"at,omitzero"`
	Error    string      `json:"error,omitempty"` // the previous rules are still in force
	Failures uint64      `json:"failures"`
}

// ReloadState says how far a change of plan has come. Package rollout describes the way through them.
type ReloadState string

// The states.
const (
	ReloadIdle       ReloadState = "idle"
	ReloadChecking   ReloadState = "checking"
	ReloadPreparing  ReloadState = "preparing"
	ReloadCopying    ReloadState = "copying"
	ReloadCatchingUp ReloadState = "catching_up"
	ReloadSwitching  ReloadState = "switching"
)

// Warning is something that may make actions wrong, late or missing.
type Warning struct {
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
	// LikePrevious means that the warning before this one says the same of another table or shard.
	LikePrevious bool `json:"like_previous,omitempty"`
}

// LookupOutage is a lookup that fails without waiting, since its service is down.
type LookupOutage struct {
	Rule   string    `json:"rule"`
	Lookup string    `json:"lookup"`
	Since  time.Time `json:"since"`
	Cause  string    `json:"cause"`
}

// BackfillStatus describes a backfill that is not finished.
type BackfillStatus struct {
	Rule      string `json:"rule"`
	Rows      int64  `json:"rows"`
	Estimated int64  `json:"estimated_rows"` // the database's guess for the tables so far; 0 until the first rows are read
	// Table is the one that is being read. Tables counts it, those that are done and those that wait.
	Table      string `json:"table,omitempty"`
	Tables     int    `json:"tables"`
	TablesDone int    `json:"tables_done"`
	// Requests are served in this order.
	Requests  []BackfillRequest `json:"requests"`
	LastError string            `json:"last_error,omitempty"`
}

// BackfillRequest says what a part of a backfill covers.
type BackfillRequest struct {
	Tables []string `json:"tables,omitempty"` // as they were asked for; none for all of the rule's
	Where  string   `json:"where,omitempty"`
	// Automatic is set if ecad has chosen the tables itself.
	Automatic  bool `json:"automatic,omitempty"`
	TablesLeft int  `json:"tables_left"`
}

// CopyStatus describes the copy of a table.
type CopyStatus struct {
	Table string    `json:"table"`
	State CopyState `json:"state"`
	Rows  int64     `json:"rows"`
	// Estimated is the size of the table, while its snapshot is being read.
	Estimated int64 `json:"estimated,omitempty"`
	// Tables counts the copies that are being taken in a row, this one too, and TablesDone those before it.
	Tables     int `json:"tables,omitempty"`
	TablesDone int `json:"tables_done,omitempty"`
}

// CopyState says how far a copy has come.
type CopyState string

// The states.
const (
	CopyMissing CopyState = "missing"
	CopyTaking  CopyState = "taking"
	CopyWaiting CopyState = "waiting" // for the log to reach its snapshot
	CopyCurrent CopyState = "current"
	CopyStale   CopyState = "stale" // in use until it is taken anew
)

// WithheldColumn is redacted though the config does not name it.
type WithheldColumn struct {
	Table  string `json:"table"`
	Column string `json:"column"`
	Cause  string `json:"cause"` // and the remedy
}
