package daemon

import (
	"context"
	"slices"

	"ecad/internal/deadletter"
	"ecad/internal/plan"
	"ecad/internal/state"
	"ecad/rules"
	"ecad/sinks"
)

// Waiting says what a rule has pending on a key, or with no key, on the first 100. It changes nothing.
func (p *Daemon) Waiting(ctx context.Context, rule, key string) (waiting []rules.Waiting, err error) {
	if err := p.requireTarget(RuleTarget, rule); err != nil {
		return nil, err
	}
	waiting = []rules.Waiting{}
	err = p.readSynced(ctx, func() (err error) {
		engine := p.engine
		if engine == nil {
			engine, err = p.lastEngine()
			if engine == nil {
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
func (p *Daemon) WindowResults(ctx context.Context, rule string) (results []rules.Results, err error) {
	if err := p.requireTarget(RuleTarget, rule); err != nil {
		return nil, err
	}
	err = p.readSynced(ctx, func() error {
		results = p.current.Load().Engine.Results(rule)
		return nil
	})
	return results, err
}

// readSynced is inTurn for a function that reads. It returns once what that saw is durable.
func (p *Daemon) readSynced(ctx context.Context, read func() error) error {
	var synced <-chan struct{}
	err := p.inTurn(ctx, func() (err error) {
		if err = read(); err == nil && (p.batch.dirty || p.writer.Sequence() != p.batch.sequence) {
			err = p.commit()
		}
		synced = p.writer.Synced()
		return err
	})
	if err == nil {
		<-synced
	}
	return err
}

// lastEngine starts the rules that ran last on a throwaway view of their state. It needs no database, and the
// config may have been edited since. The engine is nil if no rules have run.
func (p *Daemon) lastEngine() (*rules.Engine, error) {
	remembered := p.writer.Get(state.Rules.Key())
	if remembered == nil || p.position == nil {
		return nil, nil
	}
	var engine *rules.Engine
	settings, mistakes := p.Config().Recall(remembered)
	if len(mistakes) == 0 {
		engine, mistakes = rules.Compile(settings, plan.Schema(settings, p.source.DefaultSchema(), p.recall()))
	}
	if len(mistakes) > 0 {
		return nil, refuse(ErrConflict, "the rules that ran last do not compile any more (%v); ask again once the daemon is streaming", mistakes.Err())
	}
	engine.Start(rules.Host{
		State: state.NewOverlay(p.writer), Outbox: nowhere{}, Started: rules.StoredClock(p.writer), Position: p.position.String(),
		Asker: p.asker.Asker(context.Background()), ParsePosition: p.source.ParsePosition, CopyCacheBytes: 1 << 20,
	})
	return engine, nil
}

type nowhere struct{}

func (nowhere) NextSequence() uint64          { return 0 }
func (nowhere) Enqueue(string, *sinks.Action) {}
func (nowhere) Bury(*deadletter.Letter)       {}
