package ruletest

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/deadletter"
	"ecad/internal/plan"
	"ecad/internal/suggest"
	"ecad/rules"
)

// Options say where a test file's config comes from.
type Options struct {
	// Config is for a file that names none. The default is ecad.yaml beside the file.
	Config string
	// Schema is a dump for a file that names none.
	Schema      string
	Environment config.Environment
}

// suite is a test file with its config, both without mistakes.
type suite struct {
	file      *file
	settings  *config.Config
	tables    map[change.TableName]*table
	hasSchema bool // some of the tables come from CREATE TABLE
	schema    rules.Schema
	engine    *rules.Engine // never started
}

func load(path string, options Options) (*suite, error) {
	content, err := os.ReadFile(path)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, mistake(config.Place{File: path, Line: 1, Column: 1}, "cannot read the test: %v", cause.Err)
	}
	f, mistakes := config.Decode[file](path, content, nil)
	if len(mistakes) > 0 {
		return nil, mistakes.Err()
	}
	environment := config.Environment(func(name string) (string, bool) {
		if value, set := f.Env.Get(name); set || options.Environment == nil {
			return value, set
		}
		return options.Environment(name)
	})
	s := &suite{file: f, tables: map[change.TableName]*table{}}
	configFile := cmp.Or(string(f.Config.Value), options.Config, filepath.Join(filepath.Dir(path), "ecad.yaml"))
	if s.settings, mistakes = config.ForConnections.Load(configFile, environment); len(mistakes) > 0 {
		return nil, mistakes.Err()
	}
	mistakes = s.bind(options)
	if len(mistakes) > 0 {
		return nil, mistakes.Err()
	}
	return s, s.validate().Err()
}

func (s *suite) bind(options Options) config.Errors {
	dumped, mistakes := s.readSchema(options)
	if mistakes != nil {
		return mistakes
	}
	defaultSchema := dumped.Default
	shapes := append(dumped.Shapes(), s.declareTables(defaultSchema, &mistakes)...)
	for _, name := range s.file.Only {
		checkName("rule", name, s.settings.RuleNames(), &mistakes)
	}
	if len(mistakes) > 0 {
		return mistakes
	}
	if s.file.Only != nil {
		s.settings = s.settings.Only(config.Values(s.file.Only))
	}
	s.settings.Tables = slices.DeleteFunc(s.settings.Tables, func(entry config.Entry[config.Table]) bool {
		return !strings.Contains(entry.Name, "*") && s.tables[config.FindTable(entry.Name, defaultSchema, s.tables)] == nil
	})
	s.schema = plan.Schema(s.settings, defaultSchema, shapes)
	s.schema.PassedOver = dumped.PassedOver()
	engine, inRules := rules.Compile(s.settings, s.schema)
	for _, name := range engine.Watched() {
		if s.tables[name] == nil {
			mistakes.Add(s.file.At, "the rules use the table %s; declare it under tables, or pick other rules with only", config.WrittenName(name, defaultSchema))
		}
	}
	s.checkPrimaryKeys(engine.Watched(), &mistakes)
	if len(mistakes) == 0 {
		s.engine, mistakes = engine, inRules
	}
	return mistakes
}

func checkName(what string, name text, valid []string, mistakes *config.Errors) {
	if given(name) && !slices.Contains(valid, name.Value) {
		mistakes.Add(name.At, "unknown %s %q%s", what, name.Value, suggest.Hint(name.Value, valid))
	}
}

// tests lists the file's own steps, if it has any, and then its tests.
func (s *suite) tests() []test {
	if s.file.Steps == nil {
		return s.file.Tests
	}
	return append([]test{{At: s.file.At, Story: Story{Steps: s.file.Steps}}}, s.file.Tests...)
}

// validate finds the mistakes that do not depend on the rows.
func (s *suite) validate() (mistakes config.Errors) {
	s.validateReplies(s.file.Replies, &mistakes)
	for _, t := range s.tests() {
		s.validateReplies(t.Replies, &mistakes)
		for i := range t.Steps {
			s.validateStep(&t.Steps[i], &mistakes)
		}
	}
	return mistakes
}

func (s *suite) validateStep(step *step, mistakes *config.Errors) {
	requireOne("a step", step.At, step.choices(), mistakes)
	for _, w := range step.Transaction {
		requireOne("a transaction's statement", w.At, w.choices(), mistakes)
		s.validateEvent(w.Message, mistakes)
	}
	_, isRecord := s.feedOf(step.Event)
	if _, isTransaction := step.statements(); isRecord && step.Txn != nil && (step.Txn.ID != nil || step.Txn.Position != nil) {
		mistakes.Add(step.At, "a feed's record has only a time under txn")
	} else if !isTransaction && (step.Rollback || step.Txn != nil && !isRecord) {
		mistakes.Add(step.At, "rollback and txn go with a transaction or a write; remove them")
	}
	s.validateEvent(step.Event, mistakes)
	if step.Event != nil {
		checkName("event", step.Event.Name, s.engine.Events(), mistakes)
		if given(step.Event.Text) && !isRecord {
			mistakes.Add(step.Event.Text.At, "text goes with a transaction's message or a feed's event; any other event takes data")
		}
	}
	s.validateReplies(step.Replies, mistakes)
	for _, action := range step.Expect {
		checkName("rule", action.Rule, s.settings.RuleNames(), mistakes)
		checkName("sink", action.Sink, s.settings.Sinks.Names(), mistakes)
		if _, err := timeOf(action.Time); given(action.Time) && err != nil {
			mistakes.Add(action.Time.At, "time must be one such as 2026-03-01T09:30:00Z")
		}
	}
	for _, letter := range step.Dead {
		owners := s.settings.RuleNames()
		for _, feed := range s.settings.Feeds {
			owners = append(owners, deadletter.OfFeed+feed.Event.Value)
		}
		checkName("rule", letter.Rule, owners, mistakes)
	}
}

// feedOf returns the first feed that raises an event, which may be nil.
func (s *suite) feedOf(e *event) (id config.FeedID, found bool) {
	for _, feed := range s.settings.Feeds {
		if e != nil && feed.Event.Value == e.Name.Value {
			return feed.ID(), true
		}
	}
	return id, false
}

func (s *suite) validateEvent(e *event, mistakes *config.Errors) {
	if e != nil && given(e.Text) && e.Data.Kind != config.NoData {
		mistakes.Add(e.At, "give data or text, not both")
	}
}

func (s *suite) validateReplies(replies []reply, mistakes *config.Errors) {
	for _, r := range replies {
		var asking []string
		for rule, lookups := range s.settings.Lookups() {
			for _, lookup := range lookups {
				if lookup.Value.Asks() && (!given(r.Rule) || r.Rule.Value == rule) {
					asking = append(asking, lookup.Name)
				}
			}
		}
		checkName("rule", r.Rule, s.settings.RuleNames(), mistakes)
		checkName("query or get lookup", r.Lookup, asking, mistakes)
		requireOne("a reply", r.At, []choice{{"value", r.Value.Kind != config.NoData}, {"error", given(r.Error)}}, mistakes)
	}
}

func requireOne(what string, at config.Place, choices []choice, mistakes *config.Errors) {
	var keys, chosen []string
	for _, c := range choices {
		keys = append(keys, c.key)
		if c.given {
			chosen = append(chosen, c.key)
		}
	}
	if len(chosen) == 0 {
		mistakes.Add(at, "%s needs one of: %s", what, strings.Join(keys, ", "))
	} else if len(chosen) > 1 {
		mistakes.Add(at, "%s can have only one of: %s; begin each with a - of its own", what, strings.Join(chosen, ", "))
	}
}

// Tables returns the shapes that a test file declares.
func Tables(path string, options Options) (shapes []*change.Table, err error) {
	s, err := load(path, options)
	if err != nil {
		return nil, err
	}
	for _, name := range s.schema.Names {
		shapes = append(shapes, s.tables[name].Table)
	}
	return shapes, nil
}
