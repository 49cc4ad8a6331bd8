package config

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// schema is the part of JSON Schema, draft 7, that the config needs.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Const       *int               `json:"const,omitempty"`
	Minimum     *int               `json:"minimum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	MinItems    int                `json:"minItems,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterned   map[string]*schema `json:"patternProperties,omitempty"`
	Others      *schema            `json:"additionalProperties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	AllOf       []*schema          `json:"allOf,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	If          *schema            `json:"if,omitempty"`
	Then        *schema            `json:"then,omitempty"`
	Else        *schema            `json:"else,omitempty"`
	Definitions map[string]*schema `json:"definitions,omitempty"`
	never       bool
}

func (s *schema) MarshalJSON() ([]byte, error) {
	if s.never {
		return []byte("false"), nil
	}
	type plain schema
	return json.Marshal((*plain)(s))
}

const (
	mergeKey        = "<<"
	variablePattern = `\$\{([A-Za-z_][A-Za-z0-9_]*(:-[^}]*)?|file:.+)\}`
	durationPattern = `^ *\+?(0|( *([0-9]+\.?[0-9]*|\.[0-9]+) *(ns|us|µs|ms|s|m|h|d|w))+) *$`
	sizePattern     = `^[0-9][0-9,.]* *([KkMmGgTtPpEe][Ii]?)?[Bb]? *$`
)

// JSONSchema describes a config file, or with part an included one, for editors. It knows each value's shape,
// but not what only several keys together, or the database, can show.
func JSONSchema(part bool) ([]byte, error) {
	g := generator{}
	root, title := g.object(reflect.TypeFor[Config]()), "ecad config"
	if part {
		root, title = g.object(reflect.TypeFor[Part]()), "ecad included file"
	}
	root.Patterned = map[string]*schema{"^x-": {Description: "Ignored: a home for anchors."}}
	if part {
		root = &schema{If: ofType("array"), Then: g.of(reflect.TypeFor[[]Rule](), field{}), Else: root}
	}
	root.Dialect, root.Title, root.Definitions = "http://json-schema.org/draft-07/schema#", title, g
	return json.MarshalIndent(root, "", "  ")
}

// generator holds the definitions so far. Its cases follow those of decoder.decode.
type generator map[string]*schema

func ofType(types ...string) *schema { return &schema{Type: types} }

func matching(pattern string) *schema { return &schema{Type: []string{"string"}, Pattern: pattern} }

func orVariable(choices ...*schema) *schema {
	return &schema{AnyOf: append(choices, matching(variablePattern))}
}

func (g generator) define(name string, build func() *schema) *schema {
	if _, begun := g[name]; !begun {
		g[name] = nil
		g[name] = build()
	}
	return &schema{Ref: "#/definitions/" + name}
}

func (g generator) of(kind reflect.Type, f field) *schema {
	switch {
	case kind == reflect.TypeFor[Expr]():
		return ofType("string", "number", "boolean", "null")
	case kind == reflect.TypeFor[Template](), kind == reflect.TypeFor[Data]():
		return &schema{}
	case kind.Kind() == reflect.Pointer && f.isSwitch:
		return &schema{If: ofType("object"), Then: g.of(kind.Elem(), f), Else: g.scalar(reflect.TypeFor[bool](), f)}
	case kind.Kind() == reflect.Pointer:
		return g.of(kind.Elem(), f)
	case isLocated(kind):
		return g.of(valueType(kind), f)
	case isMap(kind):
		return &schema{Type: []string{"object"}, Properties: map[string]*schema{mergeKey: {}}, Others: g.of(valueType(kind.Elem()), field{})}
	case kind.Kind() == reflect.Struct:
		return g.define(kind.Name(), func() *schema { return g.object(kind) })
	case kind.Kind() == reflect.Slice:
		item := g.of(kind.Elem(), f)
		list := &schema{Items: item}
		if f.required || f.choices != nil {
			list.MinItems = 1
		}
		return &schema{If: ofType("array"), Then: list, Else: item}
	}
	return g.scalar(kind, f)
}

func valueType(wrapper reflect.Type) reflect.Type {
	value, _ := wrapper.FieldByName("Value")
	return value.Type
}

func (g generator) object(kind reflect.Type) *schema {
	object := &schema{Type: []string{"object"}, Properties: map[string]*schema{mergeKey: {}}, Others: &schema{never: true}}
	var required schema
	for _, f := range fieldsOf(kind) {
		property := g.of(f.kind, f)
		if property.Ref != "" { // draft 7 ignores all that stands beside a reference
			property = &schema{AllOf: []*schema{property}}
		}
		property.Description, object.Properties[f.key] = f.help, property
		if f.instead != "" {
			required.AllOf = append(required.AllOf, &schema{AnyOf: []*schema{{Required: []string{f.key}}, {Required: []string{f.instead}}}})
		} else if f.required {
			required.Required = append(required.Required, f.key)
		}
	}
	if required.Required != nil || required.AllOf != nil { // a YAML merge may supply them, and some editors do not apply merges
		object.If, object.Else = &schema{Required: []string{mergeKey}}, &required
	}
	return object
}

func (g generator) scalar(kind reflect.Type, f field) *schema {
	switch {
	case kind == reflect.TypeFor[Duration]():
		return g.define("Duration", func() *schema {
			return orVariable(matching(durationPattern), &schema{Const: new(0)})
		})
	case kind == reflect.TypeFor[Rate]():
		return orVariable(matching(ratePattern))
	case kind == reflect.TypeFor[Size]():
		return g.define("Size", func() *schema {
			return orVariable(matching(sizePattern), &schema{Type: []string{"integer"}, Minimum: new(1)})
		})
	case kind.Kind() == reflect.Bool:
		return g.define("Boolean", func() *schema {
			return orVariable(ofType("boolean"), matching(anyCase(slices.Sorted(maps.Keys(booleans)))))
		})
	case kind.Kind() == reflect.Int:
		return orVariable(&schema{Type: []string{"integer"}, Minimum: f.minimum}, matching(`^[-+]?[0-9_]+$`))
	case f.choices != nil:
		return orVariable(&schema{Enum: f.choices}, matching(anyCase(f.choices)))
	}
	return ofType("string", "number", "boolean")
}

// anyCase spells both cases out, since the patterns of JSON Schema have no flags.
func anyCase(words []string) string {
	var pattern strings.Builder
	for _, word := range words {
		pattern.WriteByte('|')
		for _, r := range word {
			if upper := unicode.ToUpper(r); upper != r {
				pattern.WriteString("[" + string(r) + string(upper) + "]")
			} else {
				pattern.WriteString(regexp.QuoteMeta(string(r)))
			}
		}
	}
	return "^(" + pattern.String()[1:] + ")$"
}
