package commands

import (
	"context"
	"time"

	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/refusal"
)

// Target is what can be paused or reset.
type Target string

// The targets.
const (
	RuleTarget Target = "rule"
	SinkTarget Target = "sink"
)

// Names lists a config's rules and channels, or its sinks.
func (t Target) Names(settings *config.Config) []string {
	if t == SinkTarget {
		return settings.Sinks.Names()
	}
	return settings.RuleNames()
}

// Pause is a request to pause or resume.
type Pause struct {
	Target Target
	Name   string
	Paused bool
	// Now stops a rule even in the middle of a transaction. What it has not evaluated yet becomes dead letters.
	Now bool
}

// PauseResult says how far a pause or resume has got.
type PauseResult struct {
	Target Target `json:"target"`
	Name   string `json:"name"`
	Paused bool   `json:"paused"`
	// Applied is false while ecad has yet to read the log up to the command.
	Applied bool `json:"applied"`
}

var pauseKinds = map[Target]map[bool]evaluator.CommandKind{
	RuleTarget: {true: evaluator.PauseRule, false: evaluator.ResumeRule},
	SinkTarget: {true: evaluator.PauseSink, false: evaluator.ResumeSink},
}

const (
	// pauseTimeout is how long after its start a pause answers, whether or not it is applied.
	pauseTimeout = stampTimeout + 100*time.Millisecond
	// haltGrace is how long a step may go on after a pause with Now.
	haltGrace = 250 * time.Millisecond
)

// SetPaused pauses or resumes at the source's present position; or, if the source does not answer, at ecad's own.
func (s *Service) SetPaused(ctx context.Context, p Pause) (PauseResult, error) {
	result := PauseResult{Target: p.Target, Name: p.Name, Paused: p.Paused}
	view := s.Loop.View()
	if err := refusal.UnlessAmong(string(p.Target), p.Name, p.Target.Names(view.Settings)); err != nil {
		return result, err
	}
	waiting, cancel := context.WithTimeout(ctx, pauseTimeout)
	defer cancel()
	c := &evaluator.Command{Kind: pauseKinds[p.Target][p.Paused], Name: p.Name, Now: p.Now}
	serial, err := s.submit(ctx, c, nil)
	if err != nil {
		return result, err
	}
	if p.Now {
		s.Loop.InterruptAfter(haltGrace)
	}
	early := c.Kind == evaluator.ResumeSink || (c.Position == "" || view.Position == nil) && !p.Now
	if early {
		err := s.Loop.Write(waiting, func(e *evaluator.Evaluator) error {
			e.ApplyEarly(serial, c)
			return nil
		})
		if err != nil && waiting.Err() == nil { // if the loop is only busy, it applies the command later
			return result, err
		}
	}
	if view.Layout != nil && (p.Now || c.Kind == evaluator.ResumeRule) {
		err := s.Loop.Write(waiting, func(e *evaluator.Evaluator) error {
			e.NoteCommands(s.Queue.Waiting())
			e.AnnounceStored(c)
			return nil
		})
		if err != nil && waiting.Err() == nil { // a busy reader announces it when it gets there
			return result, err
		}
	}
	result.Applied = s.awaitApplied(waiting, serial)
	return result, nil
}
