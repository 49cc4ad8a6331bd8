package config

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// field is a struct field that YAML can set.
type field struct {
	key      string
	index    []int
	kind     reflect.Type
	required bool
	instead  string // a key that may stand in place of a required one
	isSwitch bool
	choices  []string
	minimum  *int
	help     string
}

// knownFields maps a struct's reflect.Type to its []field.
var knownFields sync.Map

func fieldsOf(structType reflect.Type) []field {
	if known, found := knownFields.Load(structType); found {
		return known.([]field)
	}
	var fields []field
	for _, member := range reflect.VisibleFields(structType) {
		tag, tagged := member.Tag.Lookup("key")
		if !tagged {
			continue
		}
		words := strings.Split(tag, ",")
		f := field{
			key: words[0], index: member.Index, kind: member.Type, help: member.Tag.Get("help"), instead: member.Tag.Get("or"),
			required: slices.Contains(words[1:], "required"), isSwitch: slices.Contains(words[1:], "switch"),
		}
		if choices, ok := member.Tag.Lookup("enum"); ok {
			f.choices = strings.Split(choices, ",")
		}
		if minimum, err := strconv.Atoi(member.Tag.Get("min")); err == nil {
			f.minimum = &minimum
		}
		fields = append(fields, f)
	}
	knownFields.Store(structType, fields)
	return fields
}

func keysOf(fields []field) []string {
	keys := make([]string, len(fields))
	for i, known := range fields {
		keys[i] = known.key
	}
	return keys
}

// The generic wrappers are recognised by these marker methods, since reflection cannot name a generic type.
type (
	locatedType interface{ isLocated() }
	mapType     interface{ isMap() }
)

func (Located[T]) isLocated() {}
func (Map[T]) isMap()         {}

func isLocated(t reflect.Type) bool { return t.Implements(reflect.TypeFor[locatedType]()) }
func isMap(t reflect.Type) bool     { return t.Implements(reflect.TypeFor[mapType]()) }
