// Package ruletest runs and records the rule tests that users write: a YAML file of tables, steps and expected actions.
package ruletest

import "ecad/internal/config"

type (
	text = config.Located[string]
	// rowsByTable gives tables one row each, or a list of rows.
	rowsByTable = config.Map[[]config.Data]
)

// file is a test file. Its own steps are a test too.
type file struct {
	At            config.Place
	Config        config.Located[config.Path] `key:"config"`
	Env           config.Map[string]          `key:"env"`
	Only          []text                      `key:"only"`
	DefaultSchema string                      `key:"default_schema"`
	Schema        []text                      `key:"schema"`
	Tables        config.Map[[]text]          `key:"tables"`
	Tests         []test                      `key:"tests"`
	Story
}

// test starts from the file's rows and replies, with its own added.
type test struct {
	At   config.Place
	Name string `key:"name,required"`
	Story
}

// Story is what a file and each of its tests can hold. It is exported for the decoder alone.
type Story struct {
	Start   text        `key:"start"`
	Rows    rowsByTable `key:"rows"`
	Replies []reply     `key:"replies"`
	Steps   []step      `key:"steps"`
}

type reply struct {
	At     config.Place
	Lookup text        `key:"lookup,required"`
	Rule   text        `key:"rule"`
	For    config.Data `key:"for"`
	Value  config.Data `key:"value"`
	Error  text        `key:"error"`
}

// step is one thing that happens, and all that the rules must make of it.
type step struct {
	At config.Place
	Writes
	Transaction []write                          `key:"transaction"`
	Rollback    bool                             `key:"rollback"`
	Txn         *commit                          `key:"txn"`
	Wait        *config.Located[config.Duration] `key:"wait" min:"0"`
	Until       text                             `key:"until"`
	Event       *event                           `key:"event"`
	Subscribe   []subscription                   `key:"subscribe"`
	Unsubscribe []subscription                   `key:"unsubscribe"`
	Replies     []reply                          `key:"replies"`
	Expect      []expectedAction                 `key:"expect"`
	Dead        []expectedLetter                 `key:"dead"`
	AnyOrder    bool                             `key:"any_order"`
}

// Writes are the statements that can stand alone as a step. It is exported for the decoder alone.
type Writes struct {
	Insert   rowsByTable `key:"insert"`
	Update   rowsByTable `key:"update"`
	Delete   rowsByTable `key:"delete"`
	Truncate []text      `key:"truncate"`
}

// write is one statement of a transaction.
type write struct {
	At config.Place
	Writes
	Savepoint  text   `key:"savepoint"`
	RollbackTo text   `key:"rollback_to"`
	Message    *event `key:"message"`
	Meta       *meta  `key:"meta"`
}

type commit struct {
	ID       *string `key:"id"`
	Position *string `key:"position"`
	Time     text    `key:"time"`
}

type event struct {
	At   config.Place
	Name text `key:"name,required"`
	Payload
}

// meta is the message that becomes txn.meta.
type meta struct{ Payload }

// Payload is what an event or a message carries. It is exported for the decoder.
type Payload struct {
	Data config.Data `key:"data"`
	// Text is a message's payload or a record's value as it is, which need not be JSON.
	Text text `key:"text"`
}

type subscription struct {
	At      config.Place
	Channel string                  `key:"channel,required"`
	ID      string                  `key:"id,required"`
	Params  config.Map[config.Data] `key:"params"`
	Broker  string                  `key:"broker"`
}

type expectedAction struct {
	At      config.Place
	Rule    text        `key:"rule,required"`
	Sink    text        `key:"sink"`
	Key     config.Data `key:"key"`
	Topic   config.Data `key:"topic"`
	Headers config.Data `key:"headers"`
	Time    text        `key:"time"`
	Data    config.Data `key:"data"`
	expectedRequest
}

type expectedLetter struct {
	At    config.Place
	Rule  text        `key:"rule,required"`
	Cause string      `key:"cause"`
	Data  config.Data `key:"data"`
}

func given(t text) bool { return t.At.Line > 0 }

// choice is one of several keys that exclude each other.
type choice struct {
	key   string
	given bool
}

func (w *Writes) choices() []choice {
	return []choice{{"insert", w.Insert != nil}, {"update", w.Update != nil}, {"delete", w.Delete != nil}, {"truncate", w.Truncate != nil}}
}

func (w *write) choices() []choice {
	return append(w.Writes.choices(), choice{"savepoint", given(w.Savepoint)}, choice{"rollback_to", given(w.RollbackTo)}, choice{"message", w.Message != nil}, choice{"meta", w.Meta != nil})
}

func (s *step) choices() []choice {
	return append(s.Writes.choices(), choice{"transaction", s.Transaction != nil},
		choice{"wait", s.Wait != nil}, choice{"until", given(s.Until)}, choice{"event", s.Event != nil},
		choice{"subscribe", s.Subscribe != nil}, choice{"unsubscribe", s.Unsubscribe != nil},
	)
}

// statements returns those of a step that is a transaction.
func (s *step) statements() (writes []write, isTransaction bool) {
	for _, c := range s.Writes.choices() {
		if c.given {
			return []write{{At: s.At, Writes: s.Writes}}, true
		}
	}
	return s.Transaction, s.Transaction != nil
}
