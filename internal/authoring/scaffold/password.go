package scaffold

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"ecad/internal/config"
	"ecad/replication"
)

// PasswordVariable stands for the database's password in a starter config.
const PasswordVariable = "DB_PASSWORD"

func hasPassword(address config.DatabaseURL) bool {
	_, secrets := withoutSecrets(address)
	return slices.ContainsFunc(secrets, func(s Secret) bool { return s.Variable == PasswordVariable })
}

// WithPassword gives a password to a URL that has none.
func WithPassword(address config.DatabaseURL, password string) config.DatabaseURL {
	if password == "" || hasPassword(address) {
		return address
	}
	scheme, rest, _ := strings.Cut(string(address), "://")
	user := ""
	if credentials, place, found := strings.Cut(rest, "@"); found && !strings.ContainsAny(credentials, "/?") {
		user, rest = strings.TrimSuffix(credentials, ":"), place
	}
	return config.DatabaseURL(scheme + "://" + user + url.UserPassword("", password).String() + "@" + rest)
}

// Explain fits the remedy of Draft's error to someone who has typed a URL, and has no config yet.
func Explain(err error, typed config.DatabaseURL, password string) error {
	problem, ok := errors.AsType[*replication.Problem](err)
	if !ok {
		return err
	}
	remedy := strings.ReplaceAll(problem.Remedy, "source.url", "the URL")
	switch {
	case !strings.Contains(remedy, "password") || hasPassword(typed):
	case password == "":
		remedy = "if the user has a password, export " + PasswordVariable + "='the password' and run ecad init again; else " + remedy
	default:
		remedy = "the password came from " + PasswordVariable + ", so correct or unset that; else " + remedy
	}
	return &replication.Problem{Cause: problem.Cause, Remedy: remedy}
}
