// Package suggest finds the name that a user probably meant.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	longestCompared = 200
	mostListed      = 12
)

// Hint returns the end of a message about an unknown name: the nearest valid one, and if that is far, the others.
func Hint(name string, valid []string) string {
	if len(valid) == 0 {
		return ""
	}
	name = strings.ToLower(name[:min(len(name), longestCompared)])
	nearest, least := "", -1
	for _, candidate := range valid {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); least < 0 || d < least {
			nearest, least = candidate, d
		}
	}
	switch {
	case least <= max(2, len(name)/2):
		return fmt.Sprintf("; did you mean %q?", nearest)
	case len(valid) <= mostListed:
		return "; choose from: " + strings.Join(valid, ", ")
	}
	return fmt.Sprintf("; the nearest is %q", nearest)
}
