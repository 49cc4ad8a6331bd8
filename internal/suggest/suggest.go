// Package suggest finds the name that a user probably meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	maxCompared = 200
	maxListed   = 12
	minWord     = 4
)

// Hint returns the end of a message about an unknown name: the valid one that is near it, or else all of them if they
// are few, or else nothing.
func Hint(name string, valid []string) string {
	name = strings.ToLower(name[:min(len(name), maxCompared)])
	nearest, least := "", 0
	for _, candidate := range valid {
		if slips, isNear := compare(name, strings.ToLower(candidate)); isNear && (nearest == "" || slips < least) {
			nearest, least = candidate, slips
		}
	}
	switch {
	case nearest != "":
		return fmt.Sprintf("; did you mean %q?", nearest)
	case len(valid) > 0 && len(valid) <= maxListed:
		return "; choose from: " + strings.Join(valid, ", ")
	}
	return ""
}

// compare counts the slips that turn one name into the other. They are near with one slip in three letters, or if one
// is a word that begins the other.
func compare(name, candidate string) (slips int, isNear bool) {
	a, b := []rune(name), []rune(candidate)
	shorter, longer := min(len(a), len(b)), max(len(a), len(b))
	slips = levenshtein.ComputeDistance(name, candidate)
	begins := shorter >= minWord && slices.Equal(a[:shorter], b[:shorter])
	if slips == 2 && slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b))) {
		slips = 1 // a letter is out of place
	}
	return slips, begins || slips < longer && slips <= max(1, len(a)/3)
}
