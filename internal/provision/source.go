// Package provision checks, sets up and tears down what ecad needs of its database and sinks. It never opens data_dir.
package provision

import (
	"context"
	"errors"
	"log/slog"

	"ecad/internal/config"
	"ecad/internal/remedy"
	"ecad/internal/sqlconn"
	"ecad/internal/store"
	"ecad/replication"
	"ecad/replication/mysql"
	"ecad/replication/postgres"
)

// OpenSource makes the config's source, without connecting. Its error is config.Errors.
func OpenSource(settings *config.Config, log *slog.Logger) (replication.Source, error) {
	open, url := mysql.New, settings.Source.URL
	if url.Value.IsPostgres() {
		open = postgres.New
	}
	source, err := open(string(url.Value), settings.Source.Name.Value, log)
	if err != nil {
		return nil, config.Errors{{At: url.At, Message: err.Error()}}
	}
	FollowPassword(source, settings)
	return source, nil
}

// FollowPassword has a source's later connections log in with the config's password.
func FollowPassword(source replication.Source, settings *config.Config) {
	if follower, ok := source.(sqlconn.PasswordFollower); ok {
		follower.FollowPassword(settings.PasswordOf(settings.Source.URL))
	}
}

// TryPassword logs in anew, since a running source's open connections would hide a wrong password until the next outage.
func TryPassword(ctx context.Context, settings *config.Config, log *slog.Logger) error {
	source, err := OpenSource(settings, log)
	if err != nil {
		return err
	}
	defer source.Close()
	_, err = source.Tables(ctx)
	return err
}

// Unreachable adds the remedy to an error of the source that has none.
func Unreachable(err error) error {
	if _, isConfig := errors.AsType[config.Errors](err); isConfig || errors.Is(err, store.ErrDiskFull) {
		return err
	}
	return remedy.Add(err, "see that the database is up and that source.url is right, then run: ecad check")
}

// SortProblems returns the warnings, and those that block as one error.
func SortProblems(problems []*replication.Problem) (warnings []*replication.Problem, blocking error) {
	for _, problem := range problems {
		if problem.Severity == replication.Warning {
			warnings = append(warnings, problem)
		}
	}
	for _, problem := range remedy.Abridge(problems) {
		if problem.Severity == replication.Blocking {
			blocking = errors.Join(blocking, problem)
		}
	}
	return warnings, blocking
}
