package daemon

import (
	"cmp"
	"context"
	"time"

	"ecad/rules"
	"ecad/sinks"
)

// Status is what `ecad status`, the metrics and the console show.
type Status struct {
	Source      SourceStatus     `json:"source"`
	Rules       []RuleStatus     `json:"rules"`
	Sinks       []SinkStatus     `json:"sinks"`
	Backfills   []BackfillStatus `json:"backfills"`
	Copies      []CopyStatus     `json:"copies"`
	Withheld    []WithheldColumn `json:"withheld"`
	DeadLetters int64            `json:"dead_letters"`
	// OutboxBytes counts queued actions and dead letters, against MaxOutbox.
	OutboxBytes int64 `json:"outbox_bytes"`
	MaxOutbox   int64 `json:"max_outbox"`
	// WaitingCommands counts the pauses and HTTP events whose place in the log is not reached yet.
	WaitingCommands uint64       `json:"waiting_commands"`
	Reload          ReloadStatus `json:"reload"`
}

// SourceStatus describes the reading of the log.
type SourceStatus struct {
	Name  string    `json:"name"`
	URL   string    `json:"url"` // without credentials
	State State     `json:"state"`
	Since time.Time `json:"since,omitzero"`
	// Cause says why the state is not streaming.
	Cause         string    `json:"cause,omitempty"`
	Position      string    `json:"position"`
	Clock         time.Time `json:"clock,omitzero"`
	LagBytes      int64     `json:"lag_bytes"`
	LagSeconds    float64   `json:"lag_seconds"`
	RetainedBytes int64     `json:"retained_bytes"`
	// Warnings are what the last look at the watched tables found.
	Warnings []SourceWarning `json:"warnings,omitempty"`
	// KeepsLog is false on MySQL, which purges its log by age whatever ecad has read.
	KeepsLog bool `json:"-"`
	// Since this process began.
	Transactions uint64 `json:"transactions"`
	Writes       uint64 `json:"writes"`
	Reconnects   uint64 `json:"reconnects"`
}

// RuleStatus describes a rule.
type RuleStatus struct {
	rules.Status
	Paused      bool  `json:"paused"`
	DeadLetters int64 `json:"dead_letters"`
}

// SinkStatus describes a sink and its queue.
type SinkStatus struct {
	Name        string      `json:"name"`
	Kind        string      `json:"kind"`
	State       sinks.State `json:"state"`
	Paused      bool        `json:"paused"`
	Queued      int64       `json:"queued"`
	QueuedBytes int64       `json:"queued_bytes"`
	// OldestSeconds is how long the first action has been queued.
	OldestSeconds float64 `json:"oldest_seconds"`
	// Settled counts the actions that have left the queue: delivered, dead or discarded.
	Settled        int64     `json:"settled"`
	DeadLetters    int64     `json:"dead_letters"`
	FailedAttempts uint64    `json:"failed_attempts"`
	BlockedKeys    int       `json:"blocked_keys"`
	LastError      string    `json:"last_error,omitempty"`
	LastErrorAt    time.Time `json:"last_error_at,omitzero"`
}

// ReloadStatus describes the last reload.
type ReloadStatus struct {
	At       time.Time `json:"at,omitzero"`
	Error    string    `json:"error,omitempty"` // the previous rules are still in force
	Failures uint64    `json:"failures"`
}

// A tick that takes longer than this means that ecad is behind.
const behindAfter = 250 * time.Millisecond

// Status never waits for a running evaluator, and only briefly for the database.
func (p *Daemon) Status(ctx context.Context) (Status, error) {
	bound, letters := p.current.Load(), p.store.Letters()
	var ruleStatuses []rules.Status
	if p.started.Load() {
		bound = p.current.Load()
		ruleStatuses = bound.Engine.Status()
	} else if err := p.inTurn(ctx, func() error {
		ruleStatuses = bound.Engine.StoredStatus(p.writer)
		p.view.update(func(v *viewed) { v.clock = rules.StoredClock(p.writer) })
		return nil
	}); err != nil {
		return Status{}, err
	}
	source, v := p.sourceStatus(ctx), p.view.get()
	status := Status{
		Source: source, Rules: []RuleStatus{}, Sinks: []SinkStatus{}, Backfills: append([]BackfillStatus{}, v.backfills...),
		DeadLetters: letters.Total, OutboxBytes: p.store.OutboxBytes(), MaxOutbox: int64(bound.Config.MaxOutbox),
		WaitingCommands: p.view.commands.Load(), Reload: v.reload, Withheld: withheldColumns(v.withheld),
	}
	var err error
	if status.Copies, err = p.copyStatuses(ctx); err != nil {
		return Status{}, err
	}
	for _, rule := range ruleStatuses {
		status.Rules = append(status.Rules, RuleStatus{rule, v.pauses.Rules[rule.Name], letters.ByRule[rule.Name]})
	}
	for _, entry := range bound.Config.Sinks {
		backlog, err := p.store.Queue(entry.Name).Backlog()
		if err != nil {
			return Status{}, err
		}
		_, paused := v.pauses.Sinks[entry.Name]
		delivery := p.deliveries.status(entry.Name)
		sink := SinkStatus{
			Name: entry.Name, Kind: entry.Value.Kind(), State: delivery.State, Paused: paused,
			Queued: backlog.Actions, QueuedBytes: backlog.Bytes, Settled: backlog.Settled, DeadLetters: letters.BySink[entry.Name],
			FailedAttempts: delivery.FailedAttempts, BlockedKeys: delivery.BlockedKeys, LastError: delivery.LastError, LastErrorAt: delivery.LastErrorAt,
		}
		if backlog.Actions > 0 {
			sink.OldestSeconds = seconds(time.Since(backlog.OldestAt))
		}
		status.Sinks = append(status.Sinks, sink)
	}
	return status, nil
}

func (p *Daemon) sourceStatus(ctx context.Context) SourceStatus {
	switch p.view.get().state {
	case Stopped:
		err := p.measureBacklog(ctx)
		status := p.knownSource(err)
		if err == nil || IsSourceProblem(err) {
			cause, warnings := p.whyStopped(ctx)
			status.Cause, status.Warnings = cmp.Or(cause, status.Cause), warnings
		}
		return status
	case Streaming:
		p.backlog.refresh(ctx)
	}
	return p.knownSource(nil)
}

// knownSource asks the database nothing.
func (p *Daemon) knownSource(failure error) SourceStatus {
	v, settings := p.view.get(), p.Config().Source
	status := SourceStatus{
		Name: settings.Name.Value, URL: settings.URL.Value.String(), State: v.state, Since: v.since.UTC(), Cause: v.cause, Clock: v.clock,
		LagBytes: v.backlog.Unread, RetainedBytes: v.backlog.Retained, KeepsLog: p.source.KeepsPosition(), Warnings: v.warnings,
		Transactions: p.view.transactions.Load(), Writes: p.view.writes.Load(), Reconnects: p.view.reconnects.Load(),
	}
	if v.position != nil {
		status.Position = v.position.String()
	}
	switch {
	case v.state == Streaming && p.view.outboxFull.Load():
		status.State, status.Cause = Blocked, outboxFullCause
	case v.state != Stopped:
	case failure != nil:
		status.Cause = "the daemon is not running, and the database does not answer: " + unreachable(failure).Error()
	case v.position == nil:
		status.Cause = "nothing is set up yet; run: ecad setup"
	default:
		status.Cause = "the daemon is not running; start it with: ecad run"
	}
	tick := p.ticks.waitingSince.Load()
	behind := v.state != Streaming || tick != 0 && time.Since(time.UnixMicro(tick)) > behindAfter
	if behind && !v.clock.IsZero() {
		status.LagSeconds = seconds(p.ticks.serverTime().Sub(v.clock))
	}
	return status
}

func seconds(d time.Duration) float64 { return float64(max(d, 0).Milliseconds()) / 1000 }
