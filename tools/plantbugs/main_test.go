package main

import "testing"

// Planting them takes too long for make test, so an edit would otherwise outdate one unseen.
func TestEachBugStillHasItsPlace(t *testing.T) {
	t.Chdir("../..")
	for _, b := range bugs {
		if _, err := b.faultySource(); err != nil {
			t.Errorf("%s: %v", b.name, err)
		}
	}
}
