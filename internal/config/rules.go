package config

import (
	"strings"
	"unicode/utf8"
)

// Rule is an event, a condition and actions.
type Rule struct {
	At       Place
	Name     Located[string] `key:"name,required" help:"Unique; letters, digits, -, _ and . only. It is the type of the rule's actions."`
	On       Trigger         `key:"on,required" help:"The event."`
	With     Map[Lookup]     `key:"with" help:"Names for related rows, queries and values. Each can use those above it."`
	When     *Expr           `key:"when" help:"The condition. Default: true."`
	Window   *Window         `key:"window" help:"Aggregate the events, and fire for groups of them."`
	By       *Expr           `key:"by" help:"What correlates firings, and is the default key of the actions. Default: the row's key."`
	Do       []Action        `key:"do,required" help:"The actions."`
	Priority int             `key:"priority" help:"Inside a transaction, higher goes first. Default: 0."`
	Enabled  *bool           `key:"enabled" help:"Default: true."`
	Backfill bool            `key:"backfill" help:"Show the rule its tables' rows as inserts, once, when it is first loaded."`
	Timing
}

// IsEnabled applies the default.
func (r *Rule) IsEnabled() bool { return r.Enabled == nil || *r.Enabled }

// Trigger is a rule's event.
type Trigger struct {
	At Place
	Selector
	Transaction []Located[string] `key:"transaction" help:"Fire once for each transaction with a net change in these tables."`
	Pattern
	Schedule
}

// Selector picks row events, or the events of one name.
type Selector struct {
	Table   []Located[string] `key:"table" help:"Each change to these tables. In a name, * matches any run of characters."`
	Except  []Located[string] `key:"except" help:"Tables that the wildcards leave out. These may have wildcards too."`
	Op      []string          `key:"op" enum:"insert,update,delete,truncate" help:"Default: insert, update and delete."`
	Columns []Located[string] `key:"columns" help:"An update counts only if one of these changed."`
	Net     *bool             `key:"net" help:"With false, each write as logged, not the net effect."`
	Event   Located[string]   `key:"event" help:"Each event of this name: from emit, from HTTP or from a logical message."`
}

// Action sends one message, or raises an event.
type Action struct {
	At    Place
	Sink  Located[string] `key:"sink" help:"The name of a sink."`
	Emit  Located[string] `key:"emit" help:"In place of a sink, the name of an event to raise for other rules."`
	Key   *Expr           `key:"key" help:"Picks the Kafka partition and the webhook lane. Default: the row's key, else the rule's name."`
	Topic *Expr           `key:"topic" help:"For a Kafka sink, an expression for the topic."`
	Data  *Template       `key:"data" help:"An expression, or maps and lists of them. Default: the change."`
	Write
	Request

	When    *Expr `key:"when" help:"A condition for this action alone. With for_each, it is tested for each item."`
	ForEach *Expr `key:"for_each" help:"A list. The action is repeated for its items, which expressions see as each."`

	Headers Map[Expr] `key:"headers" help:"For a Kafka or webhook sink, an expression for each header. Null leaves one out."`
}

// Expr is an expression's source.
type Expr struct {
	Source string
	At     Place
	// Verbatim means that Source stands in the file as it is, on one line, beginning at At.
	Verbatim bool
	// Commented means that YAML took the rest of the line for a comment.
	Commented bool
}

// PlaceOf returns where the character at that offset stands, as nearly as is known.
func (e *Expr) PlaceOf(runeOffset int) Place {
	at := e.At
	if e.Verbatim && !strings.Contains(e.Source, "\n") {
		at.Column += min(max(runeOffset, 0), utf8.RuneCountInString(e.Source))
	}
	return at
}

// Template is an expression, a list of templates, or else a map of them.
type Template struct {
	Expr   *Expr
	IsList bool
	Items  []Template
	Fields Map[Template]
}
