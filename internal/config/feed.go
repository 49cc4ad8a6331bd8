package config

import (
	"regexp"
	"slices"

	"ecad/internal/suggest"
)

// Feed raises an event for each record of a Kafka topic.
type Feed struct {
	At         Place
	Event      Located[string] `key:"event,required" help:"The event that each record raises, with the record's JSON value as its data."`
	Kafka      FeedTopic       `key:"kafka,required" help:"The topic to read."`
	Start      string          `key:"start" enum:"earliest,latest" help:"Where a new feed begins: at the oldest record, or after the newest. Default: earliest."`
	Tombstones string          `key:"tombstones" enum:"dead_letter,skip" help:"What becomes of a record without a value. Default: dead_letter."`
}

// FeedTopic names a topic, and says how to reach it.
type FeedTopic struct {
	KafkaConnection
	Topic Located[string] `key:"topic,required" help:"The topic's name."`
}

// FeedID tells a feed from the others, and names its stored offsets.
type FeedID struct{ Event, Topic string }

func (id FeedID) String() string { return id.Event + " from " + id.Topic }

// ID stays the same when brokers or credentials change.
func (f *Feed) ID() FeedID { return FeedID{f.Event.Value, f.Kafka.Topic.Value} }

// StartsAtLatest applies the default.
func (f *Feed) StartsAtLatest() bool { return f.Start == "latest" }

// SkipsTombstones applies the default.
func (f *Feed) SkipsTombstones() bool { return f.Tombstones == "skip" }

// ReadsFiles reports whether the feed loads certificates, which may have been renewed under the same name.
func (f *Feed) ReadsFiles() bool {
	return Sink{Kafka: &Kafka{KafkaConnection: f.Kafka.KafkaConnection}}.ReadsFiles()
}

// HeardEvents lists the events that an enabled rule listens to.
func (c *Config) HeardEvents() []string { return c.eventsOf((*Rule).IsEnabled) }

func (c *Config) eventsOf(counts func(*Rule) bool) (events []string) {
	for i := range c.Rules {
		if rule := &c.Rules[i]; counts(rule) {
			events = append(events, rule.On.Event.Value)
			for _, step := range rule.On.Steps() {
				events = append(events, step.Event.Value)
			}
		}
	}
	slices.Sort(events)
	return slices.DeleteFunc(slices.Compact(events), func(event string) bool { return event == "" })
}

// HeardFeeds leaves out the feeds that no enabled rule listens to. They are not read, since their records would be lost.
func (c *Config) HeardFeeds() []Feed {
	if len(c.Feeds) == 0 {
		return nil
	}
	heard := c.HeardEvents()
	return slices.DeleteFunc(slices.Clone(c.Feeds), func(feed Feed) bool { return !slices.Contains(heard, feed.Event.Value) })
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func (c *Config) validateFeeds(mistakes *Errors) {
	if len(c.Feeds) == 0 {
		return
	}
	events, first := c.eventsOf(func(*Rule) bool { return true }), map[FeedID]Place{}
	for i := range c.Feeds {
		feed := &c.Feeds[i]
		event, topic := feed.Event, feed.Kafka.Topic
		if event.At.Line > 0 && !slices.Contains(events, event.Value) {
			mistakes.Add(event.At, "no rule listens to the event %q%s", event.Value, suggest.Hint(event.Value, events))
		}
		if topic.At.Line > 0 && !topicName.MatchString(topic.Value) {
			mistakes.Add(topic.At, "a feed reads one topic, whose name is 1 to 249 letters, digits, -, _ and .; for several topics, give each a feed")
		}
		if at, repeated := first[feed.ID()]; repeated && event.At.Line > 0 && topic.At.Line > 0 {
			mistakes.Add(feed.At, "the feed at %s raises %s already; remove one, or give it another event", at, feed.ID())
		}
		first[feed.ID()] = feed.At
	}
}
