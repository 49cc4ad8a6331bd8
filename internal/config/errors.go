package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ecad/internal/suggest"
)

// Error is one mistake in a file.
type Error struct {
	At      Place
	Message string
}

func (e Error) Error() string { return e.At.String() + ": " + e.Message }

// Errors is every mistake found.
type Errors []Error

// Add notes a mistake.
func (e *Errors) Add(at Place, format string, args ...any) {
	*e = append(*e, Error{at, fmt.Sprintf(format, args...)})
}

// MaxHints is how many mistakes get the nearest valid name, where a config or a database may have thousands to search.
const MaxHints = 100

// Hint is suggest.Hint for the next mistake, or "" after MaxHints of them.
func (e Errors) Hint(name string, valid func() []string) string {
	if len(e) >= MaxHints {
		return ""
	}
	return suggest.Hint(name, valid())
}

// Beyond returns the mistakes that are more frequent than in an earlier config. Places are not compared, since lines move.
func (e Errors) Beyond(earlier Errors) Errors {
	added := map[string]int{}
	for _, mistake := range e {
		added[mistake.Message]++
	}
	for _, mistake := range earlier {
		added[mistake.Message]--
	}
	return slices.DeleteFunc(slices.Clone(e), func(mistake Error) bool { return added[mistake.Message] <= 0 })
}

// Err returns the mistakes in file order and without repeats, or nil if there are none.
func (e Errors) Err() error {
	if len(e) == 0 {
		return nil
	}
	sorted := slices.Clone(e)
	slices.SortFunc(sorted, func(a, b Error) int {
		return cmp.Or(cmp.Compare(a.At.File, b.At.File), a.At.Line-b.At.Line, a.At.Column-b.At.Column,
			cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(sorted)
}

func (e Errors) Error() string {
	lines := make([]string, len(e))
	for i, mistake := range e {
		lines[i] = mistake.Error()
	}
	return strings.Join(lines, "\n")
}
