// Package refusal has the errors of a request that was not carried out. Nothing has changed after one.
package refusal

import (
	"errors"
	"fmt"
	"slices"

	"ecad/internal/suggest"
)

// The kinds, which the HTTP API turns into status codes.
var (
	ErrNotFound = errors.New("not found")
	ErrInvalid  = errors.New("invalid")
	ErrConflict = errors.New("conflict")
	ErrBusy     = errors.New("busy")
)

type refusal struct {
	kind    error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

// New returns an error that is of that kind, and has only that message.
func New(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

// UnlessAmong refuses a name that is not one of the valid ones.
func UnlessAmong(what, name string, valid []string) error {
	if slices.Contains(valid, name) {
		return nil
	}
	return New(ErrNotFound, "there is no %s %q%s", what, name, suggest.Hint(name, valid))
}
