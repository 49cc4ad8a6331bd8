package config

import (
	"errors"
	"log/slog"
	"net/url"
	"reflect"
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"
)

// DatabaseURL is a source's URL. It may hold a password: convert it to a string to use it.
type DatabaseURL string

// String leaves out the credentials and the parameters.
func (u DatabaseURL) String() string {
	parts := urlParts.FindStringSubmatch(string(u))
	if parts == nil {
		return "[url]"
	}
	address, _, _ := strings.Cut(parts[3], "?")
	return parts[1] + "://" + address
}

// LogValue keeps the password out of logs.
func (u DatabaseURL) LogValue() slog.Value { return slog.StringValue(u.String()) }

// IsPostgres is false for MySQL and MariaDB.
func (u DatabaseURL) IsPostgres() bool { return strings.HasPrefix(string(u), "postgres") }

// urlParts finds the scheme, the credentials and the rest, even where a password holds @, /, ? or #. The
// credentials end at the first @ that a well-formed address follows.
var urlParts = regexp.MustCompile(`(?s)^(\w+)://(?:(.*?)@)??((?:(?:[\pL\pN_.%-]*|\[[^\]]*\])(?::\d+)?,?)*(?:/[^@?#]*)?(?:\?\w+=[^#]*|\?)?)$`)

// NormalizeURL checks the scheme, and percent-encodes what the credentials hold unencoded.
func NormalizeURL(text string) (DatabaseURL, error) {
	parts := urlParts.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return "", errors.New("must look like postgres://user:password@host:5432/database or mysql://user:password@host:3306/database")
	}
	scheme, credentials, rest := strings.ToLower(parts[1]), parts[2], parts[3]
	switch scheme {
	case "postgres", "postgresql", "mysql", "mariadb":
	default:
		return "", errors.New("must begin with postgres:// or mysql://")
	}
	if credentials == "" {
		return DatabaseURL(scheme + "://" + rest), nil
	}
	user, password, hasPassword := strings.Cut(credentials, ":")
	info := url.User(unescapeIfEscaped(user))
	if hasPassword {
		info = url.UserPassword(unescapeIfEscaped(user), unescapeIfEscaped(password))
	}
	return DatabaseURL(scheme + "://" + info.String() + "@" + rest), nil
}

func unescapeIfEscaped(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// escapeCredential percent-encodes a variable's value if it is in the password part of a URL, so that it is taken literally.
func escapeCredential(before, value string) string {
	if _, credentials, ok := strings.Cut(before, "://"); !ok || !strings.Contains(credentials, ":") || strings.Contains(credentials, "@") {
		return value
	}
	return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
}

// cutPassword returns the URL with an empty password in place of its own, if it has one.
func (u DatabaseURL) cutPassword() (rest DatabaseURL, password string, found bool) {
	parts := urlParts.FindStringSubmatch(string(u))
	if parts == nil || !strings.Contains(parts[2], ":") {
		return u, "", false
	}
	user, password, _ := strings.Cut(parts[2], ":")
	return DatabaseURL(parts[1] + "://" + user + ":@" + parts[3]), unescapeIfEscaped(password), true
}

// SameButPassword reports whether two URLs are equal, but perhaps for the passwords that both have.
func (u DatabaseURL) SameButPassword(other DatabaseURL) bool {
	a, _, _ := u.cutPassword()
	b, _, _ := other.cutPassword()
	return a == b
}

// PasswordOf returns a function that gives the password of one of the config's URLs. If the URL has ${file:PATH} in it,
// each call reads that again, and finds none while the file is missing, is empty or names another server.
func (c *Config) PasswordOf(url Located[DatabaseURL]) func() (password string, found bool) {
	reread := c.origin.urls[url.At]
	return func() (string, bool) {
		now, valid := url.Value, true
		if reread != nil {
			now, valid = reread()
		}
		_, password, _ := now.cutPassword()
		return password, valid && password != "" && now.SameButPassword(url.Value)
	}
}

func (d *decoder) noteURL(node *yaml.Node) {
	if d.environment == nil || !strings.Contains(node.Value, "${"+filePrefix) {
		return
	}
	fresh, written := d.expanderFor(reflect.TypeFor[DatabaseURL]()), node.Value
	d.origin.urls[d.place(node)] = func() (DatabaseURL, bool) {
		x := fresh
		url, err := NormalizeURL(x.expand(written))
		return url, err == nil && x.mistakes == nil
	}
}

// DefaultSchema is that of a table which is written without one.
func (u DatabaseURL) DefaultSchema() string {
	if u == "" || u.IsPostgres() {
		return "public"
	}
	return u.Database()
}
