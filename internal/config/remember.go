package config

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// Withheld stands for a lookup's URL or header in remembered rules, since those may be secret.
const Withheld = "(withheld)"

// origin is what a Config keeps of its files. Their parsed trees would take many times as much memory.
type origin struct {
	file        string // the main one
	remembered  []byte
	environment Environment
	secrets     Secrets
	// standIns has the places that HasStandIn reports.
	standIns       map[Place]bool
	allowsStandIns bool
	// urls has a function for each database URL with ${file:PATH} in it, which expands it anew.
	urls map[Place]func() (DatabaseURL, bool)
}

// Remembered returns a valid config's rules and tables as YAML that is safe to store. It leaves out the sinks, the
// comments, and the URLs and headers of lookups, and does not expand variables.
func (c *Config) Remembered() []byte { return c.origin.remembered }

// Recall returns this config with the rules and tables of an earlier Remembered in place of its own. A withheld URL or
// header is taken from this config's lookup of the same name, if there is one.
func (c *Config) Recall(remembered []byte) (*Config, Errors) {
	doc, mistakes := parseDocument("the previous rules", remembered, &aliasBudget{})
	if mistakes != nil {
		return nil, mistakes
	}
	doc.beside = c.origin.file
	l := newLoader(c.origin.environment, NoStandIns)
	part, mistakes := decodeDocument[Part](doc, l)
	previous := *c
	previous.Part, previous.origin.remembered, previous.origin.secrets = *part, remembered, l.origin.secrets
	previous.Sinks, previous.Feeds = c.Sinks, c.Feeds
	present := maps.Collect(c.Lookups())
	for owner, lookups := range previous.Lookups() {
		for i := range lookups {
			now, _ := present[owner].Get(lookups[i].Name)
			lookups[i].Value.takeSecrets(&now)
		}
	}
	sinks := c.Sinks.ByName()
	for i := range previous.Rules { // a sink's format may have changed since
		rule := &previous.Rules[i]
		for _, action := range slices.Concat(rule.Do, rule.Resolve) {
			if sink := sinks[action.Sink.Value]; sink.IsDebezium() {
				validateDebezium(rule, &action, &mistakes)
			}
		}
	}
	return &previous, mistakes
}

func (l *Lookup) takeSecrets(from *Lookup) {
	if l.Get.At.Line > 0 && from.Get.At.Line > 0 {
		l.Get.Value = from.Get.Value
	}
	for i, header := range l.Headers {
		if value, found := from.Headers.Get(header.Name); found {
			l.Headers[i].Value = value
		}
	}
}

// rememberer gathers the rules, channels and tables of all files, one a line, without aliases, merges and comments.
type rememberer struct{ rules, channels, tables []byte }

// add may get an invalid document. Decoding reports its mistakes, and the text is then not used.
func (r *rememberer) add(doc *document, l *loader) {
	d := &decoder{document: doc, loader: l}
	if doc.root.Kind == yaml.SequenceNode {
		r.rules = d.appendOwners(r.rules, doc.root)
		return
	}
	for _, section := range d.members(doc.root, field{}) {
		switch section.key.Value {
		case "rules":
			r.rules = d.appendOwners(r.rules, section.value)
		case "channels":
			r.channels = d.appendOwners(r.channels, section.value)
		case "tables":
			for _, table := range d.members(section.value, field{}) {
				r.tables = append(d.appendMember(r.tables, table, nil), ",\n"...)
			}
		}
	}
}

func (r *rememberer) text() []byte {
	return slices.Concat([]byte("{rules: [\n"), r.rules, []byte("], channels: [\n"), r.channels, []byte("], tables: {\n"), r.tables, []byte("}}\n"))
}

// appendOwners adds a list of rules or channels.
func (d *decoder) appendOwners(dst []byte, list *yaml.Node) []byte {
	path := make([]string, 0, 8)
	for _, owner := range itemsOf(list) {
		dst = append(d.appendValue(dst, owner, path), ",\n"...)
	}
	return dst
}

// appendValue takes the keys that lead to the node from its rule or channel.
func (d *decoder) appendValue(dst []byte, node *yaml.Node, path []string) []byte {
	if !d.enter(node) {
		return dst
	}
	defer d.leave()
	switch node = resolve(node); {
	case len(path) == 3 && path[0] == "with" && path[2] == "get", len(path) == 4 && path[0] == "with" && path[2] == "headers":
		return append(dst, Withheld...)
	case node.Kind == yaml.MappingNode:
		dst = append(dst, '{')
		for _, m := range d.members(node, field{}) {
			dst = append(d.appendMember(dst, m, path), ',')
		}
		return append(dst, '}')
	case node.Kind == yaml.SequenceNode:
		dst = append(dst, '[')
		for _, item := range node.Content {
			dst = append(d.appendValue(dst, item, path), ',')
		}
		return append(dst, ']')
	case node.Tag == "!!null" && node.Value != "": // the only plain value that reads differently in quotes
		return append(dst, node.Value...)
	}
	return strconv.AppendQuote(dst, d.fromMainFolder(node.Value)) // YAML has all of Go's escapes
}

// fromMainFolder rewrites an included file's ${file:PATH}, since remembered text is read as a part of the main file.
func (d *decoder) fromMainFolder(text string) string {
	if d.environment == nil || d.file == d.origin.file || !strings.Contains(text, "${"+filePrefix) {
		return text
	}
	folder, err := filepath.Rel(filepath.Dir(d.origin.file), filepath.Dir(d.file))
	if err != nil { // it was included by its absolute path
		folder = filepath.Dir(d.file)
	}
	return variable.ReplaceAllStringFunc(text, func(written string) string {
		path := strings.TrimSpace(variable.FindStringSubmatch(written)[3])
		x := d.expanderFor(nil)
		if full := x.expand(path); path == "" || filepath.IsAbs(full) || strings.HasPrefix(full, "~/") {
			return written
		}
		return "${" + filePrefix + filepath.Join(folder, path) + "}"
	})
}

func (d *decoder) appendMember(dst []byte, m member, path []string) []byte {
	if len(m.key.Value) > 100 { // YAML limits the length of a key that is not marked, escapes included
		dst = append(dst, "? "...)
	}
	dst = append(strconv.AppendQuote(dst, m.key.Value), ": "...)
	return d.appendValue(dst, m.value, append(path, m.key.Value))
}
