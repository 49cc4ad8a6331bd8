package api

import (
	"context"
	"maps"
	"strconv"
	"sync"

	"ecad/internal/monitor"
)

// series names a counter of one rule or sink.
type series struct{ metric, of string }

// counts holds the values of the rules' and sinks' counters.
type counts map[series]uint64

const (
	firingsTotal        = "ecad_rule_firings_total"
	failuresTotal       = "ecad_rule_failures_total"
	settledTotal        = "ecad_sink_settled_actions_total"
	failedAttemptsTotal = "ecad_sink_failed_attempts_total"
	supersededTotal     = "ecad_sink_superseded_actions_total"
)

// countsOf leaves out what a daemon has inherited.
func countsOf(status *monitor.Status, inherited monitor.Inherited) counts {
	c := counts{}
	for _, r := range status.Rules {
		c[series{firingsTotal, r.Name}] = since(inherited.Fired[r.Name], r.Fired)
		c[series{failuresTotal, r.Name}] = since(inherited.Failed[r.Name], r.Failed)
	}
	for _, k := range status.Sinks {
		c[series{settledTotal, k.Name}] = since(inherited.Settled[k.Name], k.Settled)
		c[series{failedAttemptsTotal, k.Name}], c[series{supersededTotal, k.Name}] = k.FailedAttempts, k.Superseded
	}
	return c
}

func (s *server) measure(ctx context.Context) (monitor.Status, counts, error) {
	if !s.hasShards() {
		status, err := s.daemon.Status(ctx)
		return status, countsOf(&status, s.daemon.Inherited), err
	}
	s.tally.scraping.Lock()
	defer s.tally.scraping.Unlock()
	status, replies, err := s.status(ctx)
	return status, s.tally.add(replies), err
}

// tally adds up how far the shards' counts have risen. Their plain sum would fall when one is away, and when it moves:
// a stored count is then set back a little, and the others begin anew.
type tally struct {
	// scraping is held from the question to add, so that no answer follows a later one.
	scraping sync.Mutex
	last     map[int]counts // by shard
	sums     counts
}

func (t *tally) add(replies []reply[shardReport]) counts {
	if t.last == nil {
		t.last, t.sums = map[int]counts{}, counts{}
	}
	for index, got := range replies {
		if got.err != nil {
			continue
		}
		now, own := countsOf(&got.answer.Status, monitor.Inherited{}), countsOf(&got.answer.Status, got.answer.Inherited)
		for name, count := range now {
			if before, isKnown := t.last[index][name]; isKnown {
				t.sums[name] += count - min(count, before)
			} else {
				t.sums[name] += own[name]
			}
		}
		t.last[index] = now
	}
	return maps.Clone(t.sums)
}

func (s *scrape) shard(one *monitor.ShardStatus) {
	shard := label{"shard", strconv.Itoa(one.Index)}
	for _, state := range []monitor.State{monitor.Streaming, monitor.Connecting, monitor.Blocked, monitor.Stopped, monitor.Away} {
		s.flag("ecad_shard_state", "1 for the state that the shard is in.", one.State == state, shard, label{"state", string(state)})
	}
	if one.State == monitor.Away {
		return
	}
	s.gauge("ecad_shard_info", "1 for each shard that answers, with its member.", 1, shard, label{"member", one.Member})
	s.gauge("ecad_shard_lag_chunks", "Chunks of the reader's log that the shard has not replayed.", float64(one.LagChunks), shard)
	s.gauge("ecad_shard_lag_seconds", "How far the shard's clock is behind; 0 while it keeps up.", one.LagSeconds, shard)
	s.gauge("ecad_shard_queued_actions", "The shard's actions that wait for delivery.", float64(one.Queued), shard)
	s.gauge("ecad_shard_dead_letters", "Dead letters that the shard stores.", float64(one.DeadLetters), shard)
	s.gauge("ecad_shard_outbox_bytes", "Size of the shard's queued actions and dead letters.", float64(one.OutboxBytes), shard)
}
