package config

import (
	"reflect"
	"regexp"

	"gopkg.in/yaml.v3"
)

// DataKind is the sort of thing that Data holds.
type DataKind uint8

// NoData is the kind of a value that was not given.
const (
	NoData DataKind = iota
	NullData
	BoolData
	NumberData
	TextData
	ListData
	MapData
)

// Data is a value of any shape. A scalar keeps its spelling, so that no number is rounded and 007 stays 007.
type Data struct {
	At     Place
	Kind   DataKind
	Text   string
	Plain  bool // written without quotes
	Items  []Data
	Fields Map[Data]
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)

func (d *decoder) data(node *yaml.Node, target *Data, f field) {
	target.At = d.place(node)
	switch node.Kind {
	case yaml.MappingNode:
		target.Kind = MapData
		d.namedMap(node, reflect.ValueOf(&target.Fields).Elem(), f)
		return
	case yaml.SequenceNode:
		target.Kind = ListData
		d.list(node, reflect.ValueOf(&target.Items).Elem(), field{key: f.key})
		return
	}
	target.Text, _ = d.expand(node, reflect.TypeFor[Data](), f)
	target.Plain = node.Style == 0
	switch {
	case node.Tag == "!!null":
		target.Kind = NullData
	case node.Tag == "!!bool":
		target.Kind = BoolData
	case target.Plain && jsonNumber.MatchString(target.Text):
		target.Kind = NumberData
	default:
		target.Kind = TextData
	}
}
