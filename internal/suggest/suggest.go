// Package suggest finds the name that a user probably meant.
package suggest

import (
	"cmp"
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
	if hint := Near(name, valid); hint != "" || len(valid) == 0 || len(valid) > maxListed {
		return hint
	}
	return "; choose from: " + strings.Join(valid, ", ")
}

// Near is Hint for a name that may be right as it is: it never lists the valid ones.
func Near(name string, valid []string) string {
	return nearest(name, valid, func(_ int, isNear bool) bool { return isNear })
}

// Label is Hint for an enum's label. That is a word, which may be spelt by ear, so it allows more slips.
func Label(name string, valid []string) string {
	return cmp.Or(nearest(name, valid, func(slips int, isNear bool) bool { return isNear || slips <= len(name)/2 }), Hint(name, valid))
}

func nearest(name string, valid []string, counts func(slips int, isNear bool) bool) string {
	name = strings.ToLower(name[:min(len(name), maxCompared)])
	best, least := "", 0
	for _, candidate := range valid {
		if slips, isNear := compare(name, strings.ToLower(candidate)); counts(slips, isNear) && (best == "" || slips < least) {
			best, least = candidate, slips
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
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
