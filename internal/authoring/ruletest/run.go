package ruletest

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"ecad/change"
	"ecad/internal/authoring/inlineyaml"
	"ecad/internal/authoring/sandbox"
	"ecad/internal/config"
	"ecad/internal/feeds"
	"ecad/replication"
	"ecad/rules"
)

// defaultStart is a Monday's midnight, so that windows and schedules begin on round times.
var defaultStart = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

// Result is the outcome of one test.
type Result struct {
	File     string    `json:"file"`
	Test     string    `json:"test,omitempty"` // empty for the file's own steps
	Passed   bool      `json:"passed"`
	Steps    int       `json:"steps"`
	Matched  int       `json:"matched"` // actions and dead letters
	Failures []Failure `json:"failures,omitempty"`
}

// Failure is a step that did not give what it expects.
type Failure struct {
	At      string `json:"at"`
	Message string `json:"message"`
	// Diff has lines that begin with - for what is missing, + for what is not expected, or else a space.
	Diff []string `json:"diff,omitempty"`
}

// Run runs the tests of a file. Its error is config.Errors if the file or its config is at fault.
func Run(path string, options Options) (results []Result, err error) {
	s, err := load(path, options)
	if err != nil {
		return nil, err
	}
	tests := s.tests()
	if len(tests) == 0 {
		tests = []test{{At: s.file.At}}
	}
	var mistakes config.Errors
	for _, t := range tests {
		result, err := s.run(t)
		if more, ok := errors.AsType[config.Errors](err); ok {
			mistakes = append(mistakes, more...)
		} else if err != nil {
			return nil, err
		} else {
			results = append(results, result)
		}
	}
	return results, mistakes.Err()
}

// player is one test under way.
type player struct {
	database
	box     *sandbox.Sandbox
	replies sandbox.Replies
	outputs []sandbox.Output
	serial  int
	watched []change.TableName // sorted
}

func (s *suite) run(t test) (Result, error) {
	result := Result{File: t.At.File, Test: t.Name, Steps: len(t.Steps)}
	p := &player{database: database{suite: s, rows: map[change.TableName]contents{}, now: defaultStart}, watched: s.engine.Watched()}
	if err := p.start(t); err != nil {
		return result, err
	}
	defer p.box.Close()
	expects := false
	for i := range t.Steps {
		step := &t.Steps[i]
		if err := cmp.Or(p.play(step), p.box.Commit()); err != nil {
			return result, err
		}
		if len(p.outputs) > maxOutputs {
			return result, mistake(step.At, "this step makes over %d actions; let less time pass, or pick fewer rules with only", maxOutputs)
		}
		expects = expects || step.Expect != nil || step.Dead != nil
		if failure := step.judge(p.outputs, s.settings); failure != nil {
			result.Failures = append(result.Failures, *failure)
		} else {
			result.Matched += len(p.outputs)
		}
		p.outputs = nil
	}
	if !expects && result.Failures == nil {
		result.Failures = []Failure{{At: t.At.String(), Message: "this test expects nothing, so it shows nothing; give a step an expect"}}
	}
	result.Passed = result.Failures == nil
	return result, nil
}

func (p *player) start(t test) (err error) {
	if start := cmp.Or(t.Start, p.file.Start); given(start) {
		if p.now, err = timeOf(start); err != nil {
			return err
		}
	}
	rows := slices.Concat(p.file.Rows, t.Rows)
	for i := range rows {
		if err := cmp.Or(p.execute(&Writes{Insert: rows[i : i+1]}), p.commit(rows[i].At)); err != nil {
			return err
		}
	}
	if err := p.addReplies(slices.Concat(t.Replies, p.file.Replies)); err != nil {
		return err
	}
	p.box, err = sandbox.New(sandbox.Options{
		Config: p.settings, Schema: p.schema, Start: p.now, Asker: &p.replies,
		Rows: func(name change.TableName) []change.Row { return p.rows[name].all() },
	})
	if err != nil {
		return err
	}
	p.box.Emit = func(o sandbox.Output) {
		if !p.box.Halted {
			p.outputs = append(p.outputs, o)
		}
		p.box.Halted = len(p.outputs) > maxOutputs // as by a schedule that makes more than any step could expect
	}
	for _, early := range p.box.Take() {
		p.box.Emit(early)
	}
	return nil
}

// addReplies puts them ahead of the earlier ones.
func (p *player) addReplies(written []reply) error {
	var replies sandbox.Replies
	for _, r := range written {
		asked, badFor := valueOf(r.For)
		value, badValue := valueOf(r.Value)
		if err := cmp.Or(badFor, badValue); err != nil {
			return err
		}
		canned := sandbox.Reply{Rule: r.Rule.Value, Lookup: r.Lookup.Value, For: asked, Value: value}
		if given(r.Error) {
			canned.Err = errors.New(r.Error.Value)
		}
		replies = append(replies, canned)
	}
	p.replies = append(replies, p.replies...)
	return nil
}

func (p *player) play(s *step) error {
	if err := p.addReplies(s.Replies); err != nil {
		return err
	}
	p.serial++
	if statements, isTransaction := s.statements(); isTransaction {
		return p.transaction(s, statements)
	}
	switch {
	case s.Wait != nil:
		p.now = p.now.Add(time.Duration(s.Wait.Value))
	case given(s.Until):
		until, err := timeOf(s.Until)
		if err != nil {
			return err
		} else if until.Before(p.now) {
			return mistake(s.Until.At, "the clock is at %s already, and never goes back; set an earlier start", p.now.Format(time.RFC3339Nano))
		}
		p.now = until
	case s.Event != nil:
		if err := p.raise(s); err != nil {
			return err
		}
	case s.Subscribe != nil, s.Unsubscribe != nil:
		if err := p.subscribe(s); err != nil {
			return err
		}
	}
	p.box.Advance(p.now)
	return nil
}

// raise plays an event that a feed has as a record of that feed.
func (p *player) raise(s *step) error {
	data, err := valueOf(s.Event.Data)
	if err != nil {
		return err
	}
	p.box.Advance(p.now)
	feed, isFed := p.feedOf(s.Event)
	if !isFed {
		return p.box.Raise(s.Event.Name.Value, data.AppendJSON(nil))
	}
	stamp, err := p.commitOf(s.Txn)
	if err != nil {
		return err
	} else if stamp.Time.After(p.now) { // as a feed does
		stamp.Time = p.now
	}
	record := &feeds.Record{Feed: feed, Offset: int64(p.serial), Time: stamp.Time, Value: data.AppendJSON(nil)}
	if given(s.Event.Text) {
		record.Value = append([]byte{}, s.Event.Text.Value...)
	}
	return p.box.RaiseRecord(record)
}

func (p *player) subscribe(s *step) error {
	p.box.Advance(p.now)
	for _, one := range s.Subscribe {
		if one.Broker == "" {
			return mistake(one.At, "a test sees a subscription's results as actions, so name a sink as its broker")
		}
		params := inlineyaml.AppendJSON(nil, config.Data{Kind: config.MapData, Fields: one.Params})
		if err := p.box.Subscribe(one.Channel, rules.Subscription{ID: one.ID, Params: params, Broker: one.Broker}); err != nil {
			return mistake(one.At, "%v", err)
		}
	}
	for _, one := range s.Unsubscribe {
		if err := p.box.Unsubscribe(one.Channel, one.ID); err != nil {
			return mistake(one.At, "%v", err)
		}
	}
	return nil
}

func (p *player) commitOf(written *commit) (c change.Commit, err error) {
	c = change.Commit{ID: strconv.Itoa(p.serial), Position: strconv.Itoa(p.serial), Time: p.now}
	if written == nil {
		return c, nil
	}
	c.ID, c.Position = *cmp.Or(written.ID, &c.ID), *cmp.Or(written.Position, &c.Position)
	if given(written.Time) {
		c.Time, err = timeOf(written.Time)
	}
	return c, err
}

type savepoint struct {
	name           string
	writes, events int
}

func (p *player) transaction(s *step, statements []write) error {
	commit, err := p.commitOf(s.Txn)
	if err != nil {
		return err
	}
	if commit.Time.After(p.now) {
		p.now = commit.Time
		p.box.Advance(p.now)
	}
	var events []replication.Event
	var savepoints []savepoint
	for _, w := range statements {
		before := len(p.writes)
		if err := p.execute(&w.Writes); err != nil {
			return err
		}
		for _, write := range p.writes[before:] {
			if _, isWatched := slices.BinarySearchFunc(p.watched, write.Table.TableName, change.TableName.Compare); isWatched {
				events = append(events, replication.Event{Kind: replication.Write, Change: write})
			}
		}
		switch {
		case given(w.Savepoint):
			savepoints = append(savepoints, savepoint{w.Savepoint.Value, len(p.writes), len(events)})
		case given(w.RollbackTo):
			for len(savepoints) > 0 && savepoints[len(savepoints)-1].name != w.RollbackTo.Value {
				savepoints = savepoints[:len(savepoints)-1]
			}
			if len(savepoints) == 0 {
				return mistake(w.RollbackTo.At, "there is no savepoint %q here", w.RollbackTo.Value)
			}
			last := savepoints[len(savepoints)-1]
			p.rollBack(last.writes)
			events = events[:last.events]
		case w.Message != nil:
			events = append(events, w.Message.message(w.Message.Name.Value))
		case w.Meta != nil:
			events = append(events, w.Meta.message(""))
		}
	}
	if s.Rollback {
		p.rollBack(0)
		return nil
	}
	if err := p.commit(s.At); err != nil {
		return err
	}
	for _, event := range append(events, replication.Event{Kind: replication.Commit, Commit: commit}) {
		if err := p.box.Feed(&event); err != nil || p.box.Halted {
			return err
		}
	}
	return nil
}

func (p *Payload) message(name string) replication.Event {
	payload := []byte(p.Text.Value)
	if !given(p.Text) {
		payload = inlineyaml.AppendJSON(nil, p.Data)
	}
	return replication.Event{Kind: replication.Message, Name: name, Payload: payload}
}
