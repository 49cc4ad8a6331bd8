package tail

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/kafkaclient"
	"ecad/replication"
)

const (
	// recordSkew is how long after its timestamp a feed's record is raised, as in the daemon's backlog.
	recordSkew = 250 * time.Millisecond
	// maxGapsNamed bounds the notes of gaps, since each transaction may be one.
	maxGapsNamed = 3
)

var (
	errEnough  = errors.New("enough was shown")
	errCommand = errors.New("a request over HTTP reached the rules, and those are not recorded")
)

// replay runs the rules on a pastLog, by that log's clock.
type replay struct {
	*watcher
	log     *pastLog
	columns pastColumns
	written map[change.TableName]bool
	// doubted has the copies of which the user knows that they may be wrong.
	doubted     map[change.TableName]bool
	hasCascaded bool
	gaps        int
}

func (w *watcher) isPast() bool { return !w.Since.IsZero() }

func (w *watcher) replayPast(ctx context.Context) (err error) {
	if err := w.checkHasPast(); err != nil {
		return err
	}
	if err := w.loadRedactions(ctx); err != nil {
		return err
	}
	// The snapshots and the feeds' ends come before the log's end, so that the log has all that they show.
	copies, err := w.takeCopies(ctx, nil)
	if err != nil {
		return err
	}
	if err := w.openFeeds(ctx, w.Since); err != nil {
		return err
	}
	if err := w.feeds.Survey(ctx, w.clock.Now); err != nil {
		return err
	}
	head, err := w.clock.Head(ctx)
	if err != nil {
		return err
	}
	r := &replay{watcher: w, written: map[change.TableName]bool{}, doubted: map[change.TableName]bool{}}
	if w.readsTopic() {
		var client *kafkaclient.Client
		if client, err = kafkaclient.New(w.Config.Cluster.Kafka, kafkaclient.Options{}); err != nil {
			return err
		}
		defer client.Close()
		r.log, err = w.openTopic(ctx, client, head)
	} else {
		r.log, err = w.openBinlog(ctx, head)
	}
	if err != nil {
		return err
	}
	return r.run(ctx, copies, head)
}

func (r *replay) run(ctx context.Context, taken copies, head replication.Head) error {
	if r.log.begins.After(r.Since) {
		r.Note(fmt.Sprintf("%s does not reach back to %s: it begins at %s", r.log.name, stamp(r.Since), stamp(r.log.begins)))
	}
	if err := r.rewind(ctx, taken); err != nil {
		return err
	}
	if err := r.startRules(ctx, taken, r.log.begins, nil); err != nil {
		return err
	}
	defer r.box.Close()
	defer context.AfterFunc(ctx, r.interrupt)()
	r.noteUnknown()
	ends, err := r.log.read(ctx, pastVisitor{
		event:   func(event *replication.Event) error { return r.event(ctx, event) },
		command: func(command *evaluator.Command) error { return r.command(ctx, command) },
		gap:     r.noteGap,
	})
	if err == nil {
		err = r.reach(ctx, ends, 0)
	}
	if errors.Is(err, errEnough) {
		ends = r.box.Engine.Clock()
	} else if err != nil {
		return err
	} else {
		r.noteLacking(ends, head)
	}
	r.noteTotals(ends)
	return nil
}

// reach shows the timers up to a time, and the feeds' records up to a little before it.
func (r *replay) reach(ctx context.Context, to time.Time, skew time.Duration) error {
	if err := r.passTime(ctx, to, to.Add(-skew)); err != nil || !r.hasSeenEnough() {
		return err
	}
	return errEnough
}

func (r *replay) event(ctx context.Context, event *replication.Event) error {
	switch event.Kind {
	case replication.Write:
		r.written[event.Change.Table.TableName] = true
		r.columns.adapt(&event.Change)
	case replication.Commit, replication.CommitPrepared:
		return r.commit(ctx, event)
	}
	return r.feed(event)
}

func (r *replay) commit(ctx context.Context, event *replication.Event) error {
	if at := clockOf(event); !r.clock.IsAhead(ctx, at) {
		if err := r.reach(ctx, at, recordSkew); err != nil {
			return err
		}
	}
	if err := r.feed(event); err != nil {
		return err
	}
	r.noteWrongCopies()
	if r.hasSeenEnough() {
		return errEnough
	}
	return nil
}

// clockOf returns the time to which a commit moves the clock.
func clockOf(commit *replication.Event) time.Time {
	if commit.Logged.After(commit.Commit.Time) {
		return commit.Logged
	}
	return commit.Commit.Time
}

// isHeard leaves out pauses, and the records of a feed that is read from its own topic.
func (r *replay) isHeard(command *evaluator.Command) bool {
	switch command.Kind {
	case evaluator.RaiseRecords:
		if slices.ContainsFunc(r.Config.Feeds, func(feed config.Feed) bool { return feed.Event.Value == command.Name }) {
			return false
		}
		fallthrough
	case evaluator.RaiseEvent, evaluator.RaiseEvents:
		return slices.Contains(r.box.Engine.Events(), command.Name)
	case evaluator.ChangeSubscriptions:
		_, err := r.box.Engine.Channel(command.Name)
		return err == nil
	}
	return false
}

func (r *replay) command(ctx context.Context, command *evaluator.Command) error {
	if !r.isHeard(command) {
		return nil
	}
	if err := r.reach(ctx, command.Time, recordSkew); err != nil {
		return err
	}
	if r.recorder != nil && r.recorder.Stopped == nil {
		r.recorder.Stopped = errCommand
	}
	r.box.Advance(command.Time)
	if err := r.box.Apply(command); err != nil {
		return err
	}
	m := &r.entry
	if m.Kind, m.Time = eventKind, command.Time; command.Kind == evaluator.RaiseEvent {
		m.Messages = []Message{{command.Name, string(command.Payload)}}
	}
	if err := r.showCounted(); err != nil || !r.hasSeenEnough() {
		return err
	}
	return errEnough
}

// noteUnknown says what no log can tell.
func (r *replay) noteUnknown() {
	r.noteLeftOut()
	r.Note(fmt.Sprintf("replaying [%s] from %s in %s; nothing is delivered", r.listTables(r.namedTables()), stamp(r.log.begins), r.log.name))
	r.Note("state from before then is not known: the rules begin with no matches, waits, windows or subscriptions made over HTTP")
	var asking []string
	for name, lookups := range r.Config.Lookups() {
		if slices.ContainsFunc(lookups, func(lookup config.Entry[config.Lookup]) bool { return lookup.Value.Asks() }) {
			asking = append(asking, name)
		}
	}
	if asking != nil {
		r.Note(fmt.Sprintf("past answers to query and get lookups are not known, so [%s] get today's", abridge(asking, "rule")))
	}
	if events := r.box.Engine.Events(); len(events) > 0 && !r.readsTopic() {
		r.Note(fmt.Sprintf("the binlog has none of the events that were posted over HTTP, which may be any of [%s]", abridge(events, "event")))
	}
}

func (r *replay) noteGap(cause string) {
	if r.gaps++; r.gaps <= maxGapsNamed {
		r.Note(fmt.Sprintf("changes are missing after %s, and lookups may be wrong: %s", stamp(r.box.Engine.Clock()), cause))
	}
}

// noteWrongCopies follows each transaction. A stale copy still follows the log, so the rules go on.
func (r *replay) noteWrongCopies() {
	engine := r.box.Engine
	if !r.hasCascaded && engine.Cascaded() {
		r.hasCascaded = true
		r.Note(fmt.Sprintf("a foreign key cascaded at %s; the log lacks the rows that cascades change, so lookups see them changed too early", stamp(engine.Clock())))
	}
	if !engine.HasStaleCopies() {
		return
	}
	for _, copied := range engine.Copies() {
		if copied.Stale && !r.uncopied[copied.Table] && !r.doubted[copied.Table] {
			r.doubted[copied.Table] = true
			r.Note(fmt.Sprintf("lookups into %s may be wrong, also before %s: it was altered, or changed in a way that the log does not show",
				r.tableName(copied.Table), stamp(engine.Clock())))
		}
	}
}

// noteLacking says what the log turned out not to have.
func (r *replay) noteLacking(ends time.Time, head replication.Head) {
	if r.gaps > maxGapsNamed {
		r.Note("the log has " + counted(r.gaps-maxGapsNamed, "more gap"))
	}
	if !r.readsTopic() {
		return
	}
	if ends.Before(head.Time) {
		r.Note(fmt.Sprintf("%s has nothing after %s, since the cluster is stopped or behind; lookups see later changes too early", r.log.name, stamp(ends)))
	}
	if silent := slices.DeleteFunc(r.namedTables(), func(table change.TableName) bool { return r.written[table] }); len(silent) > 0 {
		note := fmt.Sprintf("%s has no write to [%s]; of a table that the cluster did not watch it lacks the changes, and lookups see today's rows", r.log.name, r.listTables(silent))
		if _, hasBinlog := r.source.(binlog); hasBinlog {
			note += "; --binlog reads every table"
		}
		r.Note(note)
	}
}

func (r *replay) noteTotals(ends time.Time) {
	var totals []string
	for _, rule := range r.box.Engine.Status() {
		if rule.Fired > 0 {
			totals = append(totals, rule.Name+" fired "+counted(int(rule.Fired), "time"))
		}
		if rule.Failed > 0 {
			totals = append(totals, rule.Name+" failed "+counted(int(rule.Failed), "time"))
		}
	}
	if totals == nil {
		totals = []string{"no rule fired"}
	}
	r.Note(fmt.Sprintf("read %s from %s to %s: %s", counted(r.evaluated, "transaction"), stamp(r.log.begins), stamp(ends), strings.Join(totals, ", ")))
}
