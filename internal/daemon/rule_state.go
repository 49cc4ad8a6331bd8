package daemon

import (
	"context"
	"slices"

	"ecad/internal/evaluator"
	"ecad/internal/plan"
	"ecad/internal/redaction"
	"ecad/internal/refusal"
	"ecad/internal/state"
	"ecad/rules"
)

// Waiting says what a rule has pending on a key, or with no key, on the first 100. It changes nothing.
func (d *Daemon) Waiting(ctx context.Context, rule, key string) (waiting []rules.Waiting, err error) {
	if err := refusal.UnlessAmong("rule", rule, d.Config().RuleNames()); err != nil {
		return nil, err
	}
	waiting = []rules.Waiting{}
	err = d.loop.Read(ctx, func(e *evaluator.Evaluator) (err error) {
		engine := e.Engine()
		if engine == nil {
			if engine, err = d.lastEngine(ctx, e); engine == nil {
				return err
			}
		}
		if slices.ContainsFunc(engine.Status(), func(known rules.Status) bool { return known.Name == rule }) {
			waiting, err = engine.Waiting(rule, key)
		}
		return err
	})
	return waiting, err
}

// WindowResults returns what a window rule has fired for lately, since the daemon began.
func (d *Daemon) WindowResults(ctx context.Context, rule string) (results []rules.Results, err error) {
	if err := refusal.UnlessAmong("rule", rule, d.Config().RuleNames()); err != nil {
		return nil, err
	}
	err = d.loop.Read(ctx, func(e *evaluator.Evaluator) error {
		results = e.View().Plan.Engine.Results(rule)
		return nil
	})
	return results, err
}

// Redactions is what a data_dir knows of where redacted values are.
type Redactions struct {
	Position string          `json:"position,omitempty"` // a token; empty before the first start
	Known    redaction.Saved `json:"known"`
}

// Redactions returns them as of the evaluator's position.
func (d *Daemon) Redactions(ctx context.Context) (r Redactions, err error) {
	err = d.loop.Do(ctx, func(e *evaluator.Evaluator) error {
		r.Known = e.Redactions().Saved()
		if position := e.Position(); position != nil {
			r.Position = position.Token()
		}
		return nil
	})
	return r, err
}

// lastEngine starts the rules that ran last on a throwaway view of their state. It needs no database, and the
// config may have been edited since. The engine is nil if no rules have run.
func (d *Daemon) lastEngine(ctx context.Context, e *evaluator.Evaluator) (*rules.Engine, error) {
	view, compile := e.View(), d.compileRemembered
	if d.shard() != nil {
		compile = (*evaluator.Evaluator).LastReplayed
	}
	if view.Position == nil {
		return nil, nil
	}
	engine, err := compile(e)
	if engine == nil {
		return nil, err
	}
	engine.Start(rules.Host{
		State: state.NewOverlay(e.Writer()), Outbox: evaluator.NoOutbox{}, Started: view.Clock, Position: view.Position.String(),
		Asker: d.lookups.Asker(ctx), ParsePosition: d.source.ParsePosition, CopyCacheBytes: 1 << 20, Shard: view.Shard.ID,
	})
	return engine, nil
}

func (d *Daemon) compileRemembered(e *evaluator.Evaluator) (engine *rules.Engine, err error) {
	remembered := e.Writer().Get(state.Rules.Key())
	if remembered == nil {
		return nil, nil
	}
	settings, mistakes := e.View().Settings.Recall(remembered)
	if len(mistakes) == 0 {
		engine, mistakes = rules.Compile(settings, plan.Schema(settings, d.source.DefaultSchema(), evaluator.RememberedShapes(e.Writer())))
	}
	if len(mistakes) > 0 {
		return nil, refusal.New(refusal.ErrConflict, "the rules that ran last do not compile any more (%v); ask again once the daemon is streaming", mistakes.Err())
	}
	return engine, nil
}
