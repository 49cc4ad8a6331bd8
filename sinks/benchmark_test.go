package sinks_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"ecad/sinks"
	. "ecad/sinks/internal/sinktest"
)

// BenchmarkRecovery drains a backlog that outgrew memory while a 20 ms receiver was down. At best that goes at
// 3,200 actions a second. Each iteration takes half a minute.
func BenchmarkRecovery(b *testing.B) {
	const count, outage = 60_000, 6 * time.Second
	for _, keys := range []int{200, 10_000} {
		b.Run(fmt.Sprint(keys, " keys"), func(b *testing.B) {
			actions, random := make([]sinks.Action, count), rand.New(rand.NewPCG(1, 1))
			for i := range actions {
				actions[i] = Action(i+1, fmt.Sprint(random.IntN(keys)), `"`+strings.Repeat("x", 1000)+`"`)
			}
			for b.Loop() {
				back := time.Now().Add(outage)
				run := Start(b, keyed(func(context.Context, *sinks.Action) error {
					if time.Now().Before(back) {
						return errors.New("down")
					}
					time.Sleep(20 * time.Millisecond)
					return nil
				}), 0, actions...)
				run.Drain()
				b.ReportMetric(count/time.Since(back).Seconds(), "actions/s")
				b.ReportMetric(float64(run.Reads())/count, "reads/action")
			}
		})
	}
}
