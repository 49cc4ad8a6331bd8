package tail

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/internal/kafkaclient"
	"ecad/internal/logtopic"
	"ecad/internal/shardlog"
	"ecad/internal/snapshot"
	"ecad/replication"
)

// readerPatience is how long tail waits for the log topic to reach the present. A reader that is at work ticks sooner.
const readerPatience = 3 * time.Second

// pastLog is the part of a log from a time to the present. It can be read more than once.
type pastLog struct {
	name   string
	begins time.Time // later than was asked for, if the log does not reach back
	// read returns the time up to which it has shown all.
	read func(context.Context, pastVisitor) (ends time.Time, err error)
}

// pastVisitor gets what a pastLog holds.
type pastVisitor struct {
	event   func(*replication.Event) error
	command func(*evaluator.Command) error
	gap     func(cause string)
}

// binlog is a source whose log can be read from any time that it still has.
type binlog interface {
	PositionAt(ctx context.Context, since time.Time) (at change.Position, begins time.Time, err error)
}

func (w *watcher) readsTopic() bool { return w.Config.Shards() > 1 && !w.Binlog }

func (w *watcher) checkHasPast() error {
	if _, hasBinlog := w.source.(binlog); hasBinlog || w.readsTopic() {
		return nil
	}
	if w.Binlog {
		return errors.New("--binlog is for MySQL and MariaDB; leave it out")
	}
	return &replication.Problem{
		Cause: "--since needs a log of past changes, and Postgres decodes its own only onward from a slot",
		Remedy: "set cluster.shards to 2 or more, which keeps the changes from then on in Kafka;" +
			"\n  or try a rule on the present rows with ecad backfill RULE --dry-run, or on live changes with a plain ecad tail",
	}
}

func (w *watcher) openBinlog(ctx context.Context, head replication.Head) (*pastLog, error) {
	from, begins, err := w.source.(binlog).PositionAt(ctx, w.Since)
	if err != nil {
		return nil, fmt.Errorf("finding %s in the binlog: %w", stamp(w.Since), err)
	}
	return &pastLog{name: "the binlog", begins: begins, read: func(ctx context.Context, visit pastVisitor) (time.Time, error) {
		request := replication.StreamRequest{From: from, Tables: w.bound.Present, AcceptGap: func(gap *replication.Gap) bool {
			visit.gap(gap.Cause)
			return true
		}}
		return head.Time, snapshot.ReadAhead(ctx, w.source, request, head.Position, func(event *replication.Event) (bool, error) {
			return true, visit.event(event)
		})
	}}, nil
}

// errPresent ends a reading of the log topic.
var errPresent = errors.New("the log has reached the present")

func (w *watcher) openTopic(ctx context.Context, client *kafkaclient.Client, head replication.Head) (*pastLog, error) {
	topic := logtopic.New(client, w.Config.Source.Name.Value)
	past, err := topic.Since(ctx, w.Since)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(readerPatience)
	return &pastLog{name: "the log topic " + topic.Name(), begins: past.Begins, read: func(ctx context.Context, visit pastVisitor) (time.Time, error) {
		ends := past.Begins
		err := past.Read(ctx, deadline, func(record *shardlog.Record) error {
			if logtopic.IsTimed(record) && record.Time.After(ends) {
				ends = record.Time
			}
			// Commits' times are not in the order of the log, but a tick follows all that came before its time.
			if record.Kind == shardlog.Tick && !record.Time.Before(head.Time) {
				return errPresent
			}
			return visit.record(record)
		})
		if gap, isGap := errors.AsType[*replication.Gap](err); isGap {
			err = &replication.Problem{Cause: gap.Cause, Remedy: "give --since a time well after " + stamp(ends)}
		} else if errors.Is(err, errPresent) {
			err = nil
		}
		return ends, err
	}}, nil
}

// record passes over what concerns only the rules that ran then: their plans, copies and backfills.
func (v pastVisitor) record(record *shardlog.Record) error {
	switch record.Kind {
	case shardlog.Write:
		return v.event(&replication.Event{Kind: replication.Write, Change: record.Change})
	case shardlog.Message:
		return v.event(&replication.Event{Kind: replication.Message, Name: record.Name, Payload: record.Payload})
	case shardlog.Commit:
		if err := v.alterations(record.Control); err != nil {
			return err
		}
		return v.event(&replication.Event{Kind: replication.Commit, Commit: record.Commit, Logged: record.Time})
	case shardlog.Command:
		return v.command(&evaluator.Command{Kind: evaluator.CommandKind(record.Verb), Time: record.Time, Name: record.Name, Token: record.Token, Payload: record.Payload})
	case shardlog.Control:
		if record.Control.Op == shardlog.Gap {
			v.gap("the cluster went on past a gap in the database's log")
		}
	}
	return nil
}

func (v pastVisitor) alterations(of *shardlog.Instruction) error {
	if of == nil {
		return nil
	}
	for _, altered := range of.Alterations {
		how := &replication.Alteration{OnlyColumns: altered.OnlyColumns}
		for _, column := range altered.Columns {
			how.Columns = append(how.Columns, replication.ColumnChange{From: column, To: column})
		}
		if err := v.event(&replication.Event{Kind: replication.Altered, Change: change.Change{Table: &change.Table{TableName: altered.Table}}, Alteration: how}); err != nil {
			return err
		}
	}
	return nil
}
