package mysql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"ecad/replication"
)

// maxSavepoints bounds the stack: the log shows no RELEASE, and some clients set a savepoint before every write.
const maxSavepoints = 1 << 16

// savepoints finds which SAVEPOINT each ROLLBACK TO means. Events name savepoints by number, since names may repeat.
type savepoints struct {
	stack     []savepoint
	count     int  // of numbers given out
	forgotten bool // the oldest are no longer in the stack
}

type savepoint struct {
	name   string
	number int
	writes uint64 // emitter.writes when it was set: two with the same count have no write between them
}

func (d *decoder) setSavepoint(name string) error {
	s := &d.txn.savepoints
	if len(s.stack) == maxSavepoints {
		s.stack, s.forgotten = slices.Delete(s.stack, 0, maxSavepoints/2), true
	}
	s.count++
	s.stack = append(s.stack, savepoint{name, s.count, d.out.writes})
	return d.out.emitNamed(replication.Savepoint, strconv.Itoa(s.count))
}

// rollBackTo handles what the server logs when it cannot cut the writes out itself: the transaction has also touched
// a non-transactional or a temporary table.
//
// Of several savepoints with one name the latest counts, unless a trigger or a stored function set it. Such a savepoint
// ends when the routine returns, which the log does not show. That is a gap; if it is accepted, all the writes in doubt
// are left out.
func (d *decoder) rollBackTo(name string) error {
	s := &d.txn.savepoints
	first, last, err := d.findSavepoints(name)
	if err != nil {
		return err
	}
	target := last
	if last < 0 || s.forgotten || s.stack[first].writes != s.stack[last].writes {
		gap, err := d.savepointGap(last >= 0)
		if err != nil {
			return err
		}
		if gap != nil {
			if err := d.skipGap(gap); err != nil {
				return err
			}
			if last < 0 || s.forgotten {
				return d.dropWrites()
			}
			target = first
		}
	}
	s.stack = s.stack[:last+1]
	s.merge(target, s.stack[target])
	d.out.writes = s.stack[target].writes
	return d.out.emitNamed(replication.RollbackTo, strconv.Itoa(s.stack[target].number))
}

// merge makes the savepoints from an index on stand for one, since the writes between them are gone.
func (s *savepoints) merge(from int, into savepoint) {
	for i := from; i < len(s.stack); i++ {
		s.stack[i].number, s.stack[i].writes = into.number, into.writes
	}
}

// dropWrites takes back all of the transaction so far.
func (d *decoder) dropWrites() error {
	if err := d.out.end(replication.Event{Kind: replication.Rollback}); err != nil {
		return err
	}
	d.txn.savepoints.merge(0, savepoint{writes: d.out.writes})
	return d.out.emitNamed(replication.Savepoint, "0")
}

// savepointGap returns nil if the latest savepoint of a name is sure to be the one meant.
func (d *decoder) savepointGap(found bool) (*replication.Gap, error) {
	if !found {
		return &replication.Gap{
			Cause:  fmt.Sprintf("the transaction %s rolls back to a savepoint that is not among its last %d in the binlog", d.place(), maxSavepoints/2),
			Remedy: "accept the gap, which leaves out its writes before the rollback, and backfill the rules on those tables"}, nil
	}
	if nested, err := d.shapes.mayNestSavepoints(); !nested || err != nil {
		return nil, err
	}
	return &replication.Gap{
		Cause: fmt.Sprintf("the transaction %s rolls back to a savepoint whose name it may have set more than once, and the binlog does not say "+
			"whether a trigger or a stored function set the last: the writes between them may or may not have been committed", d.place()),
		Remedy: "give each savepoint its own name; if no trigger or function sets one, GRANT SELECT, TRIGGER ON *.* lets ecad see that, and go on"}, nil
}

// findSavepoints returns the indexes of the first and the last savepoint of a name, or -1.
func (d *decoder) findSavepoints(name string) (first, last int, err error) {
	first, last = -1, -1
	for i, candidate := range d.txn.savepoints.stack {
		same, sure := compareASCII(candidate.name, name)
		if !sure {
			if same, err = d.shapes.catalog.sameSavepoint(candidate.name, name); err != nil {
				return 0, 0, err
			}
		}
		if !same {
			continue
		}
		if first < 0 {
			first = i
		}
		last = i
	}
	return first, last, nil
}

// compareASCII compares names as far as it is certain how the server does: character by character, in any case.
// Which other letters it takes for the same depends on its version.
func compareASCII(a, b string) (same, sure bool) {
	sure = true
	for a != "" && b != "" {
		x, xSize := utf8.DecodeRuneInString(a)
		y, ySize := utf8.DecodeRuneInString(b)
		switch {
		case x == y:
		case x >= utf8.RuneSelf || y >= utf8.RuneSelf:
			sure = false
		case !strings.EqualFold(a[:1], b[:1]):
			return false, true
		}
		a, b = a[xSize:], b[ySize:]
	}
	if a != b {
		return false, true
	}
	return true, sure
}
