package config

import (
	"net/url"
	"reflect"
	"slices"
)

const (
	// standInValue takes the place of an unset variable or a missing file. It is valid as a host, a port, a name and a number.
	standInValue = "1"
	// standInURL takes the place of a database's whole URL.
	standInURL = "postgres://unset.invalid"
)

// StandIns says in which values a stand-in may take the place of an unset variable or a missing file.
type StandIns uint8

const (
	// NoStandIns is for a config that will connect.
	NoStandIns StandIns = iota
	// ForConnections covers secrets and addresses, so that the rules can run with no connection. What they depend on must be set.
	ForConnections
	// ForChecking also covers the rules' expressions, numbers and durations, but not their names of tables and the like.
	ForChecking
)

// connectionSections say where and how ecad runs, and have no bearing on what rules do.
var connectionSections = []string{"source", "sinks", "feeds", "cluster", "token", "listen", "data_dir", "max_outbox", "memory", "copy_cache"}

// HasStandIn reports whether the value at a place has a stand-in in it. The place of a sink's name, and that of the
// cluster, count if any of their values does.
func (c *Config) HasStandIn(at Place) bool { return c.origin.standIns[at] }

// AllowsStandIns reports whether the config was read for use without its secrets.
func (c *Config) AllowsStandIns() bool { return c.origin.allowsStandIns }

// IsStandIn reports whether nothing is known of the URL, not even its kind of database.
func (u DatabaseURL) IsStandIn() bool { return u == standInURL }

// AssumeMySQL replaces the source's URL, and those that follow it, if it is a stand-in.
func (c *Config) AssumeMySQL(database string) {
	if !c.Source.URL.Value.IsStandIn() {
		return
	}
	c.Source.URL.Value = DatabaseURL("mysql://unset.invalid/" + url.PathEscape(database))
	for _, entry := range c.Sinks {
		if sink := entry.Value.SQL; sink != nil && sink.URL.At == c.Source.URL.At {
			sink.URL = c.Source.URL
		}
	}
}

// HasDatabase is false if the database's name is a stand-in, or left out.
func (u DatabaseURL) HasDatabase() bool { return u.Database() != "" && u.Database() != standInValue }

func (d *decoder) allowsStandIn(kind reflect.Type, f field) bool {
	switch {
	case d.standIns == NoStandIns:
		return false
	case kind == reflect.TypeFor[Secret](), slices.Contains(connectionSections, d.section):
		return true
	}
	return d.standIns == ForChecking && (kind.Kind() != reflect.String || f.choices != nil)
}

// standIn returns a valid text for a value, given its expansion with standInValue for all that is missing.
func standIn(written, expanded string, kind reflect.Type, f field) string {
	switch {
	case kind == reflect.TypeFor[Secret](), f.key == "advertise":
		return "https://unset.invalid"
	case kind == reflect.TypeFor[DatabaseURL]():
		if _, err := NormalizeURL(expanded); err != nil {
			return standInURL
		}
	case kind == reflect.TypeFor[Path]():
		return written
	case kind == reflect.TypeFor[Duration]():
		return "1s"
	case kind == reflect.TypeFor[Rate]():
		return "1/s"
	case kind == reflect.TypeFor[Size]():
		return "256MiB"
	case kind.Kind() == reflect.Bool:
		return "false"
	case f.choices != nil:
		return f.choices[0]
	case f.key == "listen":
		return defaultListen
	}
	return expanded
}
