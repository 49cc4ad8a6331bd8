package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/config"
	"ecad/internal/memory"
	"ecad/rules"
)

// description is a plan as the shards' log and their stores have it. It holds no secret, and equal plans have equal ones.
type description struct {
	Rules     string               `json:"rules"`
	Sinks     []config.SinkOutline `json:"sinks"`
	MetaTable string               `json:"meta_table,omitempty"`
	Meaning   string               `json:"meaning"` // the engine's

	Default     string             `json:"default"`
	Tables      [][]byte           `json:"tables"`
	PassedOver  []change.TableName `json:"passed_over,omitempty"`
	AnyColumns  bool               `json:"any_columns,omitempty"`
	ForeignKeys []byte             `json:"foreign_keys,omitempty"`
}

// Describe returns what Described needs.
func (p *Plan) Describe() []byte {
	schema := p.Schema
	d := description{
		Rules: string(p.Config.Remembered()), Sinks: p.Config.Outlines(), MetaTable: p.Config.Source.MetaTable.Value, Meaning: p.Engine.Meaning(),
		Default: schema.Default, AnyColumns: schema.AnyColumns, PassedOver: slices.SortedFunc(maps.Keys(schema.PassedOver), change.TableName.Compare),
	}
	for _, name := range slices.SortedFunc(maps.Keys(schema.Tables), change.TableName.Compare) {
		d.Tables = append(d.Tables, codec.AppendWholeTable(nil, schema.Tables[name]))
	}
	if schema.ForeignKeys != nil {
		d.ForeignKeys = codec.AppendForeignKeys(nil, schema.ForeignKeys)
	}
	text, _ := json.Marshal(d) // it holds only strings and bytes
	return text
}

// IsAsDescribed takes the text from which Described has made the plan. It is false if a variable has changed what the
// rules' state means.
func (p *Plan) IsAsDescribed(text []byte) bool {
	var d struct {
		Meaning string `json:"meaning"`
	}
	return json.Unmarshal(text, &d) == nil && d.Meaning == p.Engine.Meaning()
}

// Described compiles another member's plan, without a database. The variables and the lookups' URLs are own's. The
// plan's sinks are only outlines.
func Described(text []byte, own *config.Config) (*Plan, error) {
	defer memory.Loading()()
	var d description
	if json.Unmarshal(text, &d) != nil {
		return nil, codec.ErrCorrupt
	}
	schema := rules.Schema{Default: d.Default, AnyColumns: d.AnyColumns, Tables: map[change.TableName]*change.Table{}, PassedOver: map[change.TableName]bool{}}
	for _, stored := range d.Tables {
		shape := codec.NewReader(stored).WholeTable()
		if shape == nil {
			return nil, codec.ErrCorrupt
		}
		schema.Tables[shape.TableName], schema.Names = shape, append(schema.Names, shape.TableName)
	}
	for _, name := range d.PassedOver {
		schema.PassedOver[name] = true
	}
	if d.ForeignKeys != nil {
		if schema.ForeignKeys = codec.NewReader(d.ForeignKeys).ForeignKeys(); schema.ForeignKeys == nil {
			return nil, codec.ErrCorrupt
		}
	}
	settings, mistakes := own.WithOutlines(d.Sinks).Recall([]byte(d.Rules))
	var engine *rules.Engine
	if len(mistakes) == 0 {
		settings.Source.MetaTable = config.Located[string]{}
		if d.MetaTable != "" {
			settings.Source.MetaTable = config.Located[string]{Value: d.MetaTable, At: cmp.Or(own.Source.MetaTable.At, own.At)}
		}
		engine, mistakes = rules.Compile(settings, schema)
	}
	if len(mistakes) > 0 { // not as config.Errors, which would stop the member
		return nil, fmt.Errorf("the rules in force do not load on this member: %s", mistakes.Error())
	}
	return &Plan{Config: settings, Engine: engine, Schema: schema}, nil
}
