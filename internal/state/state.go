// Package state is the ordered key-value view through which the evaluator keeps what must survive a restart.
package state

import "bytes"

// Store holds state that becomes durable together with the source position. It is for one goroutine, and reads
// its own writes. A failure is remembered, and keeps everything written since the last commit from being stored,
// so callers need not check each step.
type Store interface {
	// Get returns a copy of the value, or nil if there is none.
	Get(key []byte) []byte
	// Set copies both slices.
	Set(key, value []byte)
	Delete(key []byte)
	// Scan visits the keys in [from, to) as they were when it began, until visit returns false. The slices are
	// valid only during the visit, which may read, write and scan.
	Scan(from, to []byte, visit func(key, value []byte) bool)
	// ScanBack is Scan from the last key to the first.
	ScanBack(from, to []byte, visit func(key, value []byte) bool)
	// Discard removes every key with the prefix at the next commit. The prefix must never be used again.
	Discard(prefix []byte)
	// Fail reports a record that cannot be read.
	Fail(err error)
	// Err returns the first failure. Long loops stop at one.
	Err() error
}

// Section is the first byte of a key.
type Section byte

// The letters are stored in data_dir: never reuse one.
const (
	// Written by the pipeline.
	Position  Section = 'p' // the source position's token
	Starting  Section = 'i' // present while a slot is being made or claimed, so that a crash then is no lost store
	Shapes    Section = 'h' // table name: the shape that the rules were last bound to
	Prepared  Section = 'x' // XA name, chunk number: prepared writes
	Commands  Section = 'c' // serial: a command that waits for its position
	Pauses    Section = 'u' // the paused rules and sinks
	Backfills Section = 'b' // rule name: progress
	Requests  Section = 'k' // idempotency keys of HTTP events
	Rules     Section = 'l' // the rules in force, as YAML without secrets
	Identity  Section = 'I' // a random name, by which an exactly-once sink's receiver knows this store; with a sink's name, the one since a restore
	Reading   Section = 'R' // where the rules began in the log, and the last accepted gap
	Buried    Section = 'B' // exactly-once sink: the sequence of the last action of a group that became dead letters
	Cursors   Section = 'C' // Kafka sink: present once it has had a cursor
	Audits    Section = 'a' // table name: what the source last saw of it in its catalog
	Redacted  Section = 'w' // which columns hold redacted values

	Feeds Section = 'O' // event, topic: which topic that is; with a partition's number, its offset

	WriteLogs Section = 'L' // sql sink: its write log
	Retried   Section = 'T' // the sequence of the last action that came from a dead letter

	BackfillChunks Section = 'q' // rule name, number: tables that its backfill has yet to reach

	// Written by the pipeline, for wildcards and backfill: true.
	Wildcards    Section = 'W' // those in force
	Matches      Section = 'm' // table name: a table that one matches
	NewRows      Section = 'N' // snapshot, count: rows of a new table that wait for their position
	Backfilled   Section = 'F' // rule name: the tables that it has had
	InsertNotes  Section = 'f' // rule name, table name: where its NotedInserts are, until its first backfill is done
	NotedInserts Section = 'g' // that name, a row's hash: how often the rule has had it from the log

	// Written by the pipeline, for shards.
	Layout Section = 'Y' // on the reader, the shard.Layout
	Shard  Section = 'S' // the shard.Progress
	Plans  Section = 'P' // a role: the description of a plan

	// Written by the rules.
	Engine    Section = 'e' // the clock and counters
	Spaces    Section = 'r' // which operator owns which part of Operators
	Operators Section = 'o' // space number, the operator's own key
	Timers    Section = 't' // due time, serial
	RowShapes Section = 's' // hash: the shape of stored rows
	Counts    Section = 'n' // rule name: its counts
	KeysOnly  Section = 'K' // the tables whose old rows the rules do not need from the log
	Copies    Section = 'y' // snapshot number: what a copy of a table holds
	CopyRows  Section = 'z' // number, a row's id or an index's entry
)

// Key joins the section and the parts.
func (s Section) Key(parts ...string) []byte {
	key := []byte{byte(s)}
	for _, part := range parts {
		key = append(key, part...)
	}
	return key
}

// PrefixEnd returns the least key above all that have the prefix, or nil if there is none.
func PrefixEnd(prefix []byte) []byte {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			end := bytes.Clone(prefix[:i+1])
			end[i]++
			return end
		}
	}
	return nil
}

// ScanPrefix visits the keys that have the prefix.
func ScanPrefix(store Store, prefix []byte, visit func(key, value []byte) bool) {
	store.Scan(prefix, PrefixEnd(prefix), visit)
}
