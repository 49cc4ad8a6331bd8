package config

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Aliases can make a small file describe a huge tree, so what they add is limited. A size is the bytes of all keys and
// values, and valueSize more for each value. docs/config.md states these numbers.
const (
	valueSize     = 32
	freeAliasSize = 8 << 20
	aliasRatio    = 200 // times the size that is written out
	maxAliasSize  = 64 << 20
)

// aliasBudget is shared by a config and the files that it includes.
type aliasBudget struct{ written, added int }

// charge refuses a document whose aliases add too much. It takes time in proportion to the document as it is written.
func (b *aliasBudget) charge(doc *document) Errors {
	b.written += writtenSize(doc.root)
	m := aliasMeter{anchors: map[*yaml.Node]int{}, room: min(freeAliasSize+aliasRatio*b.written, maxAliasSize) - b.added}
	m.walk(withoutExtensions(doc.root))
	switch {
	case m.loop != nil:
		return Errors{{doc.place(m.loop), "*" + m.loop.Value + " is an alias that refers to itself; write the value out"}}
	case m.excess != nil:
		return Errors{{doc.place(m.excess), "with *" + m.excess.Value + ", aliases add too much: the limit is 8 MiB and 200 times what is written out, " +
			"and at most 64 MiB; nest fewer aliases, or keep long lists in a table and look them up"}}
	}
	b.added += m.added
	return nil
}

// isExtension is true of a top-level key that is ignored, so that users can define anchors there.
func isExtension(key string) bool { return strings.HasPrefix(key, "x-") }

func withoutExtensions(root *yaml.Node) *yaml.Node {
	if root.Kind != yaml.MappingNode {
		return root
	}
	used := &yaml.Node{Kind: yaml.MappingNode}
	for pair := range slices.Chunk(root.Content, 2) {
		if key := resolve(pair[0]); !isExtension(key.Value) || key.Tag == "!!merge" {
			used.Content = append(used.Content, pair...)
		}
	}
	return used
}

// ownSize leaves out the node's keys and values.
func ownSize(node *yaml.Node) int {
	if node.Kind == yaml.MappingNode {
		return valueSize * (1 - len(node.Content)/2) // a key is no value
	}
	return valueSize + len(node.Value)
}

func writtenSize(node *yaml.Node) int {
	size := ownSize(node)
	for _, child := range node.Content {
		size += writtenSize(child)
	}
	return size
}

// aliasMeter measures what the aliases of one document add.
type aliasMeter struct {
	anchors      map[*yaml.Node]int // the size that each stands for; -1 while it is being measured
	added, room  int
	loop, excess *yaml.Node // an alias that is inside its own anchor, and the first for which there is no room
}

func (m *aliasMeter) walk(node *yaml.Node) {
	if node.Kind == yaml.AliasNode && m.excess == nil {
		m.added += m.expandedSize(node)
		if m.added > m.room {
			m.excess = node
		}
	}
	for _, child := range node.Content {
		m.walk(child)
	}
}

// expandedSize stops growing just past maxAliasSize, so it cannot overflow.
func (m *aliasMeter) expandedSize(node *yaml.Node) int {
	if node.Kind != yaml.AliasNode {
		size := ownSize(node)
		for _, child := range node.Content {
			size += m.expandedSize(child)
		}
		return min(size, maxAliasSize+1)
	}
	size, known := m.anchors[node.Alias]
	if size < 0 {
		m.loop = node
		return maxAliasSize + 1
	}
	if !known {
		m.anchors[node.Alias] = -1
		size = m.expandedSize(node.Alias)
		m.anchors[node.Alias] = size
	}
	return size
}
