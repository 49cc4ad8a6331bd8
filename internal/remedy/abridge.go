package remedy

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"

	"ecad/change"
	"ecad/replication"
)

const (
	// maxAlike is how many tables can have the same problem and all be listed. Of more, only examples are.
	maxAlike = 10
	examples = 3
)

var digits = regexp.MustCompile(`[0-9]+`)

// kindOf is equal for problems that differ only in their table. It is empty for one that is not about a table.
func kindOf(problem *replication.Problem) string {
	table := problem.Table
	if table == (change.TableName{}) {
		return ""
	}
	// A cause may also name a partition or an index, which is most often the table's name and some digits.
	general := strings.NewReplacer(table.String(), "", table.Schema+".", "").Replace(problem.Cause)
	return fmt.Sprint(problem.Severity, digits.ReplaceAllString(general, ""))
}

// Group puts together the problems that differ only in their table, in the order of each group's first.
func Group(problems []*replication.Problem) (groups [][]*replication.Problem) {
	places := map[string]int{}
	for _, problem := range problems {
		kind := kindOf(problem)
		if at, found := places[kind]; found && kind != "" {
			groups[at] = append(groups[at], problem)
		} else {
			places[kind], groups = len(groups), append(groups, []*replication.Problem{problem})
		}
	}
	return groups
}

// Abridge is for people: where many tables have the same problem, it keeps the first few and counts the rest.
func Abridge(problems []*replication.Problem) (kept []*replication.Problem) {
	kinds, counts := make([]string, len(problems)), map[string]int{}
	for i, problem := range problems {
		if kinds[i] = kindOf(problem); kinds[i] != "" {
			counts[kinds[i]]++
		}
	}
	seen := map[string]int{}
	for i, problem := range problems {
		kind := kinds[i]
		seen[kind]++
		switch {
		case counts[kind] <= maxAlike || seen[kind] < examples:
			kept = append(kept, problem)
		case seen[kind] == examples:
			last := *problem
			last.Remedy += fmt.Sprintf("\n  … and %s more like this; ecad check --json lists them all", humanize.Comma(int64(counts[kind]-examples)))
			kept = append(kept, &last)
		}
	}
	return kept
}
