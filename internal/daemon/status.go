package daemon

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/internal/evaluator/loop"
	"ecad/internal/monitor"
	"ecad/internal/provision"
	"ecad/internal/remedy"
	"ecad/internal/state"
	"ecad/internal/store"
	"ecad/rules"
)

// stuckAfter is how long a step must have taken for status to warn of it.
const stuckAfter = 5 * time.Second

// Ready reports whether the log is being read: the stream is up, the outbox and the disk have room, and no step hangs on lookups.
func (d *Daemon) Ready() bool {
	rule, _ := d.lookups.Asking()
	return d.isReading() && (rule == "" || d.loop.BusyFor() < stuckAfter)
}

// WhyNotReady is empty if it is.
func (d *Daemon) WhyNotReady() string {
	if d.Ready() {
		return ""
	}
	return cmp.Or(d.knownSource().Cause, "it is not reading the log")
}

// HasCaughtUp reports whether the rules have ever reached the end of the log.
func (d *Daemon) HasCaughtUp() bool { return d.loop.Clock.HasCaughtUp() }

func (d *Daemon) isReading() bool {
	return d.connection.Get().State == monitor.Streaming && d.loop.Blocked() == nil
}

// Status never waits for running rules, and only briefly for the database.
func (d *Daemon) Status(ctx context.Context) (monitor.Status, error) {
	view, letters, pauses := d.loop.View(), d.store.Letters(), d.Commands.Queue.Pauses()
	ruleStatuses := view.Plan.Engine.Status()
	var storedCopies map[change.TableName]int64
	if !view.Started {
		err := d.store.Update(func(stored state.Store) error {
			ruleStatuses, storedCopies = view.Plan.Engine.StoredStatus(stored), rules.StoredCopies(stored)
			return nil
		})
		if err != nil {
			return monitor.Status{}, err
		}
	}
	status := monitor.Status{
		Source: d.sourceStatus(ctx), Wildcards: wildcardStatus(&view), Rules: []monitor.RuleStatus{}, Sinks: []monitor.SinkStatus{}, Backfills: d.Backfills.Statuses(),
		Copies: d.copyStatuses(view, storedCopies), Withheld: []monitor.WithheldColumn{}, LookupsDown: []monitor.LookupOutage{},
		DeadLetters: letters.Total, OutboxBytes: d.store.OutboxBytes(), MaxOutbox: int64(view.Settings.MaxOutbox),
		WaitingCommands: uint64(d.Commands.Queue.Len()), Reload: d.Rollout.Status(), MaxMemory: view.Settings.MemoryLimit(),
	}
	if measure := d.options.MeasureMemory; measure != nil {
		use := measure()
		status.MemoryBytes = use.Resident
		if warning := overMemory(use.Needed, d.Config().MemoryLimit()); warning != nil {
			status.Source.Warnings = append(status.Source.Warnings, *warning)
		}
	}
	if room := d.store.DiskRoom(); room < store.UnlimitedRoom {
		status.DiskRoomBytes = new(max(room, 0))
		if room <= 0 && status.Source.State != monitor.Blocked {
			status.Source.Warnings = append(status.Source.Warnings, monitor.Warning{
				Cause: "the disk of data_dir is nearly full, so ecad does not read the log", Remedy: store.DiskRemedy,
			})
		}
	}
	for _, w := range view.Withheld {
		status.Withheld = append(status.Withheld, monitor.WithheldColumn{Table: w.Table.String(), Column: w.Column, Cause: w.Cause()})
	}
	for _, outage := range d.lookups.Down() {
		status.LookupsDown = append(status.LookupsDown, monitor.LookupOutage(outage))
		status.Source.Warnings = append(status.Source.Warnings, monitor.Warning{
			Cause:  fmt.Sprintf("the service of the lookup %s of %s is down, so its firings become dead letters at once: %s", outage.Lookup, outage.Rule, outage.Cause),
			Remedy: "start the service, or correct the lookup and reload; then run: ecad dlq retry --rule " + outage.Rule,
		})
	}
	for _, rule := range ruleStatuses {
		status.Rules = append(status.Rules, monitor.RuleStatus{Status: rule, Paused: pauses.Rules[rule.Name], DeadLetters: letters.ByRule[rule.Name]})
	}
	for _, entry := range view.Settings.Sinks {
		backlog, err := d.store.Queue(entry.Name).Backlog()
		if err != nil {
			return monitor.Status{}, err
		}
		_, paused := pauses.Sinks[entry.Name]
		runner := d.Sinks.Status(entry.Name)
		sink := monitor.SinkStatus{
			Name: entry.Name, Kind: entry.Value.Kind(), State: runner.State, Paused: paused,
			Queued: backlog.Actions, QueuedBytes: backlog.Bytes, Settled: backlog.Settled, DeadLetters: letters.BySink[entry.Name],
			Superseded:     runner.Superseded,
			FailedAttempts: runner.FailedAttempts, BlockedKeys: runner.BlockedKeys, LastError: runner.LastError, LastErrorAt: runner.LastErrorAt,
		}
		if backlog.Actions > 0 {
			sink.OldestSeconds = seconds(time.Since(backlog.OldestAt))
		}
		status.Sinks = append(status.Sinks, sink)
	}
	if d.shard() != nil {
		return status, nil
	}
	if err := d.Feeds.Describe(ctx, &status); err != nil {
		return monitor.Status{}, err
	}
	if member := d.options.Member; member != nil {
		member.Describe(ctx, &status)
	}
	return status, nil
}

// copyStatuses takes stored, the rows in each copy, only if the rules have not started.
func (d *Daemon) copyStatuses(view evaluator.View, stored map[change.TableName]int64) []monitor.CopyStatus {
	byTable := map[string]monitor.CopyStatus{}
	for _, copied := range view.Plan.Engine.Copies() {
		status := monitor.CopyStatus{Table: copied.Table.String(), State: monitor.CopyCurrent, Rows: copied.Rows}
		if copied.Stale {
			status.State = monitor.CopyStale
		}
		if rows, found := stored[copied.Table]; found {
			status.Rows = rows
		} else if !view.Started {
			status.State = monitor.CopyMissing
		}
		byTable[status.Table] = status
	}
	for table, rows := range view.StagedRows {
		byTable[table.String()] = monitor.CopyStatus{Table: table.String(), State: monitor.CopyWaiting, Rows: rows}
	}
	if taking := d.Rollout.Copier.Taking(); taking != nil {
		byTable[taking.Table] = *taking
	}
	statuses := []monitor.CopyStatus{}
	for _, table := range slices.Sorted(maps.Keys(byTable)) {
		statuses = append(statuses, byTable[table])
	}
	return statuses
}

func wildcardStatus(view *evaluator.View) *monitor.WildcardStatus {
	if view.Plan.Selections == nil && len(view.Matches) == 0 {
		return nil
	}
	status := &monitor.WildcardStatus{LeftOut: len(view.Plan.LeftOut)}
	for _, match := range view.Matches {
		if match.New {
			status.New++
		} else {
			status.Watched++
		}
	}
	return status
}

func (d *Daemon) sourceStatus(ctx context.Context) monitor.SourceStatus {
	state := d.connection.Get().State
	if d.shard() != nil {
		status := d.knownSource()
		status.Warnings = d.evaluationWarnings()
		return status
	}
	if state == monitor.Streaming {
		d.backlog.Refresh(ctx)
	}
	if state != monitor.Stopped {
		status := d.knownSource()
		status.Warnings = slices.Concat(d.Rollout.Auditor.Warnings(), d.Rollout.TableWarnings(), d.evaluationWarnings(), d.shippingWarnings())
		return status
	}
	err := d.backlog.Measure(ctx)
	status := d.knownSource()
	switch {
	case err != nil:
		status.Cause = "the daemon is not running, and the database does not answer: " + provision.Unreachable(err).Error()
	case status.Position == "":
		status.Cause = "nothing is set up yet; run: ecad setup"
	default:
		status.Cause = "the daemon is not running; start it with: ecad run"
	}
	if err == nil || remedy.IsSourceProblem(err) {
		cause, warnings := d.Rollout.WhyStopped(ctx)
		status.Cause, status.Warnings = cmp.Or(cause, status.Cause), warnings
	}
	return status
}

// knownSource asks the database nothing.
func (d *Daemon) knownSource() monitor.SourceStatus {
	view, connection, backlog := d.loop.View(), d.connection.Get(), d.backlog.Last()
	status := monitor.SourceStatus{
		Name: view.Settings.Source.Name.Value, URL: view.Settings.Source.URL.Value.String(),
		State: connection.State, Since: connection.Since.UTC(), Cause: connection.Cause, Clock: view.Clock,
		LagBytes: backlog.Unread, RetainedBytes: backlog.Retained, KeepsLog: d.source.KeepsPosition(),
		Transactions: view.Transactions, Writes: view.Writes, Reconnects: connection.Reconnects,
	}
	if view.Position != nil {
		status.Position = view.Position.String()
	}
	if connection.State == monitor.Stopped {
		status.Since = time.Time{}
	}
	if blocked := d.loop.Blocked(); blocked != nil && connection.State == monitor.Streaming {
		status.State, status.Since, status.Cause = monitor.Blocked, blocked.Since.UTC(), blocked.Cause
	}
	if behind := connection.State != monitor.Streaming || d.loop.Clock.IsBehind() || d.isBehindLog(); behind && !view.Clock.IsZero() {
		status.LagSeconds = seconds(d.loop.Clock.Now().Sub(view.Clock))
	}
	if busy := d.loop.BusyFor(); busy > time.Second {
		status.BusySeconds = seconds(busy)
	}
	return status
}

// evaluationWarnings are about a long step, and about times that cannot be right.
func (d *Daemon) evaluationWarnings() (warnings []monitor.Warning) {
	view, now := d.loop.View(), d.loop.Clock.Now()
	if busy := d.loop.BusyFor(); busy >= stuckAfter {
		cause := fmt.Sprintf("the rules have been at one transaction, timer or event for %s, and nothing after it is evaluated", busy.Round(time.Second))
		rule, lookup := d.lookups.Asking()
		if rule != "" {
			cause += fmt.Sprintf("; %s is waiting for its lookup %s", rule, lookup)
		}
		warnings = append(warnings, monitor.Warning{
			Cause: cause, Remedy: fmt.Sprintf("wait; or correct the rule and reload; or run: ecad pause rule %s --now", cmp.Or(rule, "NAME")),
		})
	}
	if commit := view.FutureCommit; !commit.Time.IsZero() && view.Clock.Sub(view.FutureCommitAt) < time.Hour {
		warnings = append(warnings, monitor.Warning{
			Cause:  fmt.Sprintf("the commit at %s has the time %s, far ahead of the server's clock; it has not moved ecad's", commit.Position, commit.Time.UTC().Format(time.RFC3339)),
			Remedy: "find the session that sets its own timestamp, or the primary whose clock is wrong",
		})
	}
	if d.loop.Clock.IsKnown() && view.Clock.Sub(now) > loop.MaxAhead {
		warnings = append(warnings, monitor.Warning{
			Cause:  fmt.Sprintf("ecad's clock is at %s, far ahead of the server's, and never goes back: no timer fires and no window closes until then", view.Clock.UTC().Format(time.RFC3339)),
			Remedy: "correct the server's clock if that is behind; else wait, or begin with an empty data_dir",
		})
	}
	return warnings
}

func seconds(d time.Duration) float64 { return float64(max(d, 0).Milliseconds()) / 1000 }
