package config

import (
	"slices"

	"gopkg.in/yaml.v3"
)

// Withheld stands for a lookup's URL or header in remembered rules, since those may be secret.
const Withheld = "(withheld)"

// origin is what a Config was read from.
type origin struct {
	documents   []*document
	environment Environment
}

// Remembered returns a valid config's rules and tables as YAML that is safe to store. It leaves out the sinks, the
// comments, and the URLs and headers of lookups, and does not expand variables.
func (c *Config) Remembered() ([]byte, error) {
	root := c.unexpanded()
	eachSecret(root, nil, func(_ []string, secret *yaml.Node) { *secret = yaml.Node{Kind: yaml.ScalarNode, Value: Withheld} })
	return yaml.Marshal(root)
}

// Recall returns this config with the rules and tables of an earlier Remembered in place of its own. A withheld URL or
// header is taken from this config's lookup of the same name, if there is one.
func (c *Config) Recall(remembered []byte) (*Config, Errors) {
	doc, mistakes := parseDocument("the previous rules", remembered)
	if mistakes != nil {
		return nil, mistakes
	}
	eachSecret(c.unexpanded(), nil, func(present []string, secret *yaml.Node) {
		eachSecret(doc.root, nil, func(path []string, withheld *yaml.Node) {
			if slices.Equal(path, present) {
				withheld.Value = secret.Value
			}
		})
	})
	part, mistakes := decodeDocument[Part](doc, c.origin.environment)
	previous := *c
	previous.Part, previous.origin.documents = *part, []*document{doc}
	previous.Sinks = c.Sinks
	return &previous, mistakes
}

// unexpanded merges the rules, channels and tables of all files into one YAML tree, without expanding variables.
func (c *Config) unexpanded() *yaml.Node {
	root := &yaml.Node{Kind: yaml.MappingNode}
	sections := map[string]*yaml.Node{}
	for _, doc := range c.origin.documents {
		d := &decoder{document: doc}
		members := []member{{&yaml.Node{Value: "rules"}, doc.root}}
		if doc.root.Kind == yaml.MappingNode {
			members = d.members(doc.root, field{})
		}
		for _, m := range members {
			key := m.key.Value
			if key != "rules" && key != "channels" && key != "tables" {
				continue
			}
			value := d.flattened(m.value)
			if key != "tables" && value.Kind != yaml.SequenceNode {
				value = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{value}}
			}
			if sections[key] == nil {
				sections[key] = &yaml.Node{Kind: value.Kind}
				root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, sections[key])
			}
			sections[key].Content = append(sections[key].Content, value.Content...)
		}
	}
	return root
}

// flattened copies a node without aliases, merges and comments.
func (d *decoder) flattened(node *yaml.Node) *yaml.Node {
	node = resolve(node)
	flat := &yaml.Node{Kind: node.Kind}
	switch node.Kind {
	case yaml.MappingNode:
		for _, m := range d.members(node, field{}) {
			flat.Content = append(flat.Content, d.flattened(m.key), d.flattened(m.value))
		}
	case yaml.SequenceNode:
		for _, item := range node.Content {
			flat.Content = append(flat.Content, d.flattened(item))
		}
	default:
		flat.Value, flat.Tag = node.Value, node.Tag
		if node.Tag == "!!str" {
			flat.Style = yaml.DoubleQuotedStyle
		}
	}
	return flat
}

// eachSecret visits the URL and headers of each lookup. A path identifies a rule or a channel by its name, not its index.
func eachSecret(node *yaml.Node, path []string, visit func(path []string, secret *yaml.Node)) {
	switch {
	case node.Kind == yaml.SequenceNode && len(path) == 1:
		for _, owner := range node.Content {
			for pair := range slices.Chunk(owner.Content, 2) {
				if pair[0].Value == "name" {
					eachSecret(owner, []string{path[0], pair[1].Value}, visit)
				}
			}
		}
	case node.Kind == yaml.MappingNode && (len(path) < 3 || path[2] == "with"):
		for pair := range slices.Chunk(node.Content, 2) {
			eachSecret(pair[1], append(slices.Clip(path), pair[0].Value), visit)
		}
	case len(path) == 5 && path[4] == "get", len(path) == 6 && path[4] == "headers":
		visit(path, node)
	}
}
