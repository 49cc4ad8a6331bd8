package replication

import (
	"context"

	"ecad/change"
)

// PartitionCatalog is a Source whose partitions are tables with names of their own.
type PartitionCatalog interface {
	// PartitionRoot returns the table at the top of a partition's tree, or nil if there is no such partition.
	PartitionRoot(ctx context.Context, partition change.TableName) (*change.TableName, error)
}
