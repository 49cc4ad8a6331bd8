package daemon

import (
	"context"
	"maps"

	"ecad/internal/config"
	"ecad/internal/state"
)

// pauses is stored as it is.
type pauses struct {
	Rules map[string]bool `json:"rules"`
	// Sinks holds the last sequence number that each paused sink still delivers.
	Sinks map[string]uint64 `json:"sinks"`
}

// Target is what can be paused or reset.
type Target string

// The targets.
const (
	RuleTarget Target = "rule"
	SinkTarget Target = "sink"
)

// PauseResult says how far a pause or resume has got.
type PauseResult struct {
	Target Target `json:"target"`
	Name   string `json:"name"`
	Paused bool   `json:"paused"`
	// Applied is false while ecad has yet to read the log up to the command.
	Applied bool `json:"applied"`
}

var pauseKinds = map[Target]map[bool]commandKind{
	RuleTarget: {true: pauseRule, false: resumeRule},
	SinkTarget: {true: pauseSink, false: resumeSink},
}

func ruleNames(settings *config.Config) []string {
	names := make([]string, len(settings.Rules))
	for i := range settings.Rules {
		names[i] = settings.Rules[i].Name.Value
	}
	for i := range settings.Channels {
		names = append(names, settings.Channels[i].Name.Value)
	}
	return names
}

func (p *Daemon) requireTarget(target Target, name string) error {
	if target == SinkTarget {
		return requireName("sink", name, p.Config().Sinks.Names())
	}
	return requireName("rule", name, ruleNames(p.Config()))
}

// SetPaused pauses or resumes at the source's present position; or, if the source does not answer, at ecad's own.
func (p *Daemon) SetPaused(ctx context.Context, target Target, name string, paused bool) (PauseResult, error) {
	result := PauseResult{Target: target, Name: name, Paused: paused}
	if err := p.requireTarget(target, name); err != nil {
		return result, err
	}
	c := &command{Kind: pauseKinds[target][paused], Name: name}
	stamped := p.stamp(ctx, c)
	var serial uint64
	err := p.durably(ctx, func() (err error) {
		// A held queue is released at once, or a full outbox would keep the stream from ever reaching the command.
		if !stamped || p.position == nil || c.Kind == resumeSink {
			p.applyPause(c.Kind, name)
			result.Applied = p.commands.count() == 0
			if result.Applied {
				return nil
			}
		}
		serial, err = p.addCommand(c)
		p.showPauses()
		return err
	})
	result.Applied = result.Applied || err == nil && p.awaitCommand(ctx, serial)
	return result, err
}

// resumedSince reports whether a resume of the sink is waiting. It takes effect at once, so an earlier pause must not
// hold the queue any more: the outbox could fill before the stream reaches the resume.
func (p *Daemon) resumedSince(sink string) (resumed bool) {
	p.eachCommand(func(c *command) { resumed = resumed || c.Kind == resumeSink && c.Name == sink })
	return resumed
}

func (p *Daemon) loadPauses() {
	p.pauses = pauses{Rules: map[string]bool{}, Sinks: map[string]uint64{}}
	state.Load(p.writer, state.Pauses.Key(), &p.pauses)
	for sink, last := range p.pauses.Sinks {
		p.store.Queue(sink).HoldAfter(last)
	}
}

func (p *Daemon) applyPause(kind commandKind, name string) {
	p.pauses.apply(kind, name, p.writer.Sequence())
	state.Save(p.writer, state.Pauses.Key(), p.pauses)
	if kind == pauseRule || kind == resumeRule {
		if p.engine != nil {
			p.engine.SetPaused(name, kind == pauseRule)
		}
	} else if last, paused := p.pauses.Sinks[name]; paused {
		p.store.Queue(name).HoldAfter(last)
	} else {
		p.store.Queue(name).Release()
	}
	p.showPauses()
}

func (s *pauses) apply(kind commandKind, name string, sequence uint64) {
	switch _, held := s.Sinks[name]; {
	case kind == pauseRule:
		s.Rules[name] = true
	case kind == resumeRule:
		delete(s.Rules, name)
	case kind == pauseSink && !held:
		s.Sinks[name] = sequence
	case kind == resumeSink:
		delete(s.Sinks, name)
	}
}

// showPauses gives status what was last asked for, whether or not the stream has got there.
func (p *Daemon) showPauses() {
	asked := pauses{Rules: maps.Clone(p.pauses.Rules), Sinks: maps.Clone(p.pauses.Sinks)}
	p.eachCommand(func(c *command) { asked.apply(c.Kind, c.Name, 0) })
	p.view.update(func(v *viewed) { v.pauses = asked })
}

// forgetPauses keeps a later rule or sink of the same name from starting paused.
func (p *Daemon) forgetPauses(settings *config.Config) {
	for name := range p.pauses.Rules {
		if requireName("rule", name, ruleNames(settings)) != nil {
			p.applyPause(resumeRule, name)
		}
	}
	for name := range p.pauses.Sinks {
		if _, found := settings.Sinks.Get(name); !found {
			p.applyPause(resumeSink, name)
		}
	}
}
