// Package schedule builds every and cron. A schedule is one timer, which sets the next.
package schedule

import (
	"fmt"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

type schedule struct {
	rule  *runtime.Rule
	space *keyspace.Space
	// next returns the first tick after a time.
	next func(after time.Time) time.Time
}

// Compile makes the rule's trigger.
func Compile(c *compile.Compiler, rule *runtime.Rule, source *config.Schedule) {
	s := &schedule{rule: rule}
	fingerprint := fmt.Sprintf("%d %q %q", config.Length(source.Every), source.Cron.Value, source.Zone.Value)
	if source.Every != nil {
		rule.Kind, s.next = "every", func(after time.Time) time.Time { return NextMultiple(after, config.Length(source.Every)) }
	} else {
		line, err := parseCron(source.Cron.Value, source.Location())
		if err != nil {
			c.Mistakes.Add(source.Cron.At, "%v", err)
		}
		rule.Kind, s.next = "cron", line.next
	}
	if !rule.Enabled {
		return // it claims no state, so it starts from scratch when it is enabled
	}
	rt := rule.Runtime
	s.space = rule.Space(keyspace.Claim{Name: "schedule/" + rule.Name, Fingerprint: fingerprint})
	s.space.OnTimer, s.space.PruneTimer = s.tick, s.prune
	rt.OnStart(func() {
		if s.space.Fresh && !rule.IsElsewhere() {
			s.setNextTick(rt.ScheduleStart())
		}
	})
	rule.Inspectors = append(rule.Inspectors, s.inspect)
}

// NextMultiple returns the first multiple of a period from the Unix epoch that is after a time.
func NextMultiple(after time.Time, period time.Duration) time.Time {
	at, step := after.UnixMicro(), period.Microseconds()
	return time.UnixMicro(at - (at%step+step)%step + step).UTC()
}

var (
	timerKey  = []byte{'t'}
	tickNames = []string{"time"}
)

func (s *schedule) setNextTick(after time.Time) {
	timer := s.space.SetTimer(s.next(after), nil)
	s.space.Records().Set(timerKey, timer[:])
}

func (s *schedule) tick(due time.Time, _ []byte) {
	s.setNextTick(due)
	s.rule.Offer(&eval.Occurrence{Data: change.MapValue(tickNames, []change.Value{change.TimeValue(due)})})
}

func (s *schedule) prune([]byte) (dropped bool) {
	if s.rule.IsElsewhere() {
		s.space.Records().Delete(timerKey)
	}
	return s.rule.IsElsewhere()
}

func (s *schedule) inspect(keys []change.Value) []runtime.Waiting {
	if s.rule.IsElsewhere() {
		return nil
	}
	var timer keyspace.Timer
	if copy(timer[:], s.space.Records().Get(timerKey)) != len(timer) {
		s.rule.Runtime.Damaged("the schedule of the rule "+s.rule.Name, codec.ErrCorrupt)
	}
	if keys != nil {
		return nil
	}
	return []runtime.Waiting{{State: "scheduled", For: "the next tick", Until: timer.Due()}}
}
