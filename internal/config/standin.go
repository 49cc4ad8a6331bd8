package config

import (
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// standInValue is the placeholder for an unset variable. It is valid as a host, a port, a name, a number and a size.
const standInValue = "1"

// connectionSections say where ecad connects, and have no bearing on what rules do.
var connectionSections = []string{"source", "sinks", "token", "listen", "data_dir", "max_outbox"}

// WithStandIns lets a config be read without its secrets and addresses, to run its rules with no connection. A
// variable that the rules depend on must still be set.
func (e Environment) WithStandIns() Environment {
	return func(name string) (string, bool) {
		if value, set := e(name); set {
			return value, true
		}
		return standInValue, false
	}
}

// standIn returns a valid text for a value that needs a variable which is not set, if the environment allows that.
func (d *decoder) standIn(node *yaml.Node, kind reflect.Type, f field) (text string, needed bool) {
	isSecret, isURL := kind == reflect.TypeFor[Secret](), kind == reflect.TypeFor[DatabaseURL]()
	if d.environment == nil || !isSecret && !slices.Contains(connectionSections, d.section) {
		return "", false
	}
	text = variable.ReplaceAllStringFunc(node.Value, func(written string) string {
		parts := variable.FindStringSubmatch(written)
		if parts[1] == "" {
			return written
		}
		value, set := d.environment(parts[1])
		if fallback, hasDefault := strings.CutPrefix(parts[2], ":-"); hasDefault && (!set || value == "") {
			return fallback
		}
		needed = needed || !set && value == standInValue
		return value
	})
	switch {
	case !needed:
	case isSecret:
		text = "https://unset.invalid"
	case isURL:
		if _, err := NormalizeURL(text); err != nil {
			text = "postgres://unset.invalid"
		}
	case kind == reflect.TypeFor[Path]():
		text = node.Value
	case kind == reflect.TypeFor[Duration]():
		text = "1s"
	case kind.Kind() == reflect.Bool:
		text = "false"
	case f.choices != nil:
		text = f.choices[0]
	case f.key == "listen":
		text = ListenOff
	}
	return text, needed
}
