package config

import "net/url"

// SinkOutline is all that rules need to know of a sink to make its actions. It holds no secret, and is stored as JSON.
type SinkOutline struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// Retain is here so that a member which lacks the sink does not drop the actions that are kept for it.
	Retain Duration `json:"retain,omitempty"`
	// Of a Kafka sink.
	Topic       string `json:"topic,omitempty"`
	TopicPrefix string `json:"topic_prefix,omitempty"`
	Format      string `json:"format,omitempty"`
	Encoding    string `json:"encoding,omitempty"`
	ExactlyOnce bool   `json:"exactly_once,omitempty"`
	// Of a sql sink.
	Postgres bool   `json:"postgres,omitempty"`
	Database string `json:"database,omitempty"`
}

// Outlines has one for each sink.
func (c *Config) Outlines() (outlines []SinkOutline) {
	for _, entry := range c.Sinks {
		o := SinkOutline{Name: entry.Name, Kind: entry.Value.Kind(), Retain: entry.Value.Settings().Retain}
		if k := entry.Value.Kafka; k != nil {
			o.Topic, o.TopicPrefix, o.Format, o.Encoding, o.ExactlyOnce = k.Topic, k.TopicPrefix.Value, k.Format.Value, k.Encoding.Value, k.ExactlyOnce
		}
		if sql := entry.Value.SQL; sql != nil {
			o.Postgres, o.Database = sql.URL.Value.IsPostgres(), sql.URL.Value.Database()
		}
		outlines = append(outlines, o)
	}
	return outlines
}

// WithOutlines returns this config with other sinks, for which rules can be compiled, but which cannot be opened.
func (c *Config) WithOutlines(outlines []SinkOutline) *Config {
	outlined := *c
	outlined.Sinks = nil
	for _, o := range outlines {
		sink := o.sink()
		sink.Retain, sink.isOutline = o.Retain, true
		outlined.Sinks = append(outlined.Sinks, Entry[Sink]{Name: o.Name, Value: sink})
	}
	return &outlined
}

// IsOutline reports whether it comes from WithOutlines.
func (s *Sink) IsOutline() bool { return s.isOutline }

func (o SinkOutline) sink() Sink {
	switch o.Kind {
	case "kafka":
		k := &Kafka{Topic: o.Topic, ExactlyOnce: o.ExactlyOnce}
		k.TopicPrefix.Value, k.Format.Value, k.Encoding.Value = o.TopicPrefix, o.Format, o.Encoding
		return Sink{Kafka: k}
	case "sql":
		address := url.URL{Scheme: "mysql", Host: "withheld", Path: o.Database}
		if o.Postgres {
			address.Scheme = "postgres"
		}
		return Sink{SQL: &SQL{URL: Located[DatabaseURL]{Value: DatabaseURL(address.String())}}}
	case "file":
		return Sink{File: &File{}}
	}
	return Sink{Webhook: &Webhook{}}
}

// WithSinksOf returns this config with another's settings for each of its sinks. One that the other lacks, or has as a
// kind that cannot take the same actions, stays as it is.
func (c *Config) WithSinksOf(other *Config) *Config {
	filled := *c
	filled.Sinks, filled.MaxOutbox = nil, other.MaxOutbox
	for _, entry := range c.Sinks {
		own, found := other.Sinks.Get(entry.Name)
		if !found || (own.SQL != nil) != (entry.Value.SQL != nil) {
			own = entry.Value
		}
		filled.Sinks = append(filled.Sinks, Entry[Sink]{Name: entry.Name, Value: own})
	}
	return &filled
}
