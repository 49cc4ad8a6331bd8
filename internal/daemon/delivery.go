package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"ecad/internal/config"
	"ecad/sinks"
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

// dispatcher moves a queue's actions to a sink.
type dispatcher interface {
	Run(ctx context.Context) error
	Status() sinks.Status
}

func (p *Daemon) newDispatcher(name string, to sink, options sinks.Options, maxCascade int) dispatcher {
	if database, isSQL := to.(*sql.Sink); isSQL {
		return p.newSQLRunner(name, database, options, maxCascade)
	}
	return sinks.NewDispatcher(name, to.(sinks.Sink), p.store.Queue(name), options)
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

// delivery is one sink at work.
type delivery struct {
	settings   config.Sink
	maxCascade int
	sink       sink
	dispatcher dispatcher
	cancel     context.CancelFunc // nil while it is not running
	done       chan struct{}
}

func (d *delivery) stop() {
	if d.cancel != nil {
		d.cancel()
		<-d.done
		d.cancel = nil
	}
}

// deliveries runs the dispatchers, but only while this ecad holds the lock.
type deliveries struct {
	mu     sync.Mutex // held while dispatchers start and stop
	ctx    context.Context
	failed func(error)

	listed sync.Mutex // also held to change byName, so that status waits for no dispatcher
	byName map[string]*delivery
}

// useSinks takes over the opened sinks. Those whose settings are as before keep their connections.
func (p *Daemon) useSinks(settings *config.Config, opened Sinks) {
	ds := &p.deliveries
	ds.mu.Lock()
	defer ds.mu.Unlock()
	next := map[string]*delivery{}
	for _, entry := range settings.Sinks {
		if old := ds.byName[entry.Name]; old != nil && config.Same(old.settings, entry.Value) && !entry.Value.ReadsFiles() &&
			(entry.Value.SQL == nil || old.maxCascade == settings.MaxCascade) {
			next[entry.Name] = old
			continue
		}
		sink, options := opened[entry.Name], sinks.Options{MaxAttempts: entry.Value.Settings().MaxAttempts, Logger: p.log}
		delete(opened, entry.Name)
		next[entry.Name] = &delivery{settings: entry.Value, maxCascade: settings.MaxCascade, sink: sink, dispatcher: p.newDispatcher(entry.Name, sink, options, settings.MaxCascade)}
	}
	var stopping sync.WaitGroup
	for name, old := range ds.byName {
		if next[name] != old {
			stopping.Go(func() {
				old.stop()
				_ = old.sink.Close()
			})
		}
	}
	stopping.Wait()
	opened.Close()
	ds.listed.Lock()
	ds.byName = next
	ds.listed.Unlock()
	ds.runAll()
}

// start delivers until ctx ends. failed is told if the store fails.
func (ds *deliveries) start(ctx context.Context, failed func(error)) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.ctx, ds.failed = ctx, failed
	ds.runAll()
}

func (ds *deliveries) runAll() {
	for name, d := range ds.byName {
		if ds.ctx == nil || d.cancel != nil {
			continue
		}
		ctx, cancel := context.WithCancel(ds.ctx)
		failed, done := ds.failed, make(chan struct{})
		d.cancel, d.done = cancel, done
		go func() {
			defer close(done)
			if err := d.dispatcher.Run(ctx); err != nil {
				failed(fatal{fmt.Errorf("sink %s: %w", name, err)})
			}
		}()
	}
}

// stop lets the requests in flight finish.
func (ds *deliveries) stop() {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.ctx = nil
	var stopping sync.WaitGroup
	for _, d := range ds.byName {
		stopping.Go(d.stop)
	}
	stopping.Wait()
}

// without runs a function while one sink's dispatcher is stopped.
func (ds *deliveries) without(name string, do func() error) error {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if d := ds.byName[name]; d != nil {
		d.stop()
	}
	defer ds.runAll()
	return do()
}

func (ds *deliveries) close() {
	for _, d := range ds.byName {
		_ = d.sink.Close()
	}
}

func (ds *deliveries) status(name string) sinks.Status {
	ds.listed.Lock()
	defer ds.listed.Unlock()
	if d := ds.byName[name]; d != nil {
		return d.dispatcher.Status()
	}
	return sinks.Status{State: sinks.OK}
}

// undelivered names a sink that has actions to deliver. A paused sink's later actions do not count.
func (p *Daemon) undelivered() (sink string, actions int64, err error) {
	for _, queue := range p.store.Queues() {
		if backlog, err := queue.Backlog(); err != nil || backlog.Actions > 0 && !backlog.Held {
			return queue.Sink(), backlog.Actions, err
		}
	}
	return "", 0, nil
}

func (p *Daemon) awaitDelivery(ctx context.Context) error {
	for ctx.Err() == nil {
		if sink, _, err := p.undelivered(); sink == "" || err != nil {
			return err
		}
		sleep(ctx, 2*time.Millisecond)
	}
	return context.Cause(ctx)
}
