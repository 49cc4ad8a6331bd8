package replication

import (
	"context"

	"ecad/change"
)

// KeysOnly is a set of tables whose old rows need not be logged: the primary key is enough. Their writes may have
// Absent columns.
type KeysOnly map[change.TableName]bool

// Matched has the tables that only a wildcard watches, each with the id in its Numbering, or 0. Such a table may be
// dropped, or its name given to another, and that is no gap.
type Matched map[change.TableName]uint32

// Needs is what a config asks of the server, beyond a list of tables.
type Needs struct {
	KeysOnly KeysOnly
	Matched  Matched
	// Unwatchable tables are to be logged no longer, since that could make the application's writes fail.
	Unwatchable []change.TableName
	// BesideDaemon means that a daemon may be running, with other needs.
	BesideDaemon bool
	// AutoSetup asks the server to prepare new partitions itself, if it can.
	AutoSetup bool
}

// NeedsProvisioner is a Source to whose provisioning Needs make a difference.
type NeedsProvisioner interface {
	// For returns a Provisioner that meets them. The Source is not changed.
	For(Needs) Provisioner
}

// Provisioner returns the source's Provisioner for a config with these needs.
func (n Needs) Provisioner(source Provisioner) Provisioner {
	if able, ok := source.(NeedsProvisioner); ok {
		return able.For(n)
	}
	return source
}

// TableWatcher is a Source that helps wildcards to find new tables.
type TableWatcher interface {
	// TablesVersion is quick, and changes when a table or a partition comes or goes.
	TablesVersion(ctx context.Context) (string, error)
	// LogsCreations reports whether a stream has a Created and a Dropped event for each such statement.
	LogsCreations() bool
	// WithdrawRejecting stops the logging of the tables whose updates the server rejects for as long as they are logged.
	// It leaves those to keep, and those that were prepared by name.
	WithdrawRejecting(ctx context.Context, keep []change.TableName) ([]change.TableName, error)
}
