package redaction

import "slices"

// These functions never modify a list, since checkpoints share them.

// merged is append without repeats.
func merged[T comparable](list, more []T) []T {
	list = slices.Clip(list)
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// without is slices.DeleteFunc on a copy.
func without[T any](list []T, drop func(T) bool) (rest []T) {
	for _, item := range list {
		if !drop(item) {
			rest = append(rest, item)
		}
	}
	return rest
}

// missing returns the names that are not in from.
func missing(names, from []string) []string {
	return without(names, func(name string) bool { return slices.Contains(from, name) })
}

// common returns the names that are also in others.
func common(names, others []string) []string { return missing(names, missing(names, others)) }
