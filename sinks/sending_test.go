package sinks

import (
	"testing"
	"time"
)

func TestAHoldBacksOffFromItsOwnStart(t *testing.T) {
	r, l, now := &run{Dispatcher: &Dispatcher{tuning: defaultTuning}}, &lane{}, time.Now()
	for range 2 {
		for range 5 {
			r.backOff(l, &Failure{Fault: Transient}, now)
		}
		for _, most := range []time.Duration{time.Second, 2 * time.Second} {
			r.backOff(l, &Failure{Fault: BadSink}, now)
			if delay := l.due.Sub(now); delay > most || delay < most*3/4 {
				t.Fatalf("the hold waits %s, want about %s", delay, most)
			}
		}
	}
}
