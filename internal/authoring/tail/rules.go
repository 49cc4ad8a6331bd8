package tail

import (
	"context"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/authoring/ruletest"
	"ecad/internal/authoring/sandbox"
	"ecad/netdelta"
	"ecad/replication"
	"ecad/rules"
	"ecad/txnassembler"
)

func (w *watcher) startRules(ctx context.Context, taken copies, at time.Time, backlog *sandbox.Backlog) (err error) {
	if w.RecordedConfig != "" {
		w.recorder = ruletest.NewRecorder(ruletest.Recording{
			ConfigPath: w.RecordedConfig, Config: w.Config, Partial: w.Only != nil || w.Config != w.bound.Config, Schema: w.bound.Schema, Start: at,
		})
	}
	w.box, err = sandbox.New(sandbox.Options{
		Config: w.Config, Schema: w.bound.Schema, Start: at, Scratch: w.scratch, Rows: taken.rows, Backlog: backlog, Asker: w,
		Observe: w.observe, Prepare: w.explain, Redactions: w.tracker, Described: w.bound.Described, Log: w.Log,
		IsAhead: func(commit time.Time) bool { return w.clock.IsAhead(ctx, commit) },
	})
	if err != nil {
		return err
	}
	if w.recorder != nil {
		if backlog != nil && backlog.Cascaded {
			w.recorder.Stopped = errCascade
		}
		w.recordCopies(taken)
	}
	clear(taken)
	w.box.Emit = w.output
	for _, early := range w.box.Take() {
		w.output(early)
	}
	return nil
}

func (w *watcher) explain(engine *rules.Engine) {
	for _, rule := range w.Config.Rules {
		name := rule.Name.Value
		if !slices.Contains(w.Explain, name) {
			continue
		}
		if !rule.IsEnabled() {
			w.Note("the rule " + name + " is disabled, so it never fires")
		} else if rule.When == nil && (rule.Window == nil || rule.Window.Having == nil) {
			w.Note("the rule " + name + " has no condition to explain")
		}
		engine.Explain(name, func(data change.Value, parts []rules.Part) {
			if room(w, w.entry.Misses, &w.entry.Omitted.Misses) {
				w.entry.Misses = append(w.entry.Misses, newMiss(name, data, parts))
			}
		})
	}
}

// room reports whether a list can take one more, and otherwise counts that.
func room[T any](w *watcher, list []T, omitted *int) bool {
	if len(list) >= w.Show {
		*omitted++
	}
	return len(list) < w.Show
}

func (w *watcher) output(o sandbox.Output) {
	m := &w.entry
	if w.recorder != nil {
		w.recorder.Output(o)
	}
	if o.Letter != nil {
		if room(w, m.DeadLetters, &m.Omitted.DeadLetters) {
			m.DeadLetters = append(m.DeadLetters, Letter{o.Letter.Rule, o.Letter.Cause, o.Letter.Change})
		}
	} else if room(w, m.Actions, &m.Omitted.Actions) {
		m.Actions = append(m.Actions, NewAction(o, w.Config))
	}
}

// showTime shows what the timers up to a time have made. beforeCommit says that a transaction of that time follows.
func (w *watcher) showTime(until time.Time, beforeCommit bool) error {
	if w.recorder != nil {
		w.recorder.Waited(w.box.Engine.Clock(), beforeCommit && w.box.Engine.Clock().After(until))
	}
	if w.entry.isQuiet() {
		return nil
	}
	w.entry.Kind, w.entry.Time = timeKind, until.UTC()
	return w.show()
}

// passTime shows the timers that are due by a time, each at its own, and between them the feeds' records that are
// stamped by another.
func (w *watcher) passTime(ctx context.Context, to, recordsBy time.Time) error {
	for !w.hasSeenEnough() {
		due, isDue := w.box.Engine.NextDue()
		by := recordsBy
		if isDue = isDue && !due.After(to); isDue {
			by = due.Add(-time.Nanosecond)
		}
		record, err := w.feeds.Next(ctx, by)
		switch {
		case record != nil:
			if err = w.advance(record.Time, true); err == nil {
				err = w.raiseRecord(record)
			}
		case err != nil || !isDue:
			return err
		default:
			err = w.advance(due, false)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// advance moves the clock, and shows what the timers on its way have made. beforeEvent says that the clock's reading
// matters to what follows.
func (w *watcher) advance(to time.Time, beforeEvent bool) error {
	w.box.Advance(to)
	if err := w.box.Err(); err != nil {
		return err
	}
	if w.recorder != nil {
		w.recorder.Waited(w.box.Engine.Clock(), beforeEvent)
	}
	return w.showTime(to, false)
}

// showCounted shows a transaction or an event. Of the past, it leaves out those that no rule reacts to.
func (w *watcher) showCounted() error {
	if w.isPast() && w.entry.isQuiet() {
		w.entry = Entry{}
		return nil
	}
	w.seen++
	return w.show()
}

func (w *watcher) hasSeenEnough() bool { return w.Count > 0 && w.seen >= w.Count }

func (w *watcher) show() error {
	w.entry.isDated = w.isPast()
	err := w.Print(&w.entry)
	w.entry = (Entry{})
	if w.recorder != nil && w.recorder.Stopped != nil && w.RecordedConfig != "" {
		w.Note("the recording ends before this: " + w.recorder.Stopped.Error())
		w.RecordedConfig = ""
	}
	return err
}

func (w *watcher) observe(txn *txnassembler.Transaction, effect *netdelta.Effect) error {
	if err := w.showTime(txn.Clock, true); err != nil {
		return err
	}
	if w.recorder != nil {
		w.recorder.Transaction(txn)
	}
	m := &w.entry
	m.Kind, m.Time, m.TxID, m.Position, m.Writes = transactionKind, txn.Commit.Time, txn.Commit.ID, txn.Commit.Position, txn.Len()
	for _, message := range txn.Messages {
		if room(w, m.Messages, &m.Omitted.Messages) {
			m.Messages = append(m.Messages, Message{message.Name, string(message.Payload)})
		}
	}
	return effect.Each(func(step *netdelta.Step) error {
		if !w.box.Engine.IsNamed(step.Write.Table.TableName) {
			return nil
		}
		for i := range step.Net {
			if room(w, m.Changes, &m.Omitted.Changes) {
				m.Changes = append(m.Changes, w.changeJSON(&step.Net[i]))
			}
		}
		return nil
	})
}

func (w *watcher) feed(event *replication.Event) error {
	w.position = event.End
	if err := w.box.Feed(event); err != nil {
		return err
	}
	if w.entry.Kind != transactionKind {
		return nil
	}
	w.evaluated++
	if w.recorder != nil {
		if w.recorder.Stopped == nil && w.box.Engine.Cascaded() {
			w.recorder.Stopped = errCascade
		}
		w.recorder.Committed(event.Commit)
	}
	return w.showCounted()
}

// Query implements rules.Asker.
func (w *watcher) Query(query *rules.Query) (change.Value, error) {
	value, err := w.asker.Query(query)
	return w.answered(sandbox.Reply{Rule: query.Rule, Lookup: query.Lookup, For: change.ListValue(query.Args), Value: value, Err: err})
}

// Get implements rules.Asker.
func (w *watcher) Get(request *rules.Request) (change.Value, error) {
	value, err := w.asker.Get(request)
	return w.answered(sandbox.Reply{Rule: request.Rule, Lookup: request.Lookup, For: sandbox.Params(request), Value: value, Err: err})
}

func (w *watcher) answered(reply sandbox.Reply) (change.Value, error) {
	if w.recorder != nil {
		w.recorder.Reply(reply)
	}
	return reply.Value, reply.Err
}
