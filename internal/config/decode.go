package config

import (
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"ecad/internal/suggest"
)

const maxDepth = 200

const quoteHint = "if it is an expression, put it in quotes"

// decoder fills tagged structs from a document, and notes every mistake on its way.
type decoder struct {
	*document
	*loader
	mistakes Errors
	depth    int
	section  string // the top-level key that is being read
	owner    Place  // of the sink's name, or of the cluster, that is being read
}

// Decode reads YAML into a struct that is tagged as this package's are. Without an environment, ${NAME} is
// plain text. A field of type yaml.Node gets its value as it is.
func Decode[T any](file string, content []byte, environment Environment) (*T, Errors) {
	doc, mistakes := parseDocument(file, content, &aliasBudget{})
	if mistakes != nil {
		return nil, mistakes
	}
	return decodeDocument[T](doc, newLoader(environment, NoStandIns))
}

// decodeDocument uses doc up: it cannot be read again.
func decodeDocument[T any](doc *document, l *loader) (*T, Errors) {
	d := decoder{document: doc, loader: l}
	target := new(T)
	d.decode(doc.root, reflect.ValueOf(target).Elem(), field{key: "the file"})
	return target, d.mistakes
}

func (d *decoder) fail(node *yaml.Node, format string, args ...any) {
	d.mistakes.Add(d.place(node), format, args...)
}

// enter goes one level deeper. If it returns true, the caller must call leave.
func (d *decoder) enter(node *yaml.Node) bool {
	if d.depth >= maxDepth {
		d.fail(node, "this value is nested over %d levels deep; flatten it", maxDepth)
		return false
	}
	d.depth++
	return true
}

func (d *decoder) leave() { d.depth-- }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (d *decoder) decode(node *yaml.Node, target reflect.Value, f field) {
	if !d.enter(node) {
		return
	}
	defer d.leave()
	node = resolve(node)
	if d.hasTag(node) {
		d.fail(node, "YAML reads a leading ! as a tag; put the whole value in quotes, or write not")
		return
	}
	switch target := target.Addr().Interface().(type) {
	case *yaml.Node:
		*target = *node
		return
	case *Expr:
		*target = d.expression(node, f)
		return
	case *Data:
		d.data(node, target, f)
		return
	case *Template:
		d.template(node, target, f)
		return
	}
	switch kind := target.Type(); {
	case kind.Kind() == reflect.Pointer:
		d.optional(node, target, f)
	case isLocated(kind):
		before := len(d.mistakes)
		d.decode(node, target.FieldByName("Value"), f)
		if len(d.mistakes) == before {
			setPlace(target, d.place(node))
		}
	case isMap(kind):
		d.namedMap(node, target, f)
	case kind.Kind() == reflect.Struct:
		d.structure(node, target, f)
	case kind.Kind() == reflect.Slice:
		d.list(node, target, f)
	default:
		d.scalar(node, target, f)
	}
}

func (d *decoder) optional(node *yaml.Node, target reflect.Value, f field) {
	value := reflect.New(target.Type().Elem())
	if f.isSwitch && node.Kind == yaml.ScalarNode {
		var on bool
		d.scalar(node, reflect.ValueOf(&on).Elem(), f)
		if on {
			setPlace(value.Elem(), d.place(node))
			target.Set(value)
		}
		return
	}
	d.decode(node, value.Elem(), f)
	target.Set(value)
}

// itemsOf takes a single value for a list of one.
func itemsOf(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

func (d *decoder) list(node *yaml.Node, target reflect.Value, f field) {
	items := itemsOf(node)
	if len(items) == 0 && (f.required || f.choices != nil) {
		d.fail(node, "%s needs at least one entry", f.key)
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	readOnce := d.isOutermost(node)
	for i, item := range items {
		d.decode(item, target.Index(i), f)
		if readOnce {
			items[i] = nil // the trees of thousands of rules take more memory than all that is made of them
		}
	}
}

// isOutermost reports whether a node is the root or one of its values, and no alias can lead to it.
func (d *decoder) isOutermost(node *yaml.Node) bool {
	return d.depth <= 2 && node.Anchor == "" && d.root.Anchor == "" && (node == d.root || slices.Contains(d.root.Content, node))
}

func (d *decoder) namedMap(node *yaml.Node, target reflect.Value, f field) {
	members := d.members(node, f)
	target.Grow(len(members))
	target.SetLen(len(members))
	for i, member := range members {
		entry := target.Index(i)
		entry.FieldByName("Name").SetString(member.key.Value)
		setPlace(entry, d.place(member.key))
		if d.section == "sinks" && f.key == "sinks" {
			d.owner = d.place(member.key)
		}
		if d.hasValue(member) {
			d.decode(member.value, entry.FieldByName("Value"), field{key: member.key.Value})
		}
	}
}

func (d *decoder) structure(node *yaml.Node, target reflect.Value, f field) {
	fields := fieldsOf(target.Type())
	if node.Kind != yaml.MappingNode {
		d.fail(node, "%s must be a mapping; its keys are %s", f.key, strings.Join(keysOf(fields), ", "))
		return
	}
	setPlace(target, d.place(node))
	given := map[string]bool{}
	for _, member := range d.members(node, f) {
		name := member.key.Value
		given[name] = true
		if node == d.root {
			d.section, d.owner = name, d.place(member.value)
		}
		at := slices.IndexFunc(fields, func(known field) bool { return known.key == name })
		switch {
		case node == d.root && isExtension(name):
		case !d.hasValue(member):
		case at < 0:
			d.fail(member.key, "unknown key %q%s", name, suggest.Hint(name, keysOf(fields)))
		default:
			d.decode(member.value, target.FieldByIndex(fields[at].index), fields[at])
		}
	}
	for _, known := range fields {
		switch {
		case !known.required || given[known.key]:
		case known.instead == "":
			d.fail(node, "the key %q is missing here", known.key)
		case !given[known.instead]:
			d.fail(node, "the key %q is missing here, or %q in its place", known.key, known.instead)
		}
	}
}

func setPlace(structure reflect.Value, at Place) {
	if place := structure.FieldByName("At"); place.IsValid() && place.Type() == reflect.TypeFor[Place]() {
		*place.Addr().Interface().(*Place) = at
	}
}

type member struct{ key, value *yaml.Node }

func (d *decoder) hasValue(m member) bool {
	if isAbsent(m.value) {
		d.fail(m.key, "%q has no value; give it one or remove it. If it is part of an expression that YAML split at a comma, put the expression in quotes", m.key.Value)
	}
	return !isAbsent(m.value)
}

// members lists a mapping with its merge keys applied: its own keys win, then earlier merges.
func (d *decoder) members(node *yaml.Node, f field) []member {
	return d.appendMembers(make([]member, 0, len(node.Content)/2), node, f, map[string]bool{})
}

// appendMembers skips the keys that are taken, and takes the others.
func (d *decoder) appendMembers(members []member, node *yaml.Node, f field, taken map[string]bool) []member {
	if node.Kind != yaml.MappingNode {
		d.fail(node, "%s must be a mapping of names to values", f.key)
		return members
	}
	if !d.enter(node) {
		return members
	}
	defer d.leave()
	var merges []*yaml.Node
	firstLine := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		switch line, repeated := firstLine[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.fail(key, "a key must be a plain name; %s", quoteHint)
		case key.Tag == "!!merge":
			merges = append(merges, itemsOf(value)...)
		case repeated:
			d.fail(key, "duplicate key %q; the first is on line %d", key.Value, line)
		case taken[key.Value]:
			firstLine[key.Value] = key.Line
		default:
			firstLine[key.Value], taken[key.Value] = key.Line, true
			members = append(members, member{key, value})
		}
	}
	for _, merge := range merges {
		members = d.appendMembers(members, resolve(merge), field{key: "<<"}, taken)
	}
	return members
}

func (d *decoder) template(node *yaml.Node, target *Template, f field) {
	switch node.Kind {
	case yaml.MappingNode:
		d.namedMap(node, reflect.ValueOf(&target.Fields).Elem(), f)
	case yaml.SequenceNode:
		target.IsList = true
		d.list(node, reflect.ValueOf(&target.Items).Elem(), field{key: f.key})
	default:
		expression := d.expression(node, f)
		target.Expr = &expression
	}
}

// expression leaves Source empty after a mistake.
func (d *decoder) expression(node *yaml.Node, f field) Expr {
	expression := Expr{At: d.place(node), Commented: node.Style == 0 && node.LineComment != ""}
	if node.Kind != yaml.ScalarNode {
		d.fail(node, "%s must be an expression, but YAML read a list or mapping; put it in quotes", f.key)
		return expression
	}
	source, ok := d.expand(node, reflect.TypeFor[Expr](), f)
	if ok && strings.TrimSpace(source) == "" {
		d.fail(node, `%s is an empty expression; for empty text, quote it twice: '""'`, f.key)
		return expression
	}
	if node.Tag == "!!null" {
		source = "null"
	}
	expression.Source = source
	if text := d.textAt(node); strings.HasPrefix(text, source) {
		expression.Verbatim = true
	} else if text != "" && strings.HasPrefix(text[1:], source) {
		expression.Verbatim = true
		expression.At.Column++
	}
	return expression
}

// expand returns the text of a value of that type, with its variables replaced, or else false.
func (d *decoder) expand(node *yaml.Node, kind reflect.Type, f field) (string, bool) {
	if d.environment == nil || !strings.Contains(node.Value, "${") {
		return node.Value, true
	}
	x := d.expanderFor(kind)
	text := x.expand(node.Value)
	if kind == reflect.TypeFor[Expr]() || !x.isSecret && !slices.Contains(connectionSections, d.section) {
		d.origin.secrets.add(x.fromFiles)
	}
	if x.missing > 0 && x.missing == len(x.mistakes) && d.allowsStandIn(kind, f) {
		d.origin.standIns[d.place(node)], d.origin.standIns[d.owner] = true, true
		return standIn(node.Value, text, kind, f), true
	}
	for _, mistake := range x.mistakes {
		d.fail(node, "%s", mistake)
	}
	if x.mistakes != nil {
		return "", false
	}
	return text, true
}

func (d *decoder) expanderFor(kind reflect.Type) expander {
	x := expander{environment: d.environment, beside: d.beside, isSecret: kind == reflect.TypeFor[Secret]()}
	if kind == reflect.TypeFor[DatabaseURL]() {
		x.escape, x.isSecret = escapeCredential, true
	}
	return x
}
