package compile

import (
	"fmt"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/action"
	"ecad/rules/internal/expr"
)

// Actions compiles a rule's do or resolve.
func (s *Scope) Actions(role action.Role, sources []config.Action) *action.List {
	list := &action.List{Role: role}
	for _, source := range sources {
		list.Actions = append(list.Actions, s.repeated(&source))
	}
	return list
}

// repeated compiles an action with its for_each and its when.
func (s *Scope) repeated(source *config.Action) action.Action {
	inner, each := s, (*action.ForEach)(nil)
	if source.ForEach != nil {
		inner, each = s.forEach(source.ForEach)
	}
	when := inner.Condition("when", source.When)
	a := inner.action(source)
	a.ForEach = each
	if each != nil && when.Mentions(each.Slot) {
		each.When = when
	} else {
		a.When = when
	}
	return a
}

// forEach compiles an action's list, and returns the scope in which each is one of its items.
func (s *Scope) forEach(source *config.Expr) (*Scope, *action.ForEach) {
	each, item := &action.ForEach{List: s.Compile(source)}, expr.Dynamic
	if each.List != nil {
		item = each.List.Type().Element()
		if !each.List.Type().Fits(expr.ListOf(expr.Dynamic)) {
			s.Mistakes.Add(source.At, "for_each needs a list, but this is %s; for one value, write [value]", each.List.Type())
		}
	}
	inner := s.Child()
	if s.Symbols.Has("each") {
		s.Warnings.Add(source.At, "the rule has its own name each, so this action cannot read the items of for_each; rename that one")
		each.Slot = inner.Symbols.Declare("", item)
	} else {
		each.Slot = inner.Symbols.Declare("each", item)
	}
	return inner, each
}

func (s *Scope) action(source *config.Action) action.Action {
	a := action.Action{
		Sink: source.Sink.Value, Emit: source.Emit.Value,
		Key: s.Compile(source.Key), Topic: s.Compile(source.Topic), Data: s.Template("data", source.Data), Request: s.request(source),
	}
	if source.IsWrite() {
		a.Write = s.write(source, a.Data)
	}
	for _, header := range source.Headers {
		a.Headers = append(a.Headers, action.Header{Name: header.Name, Value: s.Compile(&header.Value)})
	}
	s.format(&a, source.At)
	if a.Topic != nil && !a.Topic.Type().Fits(expr.Text) {
		s.Mistakes.Add(source.Topic.At, "topic must be text, but this is %s", a.Topic.Type())
	}
	return a
}

func (s *Scope) write(source *config.Action, data *action.Template) *action.Write {
	if source.SQL.At.Line > 0 {
		return action.NewStatement(source.SQL.Value, s.Template("args", &config.Template{IsList: true, Items: source.Args}))
	}
	if data != nil && data.Program != nil {
		if kind, known := data.Program.Type().Kind(); known && kind != change.MapKind {
			s.Mistakes.Add(source.Data.Expr.At, "data must be a row or a map of column names to values, but this is %s", data.Program.Type())
		}
	}
	return action.NewTableWrite(source.Table.Value, source.TableMode())
}

// templateKey identifies a template that is one expression. Rules share those, as they do equal programs.
type templateKey struct {
	path    string
	program expr.Identity
}

// Template compiles the value of a config key. It returns nil for no template.
func (s *Scope) Template(key string, source *config.Template) *action.Template {
	if source == nil {
		return nil
	}
	if program := s.Compile(source.Expr); program != nil {
		same := templateKey{key, program.Identity()}
		if s.templates[same] == nil {
			s.templates[same] = &action.Template{Path: key, Program: program}
		}
		s.Names.Programs[len(s.Names.Programs)-1] = s.templates[same].Program // frees the copy
		return s.templates[same]
	}
	t := &action.Template{
		Path: key, IsList: source.IsList, Parts: make([]*action.Template, 0, len(source.Items)+len(source.Fields)),
		Names: source.Fields.Names(), Labels: make([][]byte, len(source.Fields)),
	}
	for i := range source.Items {
		t.Parts = append(t.Parts, s.Template(fmt.Sprintf("%s[%d]", key, i), &source.Items[i]))
	}
	for i, field := range source.Fields {
		t.Labels[i] = append(change.AppendJSONString(make([]byte, 0, len(field.Name)+len(`"":`)), field.Name), ':')
		t.Parts = append(t.Parts, s.Template(key+"."+field.Name, &field.Value))
	}
	return t
}
