package daemon

import (
	"errors"
	"fmt"

	"ecad/internal/config"
	"ecad/internal/store"
	"ecad/internal/suggest"
	"ecad/replication"
)

// Why a command was refused. Nothing has changed.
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

func refuse(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

func requireName(what, name string, valid []string) error {
	for _, known := range valid {
		if known == name {
			return nil
		}
	}
	return refuse(ErrNotFound, "there is no %s %q%s", what, name, suggest.Hint(name, valid))
}

// fatal marks an error of ecad's own side, after which its memory may be ahead of its store.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// IsSourceProblem reports whether the database needs something of a person.
func IsSourceProblem(err error) bool {
	_, isProblem := errors.AsType[*replication.Problem](err)
	_, isGap := errors.AsType[*replication.Gap](err)
	return isProblem || isGap
}

// needsPerson reports whether trying again cannot help.
func needsPerson(err error) bool {
	_, isConfig := errors.AsType[config.Errors](err)
	_, isFatal := errors.AsType[fatal](err)
	_, isDamaged := errors.AsType[*store.Damage](err)
	return IsSourceProblem(err) || isConfig || isFatal || isDamaged
}

// unreachable adds the remedy to an error of the source that has none.
func unreachable(err error) error {
	if err == nil || needsPerson(err) {
		return err
	}
	return fmt.Errorf("%w\n  fix: see that the database is up and that source.url is right, then run: ecad check", err)
}
