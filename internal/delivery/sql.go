package delivery

import (
	"context"
	"errors"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/writelog"
	"ecad/sinks"
	"ecad/sinks/sql"
)

func (rs *Runners) newSQLRunner(sink *sql.Sink, queue *cutQueue, options sinks.Options, maxCascade int) *sql.Runner {
	h := host{rs, queue.Sink()}
	return sql.NewRunner(sink, queue, sql.Options{
		Options: options, Store: rs.Loop.View().Lineage.Identity, DataDir: h, MaxCascade: maxCascade, Reached: h.reached, Letters: h,
		WriteLog: &sql.WriteLog{
			Sink: h.sink, Update: h.Store.Update, HasLetters: h.hasLetters, Tables: h.upsertedTables(),
			MaxRecords: writelog.MaxRecords, Shards: options.Shard.Count,
		},
		Created: func(ctx context.Context) error { return h.requireWatched(ctx, sink.AppliedTable()) },
	})
}

// hasLetters counts every failed firing too, since its rule may be edited before the retry.
func (h host) hasLetters() bool { return h.Store.HasLetters(h.sink) || h.Store.HasLetters("") }

// upsertedTables returns a function that reads each config once. It is for one goroutine.
func (h host) upsertedTables() func() []string {
	var settings *config.Config
	var tables []string
	return func() []string {
		if now := h.Loop.View().Settings; now != settings {
			settings, tables = now, nil
			for _, rule := range settings.Rules {
				for _, action := range slices.Concat(rule.Do, rule.Resolve) {
					if action.Sink.Value == h.sink && action.Mode.Value == config.Upsert {
						tables = append(tables, action.Table.Value)
					}
				}
			}
			tables = slices.Compact(slices.Sorted(slices.Values(tables)))
		}
		return tables
	}
}

// requireWatched holds a sink whose writes would come back from the log without their depth.
func (h host) requireWatched(ctx context.Context, applied change.TableName) error {
	engine := h.Loop.View().Plan.Engine
	if !slices.Contains(engine.Named(), applied) || slices.Contains(engine.Watched(), applied) {
		return nil
	}
	found, err := h.Source.Describe(ctx, []change.TableName{applied})
	if err != nil || len(found) == 0 {
		return err
	}
	return &sinks.Failure{Fault: sinks.BadSink, Err: errors.New("the source has a new table ecad_applied, which must be watched for max_cascade to work; run: ecad reload")}
}
