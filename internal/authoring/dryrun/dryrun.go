// Package dryrun shows what a backfill would give. It reads the tables itself, and runs the rule in a sandbox.
package dryrun

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"ecad/change"
	"ecad/internal/authoring/sandbox"
	"ecad/internal/authoring/tail"
	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/lookupclient"
	"ecad/internal/memory"
	"ecad/internal/plan"
	"ecad/internal/provision"
	"ecad/internal/redaction"
	"ecad/internal/refusal"
	"ecad/internal/snapshot"
	"ecad/internal/store"
	"ecad/replication"
	"ecad/rules"
	"ecad/txnassembler"
)

// Options say what to run.
type Options struct {
	Config    *config.Config
	Rule      string
	Selection snapshot.Selection
	// Redactions come from data_dir, if there is one.
	Redactions daemon.Redactions
	// Memory is for the sandbox's caches. What outgrows them goes to a temporary folder.
	Memory memory.Budget
	// Print gets each action and dead letter. Its error ends the run.
	Print func(*Line) error
	Log   *slog.Logger
}

type run struct {
	Options
	source replication.Source
	bound  *plan.Plan
	tables map[change.TableName]txnassembler.TableSettings
	// tracker knows what migrations have done with redacted columns, up to trackedTo.
	tracker   *redaction.Tracker
	trackedTo change.Position

	box      *sandbox.Sandbox
	totals   Totals
	printErr error
}

// Run prints nothing if it refuses the request.
func Run(ctx context.Context, options Options) (_ Totals, err error) {
	if err := refusal.UnlessAmong("rule", options.Rule, options.Config.RuleNames()); err != nil {
		return Totals{}, err
	}
	r := &run{Options: options, tracker: redaction.New(options.Redactions.Known)}
	if r.source, err = provision.OpenSource(r.Config, r.Log); err != nil {
		return Totals{}, err
	}
	defer r.source.Close()
	if token := r.Redactions.Position; token != "" {
		if r.trackedTo, err = r.source.ParsePosition(token); err != nil {
			return Totals{}, fmt.Errorf("data_dir was used with another kind of database (%w); give each source its own data_dir", err)
		}
	}
	if r.bound, err = plan.Live(ctx, r.source, r.Config); err != nil {
		return Totals{}, err
	}
	r.tables = r.bound.TableSettings()
	selected, err := r.Selection.Resolve(ctx, r.source, r.bound, r.Rule)
	if err == nil {
		err = r.backfill(ctx, selected)
	}
	return r.totals, err
}

// reached returns the part of the config that a backfill of the rule can reach.
func reached(settings *config.Config, name string) *config.Config {
	names := []string{name}
	emits := func(action config.Action) bool { return action.Emit.Value != "" }
	takesEvents := func(step config.Step) bool { return step.Event.Value != "" }
	if slices.ContainsFunc(settings.Rules, func(rule config.Rule) bool { return rule.Name.Value == name && slices.ContainsFunc(rule.Do, emits) }) {
		for _, rule := range settings.Rules {
			if rule.On.Event.Value != "" || slices.ContainsFunc(rule.On.Steps(), takesEvents) {
				names = append(names, rule.Name.Value)
			}
		}
	}
	only := settings.Only(names)
	// An insert has no old row, so the copies that would supply one need not be taken.
	only.Tables = slices.Clone(only.Tables)
	for i := range only.Tables {
		if oldRows := &only.Tables[i].Value.OldRows; oldRows.Value == "copy" {
			oldRows.Value = "log"
		}
	}
	return only
}

func (r *run) backfill(ctx context.Context, selected []change.TableName) error {
	all, _ := r.bound.Engine.BackfillTables(r.Rule) // Resolve has seen its error
	filter, err := rules.CompileRowFilter(r.Config, r.bound.Schema, all, r.Selection.Where)
	if err != nil {
		return err
	}
	head, err := r.source.Head(ctx)
	if err != nil {
		return err
	}
	if err := r.track(ctx, head.Position); err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "ecad-dry-run-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	lookups := lookupclient.New(r.source, r.Log)
	defer lookups.Close()
	r.box, err = sandbox.New(sandbox.Options{
		Config: reached(r.Config, r.Rule), Schema: r.bound.Schema, Described: r.bound.Described, Redactions: r.tracker.Fork(), Start: head.Time,
		Folder: filepath.Join(folder, "state"), Store: store.Options{Memory: r.Memory}, CacheBytes: r.Memory.Rules / 4, CopyCacheBytes: r.Memory.Rules / 4,
		Asker: lookups.Asker(ctx), Log: r.Log,
		EachRow: func(table change.TableName, visit func(change.Row)) error {
			return r.read(ctx, replication.SnapshotRequest{Table: table}, func(_ change.Position, rows []change.Row) error {
				for _, row := range rows {
					visit(row)
				}
				return nil
			})
		},
	})
	if err != nil {
		return err
	}
	defer r.box.Close()
	defer context.AfterFunc(ctx, r.box.Interrupt)()
	r.box.Emit = r.output
	const token = "dry run"
	r.box.Engine.BeginRecount(r.Rule, token)
	for _, table := range selected {
		err := r.backfillTable(ctx, table, filter)
		if err == nil {
			r.totals.Tables++
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if snapshot.IsNamed(r.bound, r.Rule, table) || !snapshot.IsGone(ctx, r.source, table) {
			return err
		}
	}
	r.box.Engine.CompleteRecount(r.Rule, token)
	r.box.Engine.FollowBackfill(r.Rule, token)
	_, r.totals.TimersPending = r.box.Engine.NextDue()
	return cmp.Or(r.box.Commit(), r.printErr)
}

func (r *run) track(ctx context.Context, to change.Position) error {
	from := r.trackedTo
	r.trackedTo = to
	return snapshot.TrackRedactions(ctx, r.source, r.bound, r.tracker, from, to)
}

// read gives visit the rows with their configured keys and redactions.
func (r *run) read(ctx context.Context, request replication.SnapshotRequest, visit func(change.Position, []change.Row) error) error {
	opened, err := r.source.Snapshot(ctx, request)
	if err != nil {
		return err
	}
	defer opened.Close()
	if err := r.track(ctx, opened.Position()); err != nil {
		return err
	}
	adapter := txnassembler.New(txnassembler.Options{Tables: r.tables, Redactions: r.tracker.Fork()})
	return snapshot.EachBatch(ctx, opened, func(rows []change.Row) error {
		for i, row := range rows {
			rows[i] = adapter.Adapt(row)
		}
		return visit(opened.Position(), rows)
	})
}

func (r *run) backfillTable(ctx context.Context, table change.TableName, filter *rules.RowFilter) error {
	request := replication.SnapshotRequest{Table: table}
	if at := slices.IndexFunc(r.bound.Described, func(shape *change.Table) bool { return shape.TableName == table }); at >= 0 {
		request.Key = snapshot.KeyOrder(r.bound.Described[at], r.tables[table])
	}
	var inserts []change.Change
	return r.read(ctx, request, func(position change.Position, rows []change.Row) error {
		inserts = inserts[:0]
		for _, row := range rows {
			inserts = append(inserts, change.Change{Op: change.Insert, Table: row.Table, New: row, Place: uint64(r.totals.Rows)})
			r.totals.Rows++
		}
		if err := r.box.Backfill(r.Rule, filter, position, inserts); err != nil {
			return err
		}
		return r.printErr
	})
}

func (r *run) output(o sandbox.Output) {
	if r.printErr != nil {
		return
	}
	if o.Letter != nil {
		r.totals.DeadLetters++
		r.printErr = r.Print(&Line{DeadLetter: &tail.Letter{Rule: o.Letter.Rule, Cause: o.Letter.Cause, Data: o.Letter.Change}})
	} else {
		r.totals.Actions++
		r.printErr = r.Print(&Line{Action: new(tail.NewAction(o, r.Config))})
	}
}
