// Package result bounds what a user's statement may return.
package result

import (
	"fmt"

	"ecad/replication"
)

// rowOverhead is about what a row costs in memory beside its cells.
const rowOverhead = 64

// Budget counts a result's bytes.
type Budget struct{ Limit, spent int }

// Spend counts one row, and fails once the result is too large.
func (b *Budget) Spend(bytes int) error {
	b.spent += bytes + rowOverhead
	if b.spent <= b.Limit {
		return nil
	}
	return &replication.Problem{
		Cause: fmt.Sprintf("the result takes over %d MiB", b.Limit>>20), Remedy: "select fewer rows or columns, or aggregate them",
	}
}

// Refused is the error for a statement that the server will never take.
func Refused(reason string) error {
	return &replication.Problem{Cause: "the database refused the query: " + reason, Remedy: "correct the statement or its args; it may only read"}
}
