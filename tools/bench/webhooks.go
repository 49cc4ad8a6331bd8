package main

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"ecad/internal/testing/testserver"
)

// hookInstance sends every row to the receiver, with more settings of the sink hook, each after a comma.
func (s *site) hookInstance(settings string) *instance {
	in := s.instance(strings.Replace(plainRule, "sink: out", "sink: hook", 1))
	url := fmt.Sprintf("url: %q", s.hook.URL())
	must(in.SetBody(strings.Replace(in.Config.Body, url, url+settings, 1)))
	return in
}

// webhookRate sends a backlog to a receiver that refuses a call if it has accepted five within the last second.
func webhookRate(s *site) {
	const allowed = 5
	s.createEvents("events")
	in, rows := s.hookInstance(", rate: 5/s"), min(1000, max(20, int(300*s.scale)))
	s.exec(fmt.Sprintf("%s where n < %d", s.insertThousand("events", 0, rowsPerEventSecond), rows))
	var accepted []time.Time
	refused := 0
	s.hook.Respond(func(request testserver.WebhookRequest) testserver.WebhookReply {
		if n := len(accepted); n >= allowed && request.At.Sub(accepted[n-allowed]) < time.Second {
			refused++
			return testserver.WebhookReply{Status: http.StatusTooManyRequests}
		}
		accepted = append(accepted, request.At)
		return testserver.WebhookReply{Status: http.StatusNoContent}
	})
	in.catchUp()
	if got := s.hook.Count(); got != rows {
		must(fmt.Errorf("%d requests were accepted, and %d were due", got, rows))
	}
	share := 100 * float64(refused) / float64(rows+refused)
	report("`rate: 5/s` to a receiver that allows five calls in any second", fmt.Sprintf("%.1f%% of %d calls refused", share, rows+refused),
		fmt.Sprintf("%.2f accepted a second", float64(rows-1)/accepted[rows-1].Sub(accepted[0]).Seconds()), target{"under 2%", share < 2})
}

// webhookBatches compares rates of delivery. Single calls get a twentieth of the backlog, so that both take about as long.
func webhookBatches(s *site) {
	const delay, goal = 20 * time.Millisecond, 20
	s.createEvents("events")
	var actions atomic.Int64
	s.hook.Respond(func(request testserver.WebhookRequest) testserver.WebhookReply {
		actions.Add(int64(bytes.Count(request.Body, []byte(`{"specversion":`))))
		return testserver.WebhookReply{Status: http.StatusNoContent, Delay: delay}
	})
	contestant := func(settings string, rows int) func(int) cost {
		var trial []*instance
		for range s.runs {
			trial = append(trial, s.hookInstance(settings))
		}
		return func(run int) cost {
			actions.Store(0)
			daemon := get(trial[run].Spawn("run"))
			s.onCleanup(daemon.Kill)
			took := timeArrivals(rows, daemon.PID(), func() int { return int(actions.Load()) })
			took.memory = daemon.PeakMemory()
			must(daemon.Stop())
			if got := int(actions.Load()); got != rows {
				must(fmt.Errorf("%d actions arrived, and %d were due", got, rows))
			}
			return took
		}
	}
	few := s.size(30_000)
	rows := goal * few
	batched := contestant(", batch: {size: 100}", rows)
	s.insertBulk("events", 0, rows-few, rowsPerEventSecond)
	single := contestant("", few)
	s.insertBulk("events", rows-few, few, rowsPerEventSecond)
	costs := s.interleave(batched, single)
	reportRate("Batches of 100 to a 20 ms receiver", rows, costs[0], "single calls", cost{wall: costs[1].wall * goal}, goal)
}
