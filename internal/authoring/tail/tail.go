// Package tail shows what a config's rules make of a log, live or past, and delivers nothing.
package tail

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/authoring/ruletest"
	"ecad/internal/authoring/sandbox"
	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/evaluator/loop"
	"ecad/internal/feeds"
	"ecad/internal/lookupclient"
	"ecad/internal/plan"
	"ecad/internal/provision"
	"ecad/internal/redaction"
	"ecad/internal/scratch"
	"ecad/internal/snapshot"
	"ecad/replication"
	"ecad/rules"
	"ecad/txnassembler"
)

const (
	// minTick bounds how often timers make tail ask the server for its time.
	minTick      = 100 * time.Millisecond
	eventsQueued = 64
)

// Options say what to watch and to show.
type Options struct {
	Config   *config.Config
	Explain  []string // rules
	Count    int      // transactions to stop after; 0 for no end
	Show     int      // entries in each of an Entry's lists
	CopyRows int      // the most rows of one table that lookups are given
	// Only, if set, names the rules and channels to run.
	Only []string
	// Since, if set, has the log read from that time to the present, and only what the rules react to shown.
	Since time.Time
	// Binlog has that done with the database's log, even if the shards have one.
	Binlog bool
	// RecordedConfig, if set, has a test recorded that names its config so.
	RecordedConfig string
	SetupCommand   string
	// Redactions come from data_dir, if there is one.
	Redactions daemon.Redactions
	// Print gets each entry, which it must not keep, and Note what else the user should know.
	Print func(*Entry) error
	Note  func(string)
	Log   *slog.Logger
}

type watcher struct {
	Options
	source     replication.Source
	clock      *loop.ServerClock
	bound      *plan.Plan
	known      map[change.TableName]bool // the tables that noteNewTables has seen
	uncopied   map[change.TableName]bool // those with old_rows: copy whose copies begin empty
	scratch    txnassembler.Scratch
	asker      rules.Asker
	stopAsking context.CancelFunc

	events    chan replication.Event
	streamErr error           // set before events is closed
	position  change.Position // of the last event taken; nil inside a transaction

	feeds    feeds.Scan
	tracker  *redaction.Tracker
	box      *sandbox.Sandbox
	recorder *ruletest.Recorder
	entry    Entry
	// seen counts the transactions and events that were shown, and evaluated all transactions.
	seen, evaluated int
}

// Run watches until ctx ends, Count is reached, the stream fails or the past is read. Also beside an error it returns the recorded
// test, if there is one.
func Run(ctx context.Context, options Options) (test []byte, err error) {
	w := &watcher{Options: options}
	if w.source, err = provision.OpenSource(w.Config, w.Log); err != nil {
		return nil, err
	}
	defer w.source.Close()
	w.clock = loop.NewServerClock(w.source)
	lookups := lookupclient.New(w.source, w.Log)
	defer lookups.Close()
	asking, stopAsking := context.WithCancel(context.WithoutCancel(ctx))
	defer stopAsking()
	w.asker, w.stopAsking = lookups.Asker(asking), stopAsking
	folder, err := os.MkdirTemp("", "ecad-tail-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	if w.scratch, err = scratch.Open(folder); err != nil {
		return nil, err
	}
	defer w.feeds.Close()
	err = w.watch(ctx)
	if ctx.Err() != nil {
		err = nil
	}
	if w.recorder != nil {
		test = w.recorder.Test()
	}
	return test, err
}

func (w *watcher) watch(ctx context.Context) (err error) {
	if w.Only != nil {
		w.Config = w.Config.Only(w.Only)
	}
	if w.bound, err = plan.Live(ctx, w.source, w.Config); err != nil {
		return err
	}
	if w.isPast() {
		return w.replayPast(ctx)
	}
	if err := w.checkSetUp(ctx); err != nil {
		return err
	}
	if err := w.loadRedactions(ctx); err != nil {
		return err
	}
	before, err := w.clock.Head(ctx)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	started := w.openStream(ctx)
	defer func() {
		stop()
		for range w.events {
		}
	}()
	if !<-started {
		return w.streamErr
	}
	copies, err := w.takeCopies(ctx, before.Position)
	if err != nil {
		return err
	}
	if err := w.openFeeds(ctx, time.Time{}); err != nil {
		return err
	}
	head, err := w.clock.Head(ctx)
	if err == nil {
		err = w.startRules(ctx, copies, head.Time, w.backlog(copies, before.Position, head.Position))
	}
	if err != nil {
		return err
	}
	defer w.box.Close()
	defer context.AfterFunc(ctx, w.interrupt)()
	w.noteWatched()
	return w.follow(ctx, head)
}

func (w *watcher) interrupt() {
	w.box.Interrupt() // first, so that a cancelled lookup is not shown or recorded as one that failed
	w.stopAsking()
}

// loadRedactions reads to the log's end from where the data_dir's knowledge of redacted columns ends, if there is one.
func (w *watcher) loadRedactions(ctx context.Context) (err error) {
	// Such a server's Start only reads its position, which an idle stream would never report.
	if !w.source.KeepsPosition() {
		if w.position, err = w.source.Start(ctx); err != nil {
			return err
		}
	}
	var from change.Position
	if w.Redactions.Position != "" && w.position != nil {
		if from, err = w.source.ParsePosition(w.Redactions.Position); err != nil {
			return fmt.Errorf("data_dir was used with another kind of database (%w); give each source its own data_dir", err)
		}
	}
	w.tracker = redaction.New(w.Redactions.Known)
	return snapshot.TrackRedactions(ctx, w.source, w.bound, w.tracker, from, w.position)
}

func (w *watcher) checkSetUp(ctx context.Context) error {
	problems, err := w.bound.Needs().Provisioner(w.source).Check(ctx, w.bound.Present)
	for _, problem := range problems {
		if problem.Severity == replication.Blocking {
			err = errors.Join(err, problem)
		}
	}
	if at := slices.IndexFunc(problems, func(p *replication.Problem) bool { return p.Severity == replication.NeedsSetup }); at >= 0 && err == nil {
		return &replication.Problem{
			Cause: "the database is not set up for this config: " + problems[at].Cause, Remedy: "run " + w.SetupCommand + ", which is safe beside a running daemon",
		}
	}
	return err
}

// openStream's channel receives whether the server accepted it.
func (w *watcher) openStream(ctx context.Context) <-chan bool {
	started := make(chan bool, 1)
	tell := func(accepted bool) {
		select {
		case started <- accepted:
		default:
		}
	}
	w.events = make(chan replication.Event, eventsQueued)
	request := replication.StreamRequest{
		From: w.position, Tables: w.bound.Present, KeysOnly: w.bound.KeysOnly(), Started: func() { tell(true) },
		Confirmed: func() change.Position { return nil },
		AcceptGap: func(*replication.Gap) bool { return false },
		Emit: func(ctx context.Context, event *replication.Event) error {
			select {
			case w.events <- *event:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		},
	}
	go func() {
		defer close(w.events)
		err := w.source.Stream(ctx, request)
		if gap, ok := errors.AsType[*replication.Gap](err); ok {
			err = &replication.Problem{Cause: gap.Cause, Remedy: gap.Remedy}
		}
		w.streamErr = fmt.Errorf("reading the log: %w", err)
		tell(false)
	}()
	return started
}

func (w *watcher) reached(position change.Position) bool {
	return w.position != nil && w.position.Reached(position)
}

// follow keeps the log's clock as the daemon does: it reaches a time of the server's once the stream has passed
// the position that the log had then.
func (w *watcher) follow(ctx context.Context, head replication.Head) error {
	pending := true
	alarm, alarmAt := time.NewTimer(time.Hour), time.Time{}
	defer alarm.Stop()
	var poll <-chan time.Time
	if w.bound.Selections != nil {
		poll = time.Tick(catalogPoll)
	}
	for !w.hasSeenEnough() {
		if pending && w.reached(head.Position) {
			if err := w.passTime(ctx, head.Time, head.Time); err != nil || w.hasSeenEnough() {
				return err
			}
			if err := w.advance(head.Time, false); err != nil {
				return err
			}
			pending = false
		}
		if due, found := w.nextAlarm(head.Time); found && !pending && !due.Equal(alarmAt) {
			alarm.Reset(max(due.Sub(w.clock.Now()), minTick))
			alarmAt = due
		}
		select {
		case event, open := <-w.events:
			if !open {
				return w.streamErr
			} else if err := w.feed(&event); err != nil {
				return err
			} else if event.End != nil && w.lostACopy() {
				return errors.New("a table that tail has copied was altered, or changed in a way that the log does not show; start tail again to copy it anew")
			}
		case <-poll:
			if err := w.noteNewTables(ctx); err != nil {
				return err
			}
		case <-alarm.C:
			// The topics' ends are read first, so that their records see every row that was committed before them.
			err := w.feeds.Survey(ctx, w.clock.Now)
			if err == nil {
				head, err = w.clock.Head(ctx)
			}
			if err != nil {
				return err
			}
			pending, alarmAt = true, time.Time{}
		}
	}
	return nil
}

// nextAlarm returns when a timer or a feed next needs the server's time.
func (w *watcher) nextAlarm(last time.Time) (due time.Time, found bool) {
	due, found = w.box.Engine.NextDue()
	if poll := last.Add(feedPoll); !w.feeds.IsEmpty() && (!found || poll.Before(due)) {
		return poll, true
	}
	return due, found
}
