package replication

import (
	"context"

	"ecad/change"
)

// Auditor is a Source that can find in its catalog what the log does not show.
type Auditor interface {
	// Audit is called at a start and every few seconds, and also for a check or a status, which store nothing.
	Audit(ctx context.Context, request AuditRequest) (Audit, error)
}

// AuditRequest names the watched tables, and says what is known of them.
type AuditRequest struct {
	Tables []change.TableName
	// Records are those of earlier audits. A table that has none is new.
	Records map[change.TableName][]byte
	// Read is how far the log has been read, or nil.
	Read change.Position
	// AcceptGap has the new records forget the gap that this audit reports. Otherwise every later one reports it too.
	AcceptGap bool
	// Preview means that the log will not be read on, so a doubt that only the log can settle is a warning.
	Preview bool
}

// Audit is what an Auditor found.
type Audit struct {
	// Records are the ones that have changed. They are stored, so later releases must read them.
	Records map[change.TableName][]byte
	// Altered has the tables whose rows have changed since their records without being logged, each with the old and
	// new names of the columns that did, or with nil if anything may have.
	Altered map[change.TableName][]string
	// Problems are all that hold now or happened lately. A Blocking one stops the daemon; the rest are warnings.
	Problems []*Problem
	Gap      *Gap
}
