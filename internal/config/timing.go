package config

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"ecad/internal/calendar"
)

// Timing delays or suppresses a rule's firings, for each value of by.
type Timing struct {
	For      *Located[Duration] `key:"for" min:"0" help:"Fire once, when the condition has held this long. 0s fires on the edge."`
	Deadline *Expr              `key:"at" help:"Fire once, at this time, if the condition holds until then. Null calls it off."`
	Resolve  []Action           `key:"resolve" help:"With for or at, the actions for when the condition has fired and holds no more."`
	Debounce *Located[Duration] `key:"debounce" help:"Fire once, after this long without a firing change."`
	MaxWait  *Located[Duration] `key:"max_wait" help:"With debounce, fire at the latest this long after the burst began."`
	Throttle *Located[Duration] `key:"throttle" help:"After a firing, stay quiet for this long."`
}

// Waits reports whether the rule has for or at.
func (t *Timing) Waits() bool { return t.For != nil || t.Deadline != nil }

// IsGated reports whether the rule may delay or drop a firing.
func (t *Timing) IsGated() bool { return t.Waits() || t.Debounce != nil || t.Throttle != nil }

// Length returns an optional duration, or 0.
func Length(d *Located[Duration]) time.Duration {
	if d == nil {
		return 0
	}
	return time.Duration(d.Value)
}

// refuse notes a mistake at a duration, if it was given and has no other mistake.
func refuse(d *Located[Duration], mistakes *Errors, message string) {
	if d != nil && d.At.Line > 0 {
		mistakes.Add(d.At, "%s", message)
	}
}

func (t *Timing) validateTiming(mistakes *Errors) {
	if t.Deadline != nil {
		refuse(t.For, mistakes, "for and at both decide when to fire; keep at, and add the duration to it")
		refuse(t.Debounce, mistakes, "at and debounce both decide when to fire; keep one, or emit an event and debounce that in a second rule")
	} else if t.For != nil {
		refuse(t.Debounce, mistakes, "for and debounce both decide when to fire; keep one, or emit an event and debounce that in a second rule")
	} else if len(t.Resolve) > 0 && t.Resolve[0].At.Line > 0 {
		mistakes.Add(t.Resolve[0].At, "resolve goes with for or at; add for: 0s to fire as soon as the condition holds")
	}
	if t.Debounce == nil {
		refuse(t.MaxWait, mistakes, "max_wait goes with debounce; add debounce, or remove max_wait")
	} else if Length(t.MaxWait) < Length(t.Debounce) {
		refuse(t.MaxWait, mistakes, "max_wait is shorter than debounce, which would never apply; make it at least as long")
	}
}

// Pattern is the part of a trigger that joins several events.
type Pattern struct {
	Sequence []Step             `key:"sequence" help:"Fire when these steps happen in order."`
	All      []Step             `key:"all" help:"Fire when these steps have all happened, in any order."`
	Any      []Step             `key:"any" help:"Fire for an event of any of these steps."`
	Within   *Located[Duration] `key:"within" help:"How long a match of sequence or all lasts, from its first event."`
}

// Steps returns those of whichever form is given.
func (p *Pattern) Steps() []Step { return slices.Concat(p.Sequence, p.All, p.Any) }

// Step is one part of a pattern.
type Step struct {
	At Place
	As Located[string] `key:"as" help:"The name under which later steps, when and do see this step."`
	Selector
	When   *Expr        `key:"when" help:"The step's condition. It sees the earlier steps."`
	By     *Expr        `key:"by" help:"What correlates the steps. Default: all events share one key."`
	Times  Located[int] `key:"times" min:"1" help:"The step needs this many events, and its name is a list."`
	Absent bool         `key:"absent" help:"This event must not happen between the step's neighbours."`
}

// A match is stored as one record, with a 64-bit set of its steps.
const (
	maxSteps = 64
	maxTimes = 1000
)

var (
	stepName      = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	reservedNames = strings.Fields("op table key old new row changed event txn by window " +
		"true false null nil and or not in let if else contains matches startsWith endsWith")
)

func (t *Trigger) validatePattern(mistakes *Errors) {
	steps := t.Steps()
	switch {
	case len(steps) == 0:
		refuse(t.Within, mistakes, "within goes with sequence and all; remove it")
	case t.Within == nil && len(t.Sequence)+len(t.All) > 0:
		mistakes.Add(t.At, "this pattern has no bound, so its matches would pile up for ever; add one, such as within: 30m")
	}
	if len(steps) > maxSteps {
		mistakes.Add(t.At, "a pattern can have %d steps; split it, and join the parts with emit", maxSteps)
	}
	var names Map[struct{}]
	correlated := slices.ContainsFunc(steps, func(s Step) bool { return s.By != nil })
	for i, step := range steps {
		if step.At.Line == 0 {
			continue
		}
		step.validate(mistakes)
		if step.As.At.Line > 0 {
			names = append(names, Entry[struct{}]{Name: step.As.Value, At: step.As.At})
		}
		switch {
		case len(t.Any) > 0:
			if step.Absent || step.Times.Value > 0 {
				mistakes.Add(step.At, "any fires for each event alone, so absent and times have no meaning in it; use sequence or all")
			}
		case step.Absent && i == 0:
			mistakes.Add(step.At, "the first step cannot be absent, since an event must open the match; put a step before it")
		case correlated && step.By == nil:
			mistakes.Add(step.At, "other steps have by, so this one could never meet them; give it a by too")
		}
	}
	validateUnique(names, "step", mistakes)
}

func (s *Step) validate(mistakes *Errors) {
	requireOne("a step", s.At, mistakes, form{"table", len(s.Table) > 0}, form{"event", s.Event.At.Line > 0})
	s.Selector.validate(s.At, mistakes)
	switch name := s.As.Value; {
	case s.As.At.Line == 0:
	case !stepName.MatchString(name):
		mistakes.Add(s.As.At, "expressions use the name %q, so it must be letters, digits and _, and not begin with a digit", name)
	case slices.Contains(reservedNames, name):
		mistakes.Add(s.As.At, "%q already means something in expressions; give the step another name", name)
	}
	if s.Times.Value > 0 && s.Absent {
		mistakes.Add(s.Times.At, "one absent event drops the match, so it cannot have times; remove one of the two")
	} else if s.Times.Value > maxTimes {
		mistakes.Add(s.Times.At, "times can be up to %d, since a match keeps its events; to count more, use a window with count()", maxTimes)
	}
}

// Schedule is the part of a trigger that fires on the clock.
type Schedule struct {
	Every *Located[Duration] `key:"every" help:"Fire at each multiple of this duration from the Unix epoch."`
	Cron  Located[string]    `key:"cron" help:"Fire on this cron line: minute, hour, day, month and weekday."`
	Zone  Located[string]    `key:"zone" help:"The time zone of cron, such as Europe/Berlin. Default: UTC."`
}

// Location returns the zone, or nil if there is none of that name.
func (s *Schedule) Location() *time.Location {
	location, _ := calendar.Zone(s.Zone.Value)
	return location
}

func validateEvery(every *Located[Duration], mistakes *Errors) {
	if Length(every)%time.Millisecond != 0 {
		refuse(every, mistakes, "every must be a whole number of milliseconds, such as 500ms or 1m")
	}
}

func (t *Trigger) validateSchedule(mistakes *Errors) {
	validateEvery(t.Every, mistakes)
	switch {
	case t.Zone.At.Line == 0:
	case t.Cron.At.Line == 0:
		mistakes.Add(t.Zone.At, "zone goes with cron; remove it, or write the schedule as a cron line")
	default:
		validateZone(t.Zone, mistakes)
	}
}

func validateZone(zone Located[string], mistakes *Errors) {
	if _, err := calendar.Zone(zone.Value); err != nil {
		mistakes.Add(zone.At, "%v", err)
	}
}
