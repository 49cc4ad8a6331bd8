package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/provision"
	"ecad/internal/remedy"
	"ecad/internal/rollout"
	"ecad/internal/state"
)

// verdict is what a standby last found when it compared its config with the state.
type verdict struct {
	refusals config.Errors
	expires  time.Time
	// refusedSince is when it began to refuse.
	refusedSince time.Time
}

const (
	// A verdict lasts for minVerdict, and so long that making it takes no more than one part in verdictShare of the time.
	minVerdict   = time.Second
	verdictShare = 10
	// lookForActive is how long a member that refuses listens for an active one, before it stops as a lone ecad would.
	lookForActive = 3 * time.Second
)

// judgeConfig returns an error if a start with this member's config would be refused.
func (r *run) judgeConfig(ctx context.Context) error {
	if r.takeNewConfig() || !time.Now().Before(r.verdict.expires) {
		began := time.Now()
		refusals, err := r.refusals(ctx)
		if err != nil {
			return err
		}
		if r.verdict.refusals == nil {
			r.verdict.refusedSince = began
		}
		r.verdict.refusals, r.verdict.expires = refusals, time.Now().Add(max(minVerdict, verdictShare*time.Since(began)))
		r.setRefuses(refusals != nil)
	}
	switch {
	case r.verdict.refusals == nil:
		return nil
	case r.options.UntilCaughtUp, !r.hasSeenActive && time.Since(r.verdict.refusedSince) > lookForActive:
		return r.verdict.refusals
	}
	return &remedy.Error{
		Cause: fmt.Errorf("it would refuse to start with its config: %s", r.verdict.refusals.Error()),
		Remedy: "give this member the config that the state was made with; or start it with --reset-changed; or, before any ecad reset, make the same edit " +
			"in the active member's file or stop that member, since it would build the discarded state up again",
		OneLine: true,
	}
}

// reconsider takes the mistakes that ended a term. If they are about the state, which has moved on since the last
// verdict, the member goes on as one that refuses.
func (r *run) reconsider(ctx context.Context, mistakes config.Errors) error {
	r.verdict.expires = time.Time{}
	if !r.hasSeenActive || r.catchUp(ctx) != nil {
		return mistakes
	}
	if err := r.judgeConfig(ctx); err != nil {
		return err
	}
	return mistakes
}

// refusals returns nil if there are none. Only a config that differs from the last active member's can have any.
func (r *run) refusals(ctx context.Context) (found config.Errors, err error) {
	if err := r.limitReset(); err != nil {
		return nil, err
	}
	differs, err := r.differs()
	r.setOtherRules(differs)
	if err != nil || !differs {
		return nil, err
	}
	if r.hasSeenActive {
		r.rereadConfig()
	}
	err = r.try(ctx, func(ctx context.Context, d *daemon.Daemon) (err error) {
		found, err = d.Rollout.RefusalsOf(ctx, d.Config())
		return databaseFailure(err)
	})
	if len(found) == 0 {
		found = nil
	}
	return found, err
}

// limitReset withdraws --reset-changed once other rules have taken over than those that it was given for. Otherwise a
// standby that a deploy has left behind would undo that deploy at a failover, and discard the new rules' state.
func (r *run) limitReset() error {
	if !r.options.ResetChanged || r.follower.Fills() || r.follower.Head().Filling {
		return nil
	}
	rules, err := r.replica.State(state.Rules.Key())
	if r.rulesAtStart == nil {
		r.rulesAtStart = bytes.Clone(rules)
	} else if err == nil && !bytes.Equal(rules, r.rulesAtStart) {
		r.options.ResetChanged = false
	}
	return err
}

func (r *run) differs() (bool, error) {
	if r.follower.Fills() || r.follower.Head().Filling {
		return false, nil
	}
	settings := r.Config()
	rules, err := r.replica.State(state.Rules.Key())
	queued, queuesErr := r.replica.QueuedSinks()
	lacksSink := slices.ContainsFunc(queued, func(name string) bool { return !slices.Contains(settings.Sinks.Names(), name) })
	return lacksSink || rules != nil && !bytes.Equal(rules, settings.Remembered()), errors.Join(err, queuesErr)
}

// rereadConfig keeps the last good config if the file has none.
func (r *run) rereadConfig() {
	if err := r.loadConfig(); err != nil {
		r.log.Debug("the config file cannot be used, so the last one stays", "error", err.Error())
	}
}

func (m *Member) loadConfig() error {
	settings, mistakes := m.load("")
	if len(mistakes) > 0 {
		return mistakes.Err()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := rollout.NeedsRestart(m.settings, settings).Err(); err != nil {
		return err
	}
	provision.FollowPassword(m.source, settings)
	if !settings.SameAs(m.settings) {
		m.settings, m.hasNewConfig = settings, true
	}
	return nil
}

// Reload reads the config file again: into the running rules, or on a standby for its next term. It logs the outcome.
func (m *Member) Reload(ctx context.Context) {
	if m.IfActive(ctx, func(ctx context.Context, d *daemon.Daemon) { _, _ = d.Rollout.Reload(ctx) }) {
		return
	}
	if err := m.loadConfig(); err != nil {
		m.log.Error("the config was not reloaded", "error", err.Error())
	} else {
		m.log.Info("reloaded the config that this member would take over with")
	}
}

func (m *Member) takeNewConfig() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	isNew := m.hasNewConfig
	m.hasNewConfig = false
	return isNew
}

func (m *Member) setRefuses(refuses bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refuses = refuses
}

func (m *Member) setOtherRules(differs bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.OtherRules = differs
}
