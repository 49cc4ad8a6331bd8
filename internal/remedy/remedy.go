// Package remedy lets an error say what a person should do about it.
package remedy

import (
	"errors"

	"ecad/replication"
)

// Error is a cause with its remedy. Unlike a replication.Problem, it does not say that trying again is useless.
type Error struct {
	Cause   error
	Remedy  string
	OneLine bool // print the remedy on the cause's line, as suits an error that is logged at each retry
}

func (e *Error) Error() string {
	if e.OneLine {
		return e.Cause.Error() + "; fix: " + e.Remedy
	}
	return e.Cause.Error() + "\n  fix: " + e.Remedy
}

func (e *Error) Unwrap() error { return e.Cause }

// Add gives an error a remedy, unless it is nil or has one.
func Add(err error, remedy string) error {
	if err == nil || Of(err) != "" {
		return err
	}
	return &Error{Cause: err, Remedy: remedy}
}

// Of returns the remedy that an error holds, or "".
func Of(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Remedy
	}
	if problem, ok := errors.AsType[*replication.Problem](err); ok {
		return problem.Remedy
	}
	if gap, ok := errors.AsType[*replication.Gap](err); ok {
		return gap.Remedy
	}
	return ""
}

// IsSourceProblem reports whether the database needs something of a person, so that trying again is useless.
func IsSourceProblem(err error) bool {
	_, isProblem := errors.AsType[*replication.Problem](err)
	_, isGap := errors.AsType[*replication.Gap](err)
	return isProblem || isGap
}
