package tail

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"ecad/change"
	"ecad/internal/authoring/inlineyaml"
	"ecad/internal/authoring/ruletest"
	"ecad/internal/authoring/sandbox"
	"ecad/internal/config"
	"ecad/internal/extras"
	"ecad/rules"
)

const (
	transactionKind = "transaction"
	eventKind       = "event"
	timeKind        = "time"
	// maxLine is in characters. JSON output is not cut.
	maxLine = 400
)

// Entry is a transaction, an event from outside the database, or time that passed, with what the rules made of it.
type Entry struct {
	Kind        string            `json:"kind"`
	Time        time.Time         `json:"time"`
	TxID        string            `json:"txid,omitempty"`
	Position    string            `json:"position,omitempty"`
	Writes      int               `json:"writes,omitempty"`
	Changes     []json.RawMessage `json:"changes,omitempty"` // net
	Messages    []Message         `json:"messages,omitempty"`
	Actions     []Action          `json:"actions,omitempty"`
	DeadLetters []Letter          `json:"dead_letters,omitempty"`
	Misses      []Miss            `json:"misses,omitempty"`
	Omitted     Omitted           `json:"omitted,omitzero"`

	isDated bool // its text has the day too
}

// isQuiet reports that no rule has reacted.
func (m *Entry) isQuiet() bool { return len(m.Actions)+len(m.DeadLetters)+len(m.Misses) == 0 }

// Omitted counts what each list had no room for.
type Omitted struct {
	Changes     int `json:"changes,omitempty"`
	Messages    int `json:"messages,omitempty"`
	Actions     int `json:"actions,omitempty"`
	DeadLetters int `json:"dead_letters,omitempty"`
	Misses      int `json:"misses,omitempty"`
}

// Message is an event that a transaction wrote to the log, or a feed's record.
type Message struct {
	Name    string `json:"name"`
	Payload string `json:"payload"`
}

// Action is one that a daemon would deliver.
type Action struct {
	Rule  string `json:"rule"`
	Sink  string `json:"sink"`
	Key   string `json:"key"`
	Topic string `json:"topic,omitempty"`
	extras.Target
	Headers map[string]string `json:"headers,omitempty"`
	Data    json.RawMessage   `json:"data"`
}

// NewAction takes an output that is no dead letter.
func NewAction(o sandbox.Output, settings *config.Config) Action {
	rule, _ := inlineyaml.FromJSON(o.Action.Body).Fields.Get("type")
	own, headers := extras.Of(&o.Action), map[string]string{}
	for name, value := range own.EachHeader() {
		headers[string(name)] = string(value)
	}
	return Action{rule.Text, o.Sink, string(o.Action.Key), ruletest.Topic(o, settings), own.Request.Target(), headers, o.Action.Data()}
}

func (a Action) String() string {
	key := a.Key
	if len(a.Headers) > 0 {
		headers, _ := json.Marshal(a.Headers) // a map of strings cannot fail
		key += ", headers " + inlineyaml.JSON(headers)
	}
	return fmt.Sprintf("→ %s to %s, key %s: %s", a.Rule, strings.TrimSpace(a.Sink+" "+a.Topic+a.Line()), key, inlineyaml.JSON(a.Data))
}

// Letter is a firing that failed.
type Letter struct {
	Rule  string          `json:"rule"`
	Cause string          `json:"cause"`
	Data  json.RawMessage `json:"data,omitempty"`
}

// Miss is an event for which a rule's condition was false.
type Miss struct {
	Rule  string          `json:"rule"`
	Data  json.RawMessage `json:"data"`
	Parts []Part          `json:"parts"`
}

// Part is a piece of a condition, and what it came to.
type Part struct {
	Source string          `json:"source"`
	Value  json.RawMessage `json:"value"`
	Error  string          `json:"error,omitempty"`
}

func newMiss(rule string, data change.Value, parts []rules.Part) Miss {
	miss := Miss{Rule: rule, Data: data.AppendJSON(nil)}
	for _, part := range parts {
		shown := Part{Source: part.Source, Value: part.Value.AppendJSON(nil)}
		if part.Err != nil {
			shown.Error = part.Err.Error()
		}
		miss.Parts = append(miss.Parts, shown)
	}
	return miss
}

// page makes every line safe for a terminal, whatever went into it.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if cut := fmt.Sprintf("%.*s", maxLine, text); len(cut) < len(text) {
		text = cut + "…"
	}
	p.WriteString(inlineyaml.Printable(text) + "\n")
}

func (p *page) more(count int, noun string) {
	if count > 0 {
		p.line("  … and %s", counted(count, "more "+noun))
	}
}

func counted(count int, noun string) string {
	return humanize.Comma(int64(count)) + " " + english.PluralWord(count, noun, "")
}

func stamp(at time.Time) string { return at.UTC().Format(time.RFC3339) }

// WriteText is for people.
func (m *Entry) WriteText(to io.Writer) error {
	var p page
	at := m.Time.UTC().Format("15:04:05.000Z")
	if m.isDated {
		at = m.Time.UTC().Format(time.DateOnly) + "T" + at
	}
	switch {
	case m.Kind == timeKind:
		p.line("%s  time passed", at)
	case m.Kind == eventKind && m.Position == "":
		p.line("%s  from outside the database", at)
	case m.Kind == eventKind:
		p.line("%s  record %s", at, m.Position)
	default:
		name := strings.TrimSpace(m.TxID + " at " + m.Position)
		if m.TxID == m.Position {
			name = m.TxID
		}
		p.line("%s  transaction %s: %s, %s", at, name, counted(m.Writes, "write"), counted(len(m.Changes)+m.Omitted.Changes, "net change"))
	}
	for _, net := range m.Changes {
		p.line("  %s", describe(net))
	}
	p.more(m.Omitted.Changes, "change")
	for _, message := range m.Messages {
		if payload := inlineyaml.JSON([]byte(message.Payload)); message.Name == "" {
			p.line("  meta %s", payload)
		} else {
			p.line("  event %s %s", message.Name, payload)
		}
	}
	p.more(m.Omitted.Messages, "event")
	for _, action := range m.Actions {
		p.line("  %s", action)
	}
	p.more(m.Omitted.Actions, "action")
	for _, letter := range m.DeadLetters {
		p.line("  ✗ %s fails, which is a dead letter: %s", letter.Rule, letter.Cause)
	}
	p.more(m.Omitted.DeadLetters, "dead letter")
	for _, miss := range m.Misses {
		p.line("  · %s does not fire for %s", miss.Rule, describe(miss.Data))
		for _, part := range miss.Parts {
			if part.Error != "" {
				p.line("      %s  fails: %s", part.Source, part.Error)
			} else {
				p.line("      %s  is %s", part.Source, part.Value)
			}
		}
	}
	p.more(m.Omitted.Misses, "miss")
	_, err := io.WriteString(to, p.String())
	return err
}

// describe shortens a row rule's default data to what changed, and leaves other data as it is.
func describe(document json.RawMessage) string {
	data := inlineyaml.FromJSON(document)
	field := func(of config.Data, name string) config.Data {
		value, _ := of.Fields.Get(name)
		return value
	}
	op, old, new := field(data, "op").Text, field(data, "old"), field(data, "new")
	table := field(data, "table").Text
	if schema := field(data, "schema").Text; schema != "" {
		table = schema + "." + table
	}
	head := op + " " + inlineyaml.Text(table)
	switch {
	case field(data, "changed").Kind == config.NoData || op == "":
		return inlineyaml.YAML(data)
	case op == "insert":
		return head + " " + inlineyaml.YAML(new)
	case op == "delete":
		return head + " " + inlineyaml.YAML(old)
	case op != "update":
		return head
	case field(data, "changed").Kind != config.ListData: // the old row is not known
		return head + " " + inlineyaml.YAML(new)
	}
	var changes []string
	for _, column := range field(data, "changed").Items {
		if after := field(new, column.Text); after.Kind == config.NoData {
			changes = append(changes, inlineyaml.Text(column.Text)+" (redacted)")
		} else {
			changes = append(changes, fmt.Sprintf("%s: %s → %s", inlineyaml.Text(column.Text), inlineyaml.YAML(field(old, column.Text)), inlineyaml.YAML(after)))
		}
	}
	return head + " " + inlineyaml.YAML(field(data, "key")) + "  " + strings.Join(changes, ", ")
}
