package delivery

import (
	"context"
	"errors"

	"ecad/internal/config"
	"ecad/sinks/file"
	"ecad/sinks/kafka"
	"ecad/sinks/sql"
	"ecad/sinks/webhook"
)

// sink is a sinks.Sink or a sql sink.
type sink interface {
	Probe(ctx context.Context) error
	Close() error
}

func openSink(source, name string, settings config.Sink) (sink, error) {
	switch {
	case settings.SQL != nil && settings.SQL.URL.Value != "":
		return sql.New(source, name, *settings.SQL)
	case settings.Kafka != nil:
		return kafka.New(*settings.Kafka)
	case settings.Webhook != nil:
		return webhook.New(*settings.Webhook)
	case settings.File != nil:
		return file.New(*settings.File)
	}
	return nil, nil // refused with the config
}

// Sinks are a config's sinks by name. Making them touches nothing.
type Sinks map[string]sink

// OpenSinks returns those that it could make, and the mistakes of the others.
func OpenSinks(settings *config.Config) (opened Sinks, mistakes config.Errors) {
	opened = Sinks{}
	for _, entry := range settings.Sinks {
		sink, err := openSink(settings.Source.Name.Value, entry.Name, entry.Value)
		if several, ok := errors.AsType[config.Errors](err); ok {
			mistakes = append(mistakes, several...)
		} else if one, ok := errors.AsType[config.Error](err); ok {
			mistakes = append(mistakes, one)
		} else if err != nil {
			mistakes.Add(entry.At, "sink %s: %v", entry.Name, err)
		} else if sink != nil {
			opened[entry.Name] = sink
		}
	}
	return opened, mistakes
}

// Close closes and forgets them all.
func (s Sinks) Close() {
	for _, sink := range s {
		_ = sink.Close() // what it acknowledged is safe already
	}
	clear(s)
}
