// Package suggest finds the name that a user probably meant.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	maxCompared = 200
	maxListed   = 12
)

// Hint returns the end of a message about an unknown name: the nearest valid one, and if that is far, the others.
func Hint(name string, valid []string) string {
	if len(valid) == 0 {
		return ""
	}
	name = strings.ToLower(name[:min(len(name), maxCompared)])
	nearest, distance := "", -1
	for _, candidate := range valid {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); distance < 0 || d < distance {
			nearest, distance = candidate, d
		}
	}
	switch {
	case distance <= max(2, len(name)/2):
		return fmt.Sprintf("; did you mean %q?", nearest)
	case len(valid) <= maxListed:
		return "; choose from: " + strings.Join(valid, ", ")
	}
	return fmt.Sprintf("; the nearest is %q", nearest)
}
