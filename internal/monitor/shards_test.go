package monitor

import (
	"fmt"
	"testing"
	"time"

	"ecad/sinks"
)

func TestASinkHasItsWorstShardsState(t *testing.T) {
	status, now := Status{Sinks: []SinkStatus{{Name: "out", State: sinks.OK}}}, time.Now()
	down := []Warning{{Cause: "a lookup is down", Remedy: "start it"}}
	status.AddShard(0, "a", 0, &Status{Source: SourceStatus{Warnings: down}, Sinks: []SinkStatus{{Name: "out", State: sinks.Held, LastError: "401", LastErrorAt: now, Queued: 2}}})
	status.AddShard(1, "b", 0, &Status{Source: SourceStatus{Warnings: down}, Sinks: []SinkStatus{
		{Name: "removed", Queued: 7}, {Name: "out", State: sinks.OK, LastError: "timeout", LastErrorAt: now.Add(time.Second), Queued: 1},
	}})
	if sink := status.Sinks[0]; sink.State != sinks.Held || sink.LastError != "401" || sink.Queued != 3 || len(status.Source.Warnings) != 1 {
		t.Errorf("got %+v", status)
	}
}

func TestTheShardsActivityHasATransactionOnce(t *testing.T) {
	page := func(epoch uint64, position string, actions int) ActivityPage {
		return ActivityPage{Epoch: epoch, Entries: []*ActivityEntry{{Position: position, Actions: make([]ActivityAction, actions)}}}
	}
	var activity ShardsActivity
	var last ActivityPage
	expect := func(pages map[int]ActivityPage, want string) {
		t.Helper()
		got := ""
		last = activity.Page(last.Next, pages)
		for _, entry := range last.Entries {
			got += fmt.Sprintf("%s:%d+%d ", entry.Position, len(entry.Actions), entry.MoreActions)
		}
		if got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
	expect(map[int]ActivityPage{0: page(1, "a", 8), 1: page(2, "a", 4)}, "a:10+2 ")
	expect(map[int]ActivityPage{2: page(3, "a", 0)}, "")
	expect(map[int]ActivityPage{3: page(4, "a", 1)}, "a:1+0 ")
	last.Next = 0
	expect(map[int]ActivityPage{1: page(5, "b", 0)}, "b:0+0 ")
	if last.Epoch == 0 {
		t.Error("a shard's new rules have not changed the epoch")
	}
}
