package ruletest

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"ecad/change"
	"ecad/internal/authoring/inlineyaml"
	"ecad/internal/authoring/sandbox"
	"ecad/internal/config"
	"ecad/internal/extras"
	"ecad/internal/stamp"
)

const (
	// maxOutputs bounds what one step can make.
	maxOutputs = 100_000
	// otherFields, as a key with the wildcard for its value, lets a map have more fields.
	otherFields = "..."
)

// output is an action, or a dead letter.
type output struct {
	dead                          bool
	rule, sink, key, topic, cause string
	time                          time.Time
	headers                       config.Map[config.Data] // each is text
	target                        extras.Target
	data                          config.Data
}

func readOutput(o sandbox.Output, settings *config.Config) output {
	if letter := o.Letter; letter != nil {
		read := output{dead: true, rule: letter.Rule, cause: letter.Cause, data: config.Data{Kind: config.NullData}}
		if letter.Change != nil {
			read.data = inlineyaml.FromJSON(letter.Change)
		}
		return read
	}
	event := inlineyaml.FromJSON(o.Action.Body).Fields
	rule, _ := event.Get("type")
	at, _ := event.Get("time")
	read := output{rule: rule.Text, sink: o.Sink, key: string(o.Action.Key), topic: Topic(o, settings)}
	own := extras.Of(&o.Action)
	read.target = own.Request.Target()
	for name, value := range own.EachHeader() {
		read.headers = append(read.headers, config.Entry[config.Data]{Name: string(name), Value: config.Data{Kind: config.TextData, Text: string(value)}})
	}
	read.data, _ = event.Get("data")
	read.time, _ = time.Parse(time.RFC3339Nano, at.Text)
	return read
}

// Topic is empty unless the action goes to Kafka.
func Topic(o sandbox.Output, settings *config.Config) string {
	if sink, _ := settings.Sinks.Get(o.Sink); sink.Kafka != nil {
		return cmp.Or(string(stamp.Topic(&o.Action)), sink.Kafka.Topic)
	}
	return ""
}

// String is an expectation that the output fits.
func (o output) String() string {
	if o.dead {
		return fmt.Sprintf("{rule: %s, cause: %s, data: %s}", inlineyaml.Text(o.rule), inlineyaml.Text(o.cause), inlineyaml.YAML(o.data))
	}
	key := inlineyaml.Text(o.key)
	if wholeNumber.MatchString(o.key) {
		key = o.key
	}
	if o.topic != "" {
		key += ", topic: " + inlineyaml.Text(o.topic)
	}
	key += describeTarget(o.target)
	if len(o.headers) > 0 {
		key += ", headers: " + inlineyaml.YAML(config.Data{Kind: config.MapData, Fields: o.headers})
	}
	return fmt.Sprintf("{rule: %s, sink: %s, key: %s, data: %s}", inlineyaml.Text(o.rule), inlineyaml.Text(o.sink), key, inlineyaml.YAML(o.data))
}

// expectation is an expected action or dead letter.
type expectation interface {
	fmt.Stringer
	// difference says where an output first differs, or is empty if it fits.
	difference(output) string
	ruleName() string
}

func (e expectedAction) ruleName() string { return e.Rule.Value }
func (e expectedLetter) ruleName() string { return e.Rule.Value }

func (e expectedAction) String() string {
	return mapping(e.Rule.Value, part{"sink", textData(e.Sink.Value)}, part{"key", e.Key}, part{"topic", e.Topic},
		part{"method", e.Method}, part{"path", e.Path}, part{"params", e.Params}, part{"headers", e.Headers}, part{"time", textData(e.Time.Value)}, part{"data", e.Data})
}

func (e expectedLetter) String() string {
	return mapping(e.Rule.Value, part{"cause", textData(e.Cause)}, part{"data", e.Data})
}

type part struct {
	name  string
	value config.Data
}

func textData(text string) config.Data {
	if text == "" {
		return config.Data{}
	}
	return config.Data{Kind: config.TextData, Text: text}
}

func mapping(rule string, parts ...part) string {
	written := "{rule: " + inlineyaml.Text(rule)
	for _, p := range parts {
		if p.value.Kind != config.NoData {
			written += ", " + p.name + ": " + inlineyaml.YAML(p.value)
		}
	}
	return written + "}"
}

func (e expectedAction) difference(o output) string {
	if e.Rule.Value != o.rule {
		return differs("rule", textData(e.Rule.Value), textData(o.rule))
	}
	if at, _ := timeOf(e.Time); given(e.Time) && !at.Equal(o.time) {
		return differs("time", textData(e.Time.Value), textData(o.time.Format(time.RFC3339Nano)))
	}
	return cmp.Or(textDifference("sink", textData(e.Sink.Value), o.sink), textDifference("key", e.Key, o.key),
		textDifference("topic", e.Topic, o.topic), e.requestDifference(o.target), textsDifference("headers", e.Headers, o.headers),
		difference("data", e.Data, o.data))
}

func (e expectedLetter) difference(o output) string {
	if e.Rule.Value != o.rule {
		return differs("rule", textData(e.Rule.Value), textData(o.rule))
	}
	if !strings.Contains(o.cause, e.Cause) {
		return "the cause does not contain " + inlineyaml.Text(e.Cause)
	}
	return difference("data", e.Data, o.data)
}

// textDifference is for what is always sent as text: a scalar is its spelling, and anything else its JSON.
func textDifference(path string, want config.Data, got string) string {
	switch {
	case want.Kind == config.MapData, want.Kind == config.ListData:
		return difference(path, want, inlineyaml.FromJSON([]byte(got)))
	case want.Kind == config.NoData, inlineyaml.IsWildcard(want), want.Text == got:
		return ""
	}
	return differs(path, want, config.Data{Kind: config.TextData, Text: got})
}

// textsDifference compares headers or params. It takes a null to mean that one is left out.
func textsDifference(key string, want config.Data, got config.Map[config.Data]) string {
	if want.Kind != config.MapData {
		return difference(key, want, config.Data{Kind: config.MapData, Fields: got})
	}
	var rest config.Map[config.Data] // the names that are left to compare
	for _, header := range want.Fields {
		path := key + "." + inlineyaml.Text(header.Name)
		switch sent, found := got.Get(header.Name); {
		case header.Value.Kind == config.NullData && found:
			return differs(path, header.Value, sent)
		case header.Value.Kind == config.NullData:
			continue
		case found:
			differing := textDifference(path, header.Value, sent.Text)
			if sent.Kind == config.ListData {
				differing = listDifference(path, header.Value, sent)
			}
			if differing != "" {
				return differing
			}
			header.Value = sent
		}
		rest = append(rest, header)
	}
	return mapDifference(key, rest, got)
}

func differs(path string, want, got config.Data) string {
	return fmt.Sprintf("%s is %s, not %s", path, inlineyaml.YAML(got), inlineyaml.YAML(want))
}

func difference(path string, want, got config.Data) string {
	same := true
	switch {
	case want.Kind == config.NoData, inlineyaml.IsWildcard(want):
	case want.Kind != got.Kind:
		same = false
	case want.Kind == config.MapData:
		return mapDifference(path, want.Fields, got.Fields)
	case want.Kind == config.ListData:
		if len(want.Items) != len(got.Items) {
			return fmt.Sprintf("%s has length %d, not %d", path, len(got.Items), len(want.Items))
		}
		for i := range want.Items {
			if found := difference(fmt.Sprintf("%s[%d]", path, i), want.Items[i], got.Items[i]); found != "" {
				return found
			}
		}
	case want.Kind == config.NumberData:
		a, isA := change.ParseNumber(want.Text)
		b, isB := change.ParseNumber(got.Text)
		same = want.Text == got.Text || isA && isB && change.Equal(a, b)
	case want.Kind == config.BoolData:
		same = strings.EqualFold(want.Text, got.Text)
	case want.Kind == config.TextData:
		same = want.Text == got.Text
	}
	if same {
		return ""
	}
	return differs(path, want, got)
}

func mapDifference(path string, want, got config.Map[config.Data]) string {
	open := false
	for _, field := range want {
		value, found := got.Get(field.Name)
		if field.Name == otherFields && inlineyaml.IsWildcard(field.Value) {
			open = true
		} else if !found {
			return fmt.Sprintf("%s has no %s", path, inlineyaml.Text(field.Name))
		} else if found := difference(path+"."+inlineyaml.Text(field.Name), field.Value, value); found != "" {
			return found
		}
	}
	for _, field := range got {
		if _, expected := want.Get(field.Name); !expected && !open {
			return fmt.Sprintf("%s also has %s; expect it, or add %s: %s", path, inlineyaml.Text(field.Name), otherFields, inlineyaml.Wildcard)
		}
	}
	return ""
}
