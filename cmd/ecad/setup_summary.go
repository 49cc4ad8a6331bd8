package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
)

const (
	// Of more than maxAlikeStatements that begin alike, shownStatements are printed.
	maxAlikeStatements, shownStatements = 10, 3
	maxStatementBytes, statementHead    = 1000, 80
)

// summarize is for statements that have been run, of which many tables make thousands, and one of hundreds of KB.
func summarize(statements []string) (summary []string) {
	verbOf := func(statement string) string {
		words := strings.SplitN(statement, " ", 3)
		return strings.Join(words[:min(len(words), 2)], " ")
	}
	counts, seen := map[string]int{}, map[string]int{}
	for _, statement := range statements {
		counts[verbOf(statement)]++
	}
	var others []string
	for _, statement := range statements {
		verb := verbOf(statement)
		seen[verb]++
		switch {
		case counts[verb] > maxAlikeStatements && seen[verb] > shownStatements && !strings.HasPrefix(verb, "--"):
			if seen[verb] == counts[verb] {
				others = append(others, fmt.Sprintf("-- … and %s more of %s", humanize.Comma(int64(counts[verb]-shownStatements)), verb))
			}
		case len(statement) > maxStatementBytes && strings.HasPrefix(statement, "COMMENT "):
			summary = append(summary, fmt.Sprintf("-- %s… (%s)", oneLine(strings.ToValidUTF8(statement[:statementHead], "")), size(int64(len(statement)))))
		default:
			summary = append(summary, statement)
		}
	}
	return append(summary, others...)
}
