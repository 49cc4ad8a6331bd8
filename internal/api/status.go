package api

import (
	"context"
	"errors"

	"ecad/internal/cluster"
	"ecad/internal/daemon"
	"ecad/internal/monitor"
	"ecad/internal/shardhost"
)

// shardReport is what a shard says of itself.
type shardReport struct {
	Status    monitor.Status    `json:"status"`
	Inherited monitor.Inherited `json:"inherited"`
	Chunks    uint64            `json:"chunks"`
}

var askStatus = newQuestion("status", cluster.Read, func(ctx context.Context, d *daemon.Daemon, _ struct{}) (shardReport, error) {
	status, err := d.Status(ctx)
	status.Copies, status.Cluster = nil, nil // the reader has the same, and they can be long
	return shardReport{status, d.Inherited, d.Chunks()}, err
})

// status covers all shards that answer, whose replies it returns too.
func (s *server) status(ctx context.Context) (monitor.Status, []reply[shardReport], error) {
	status, err := s.daemon.Status(ctx)
	if err != nil || !s.hasShards() {
		return status, nil, err
	}
	now := s.now()
	replies := askStatus.glance(ctx, s.member, toEach(now, struct{}{}))
	addShards(&status, now.Chunks, replies)
	return status, replies, nil
}

func addShards(status *monitor.Status, end uint64, replies []reply[shardReport]) {
	// The reader's own outbox has only the log's next chunks. Each shard has a max_outbox.
	status.OutboxBytes, status.MaxOutbox = 0, status.MaxOutbox*int64(len(replies))
	for index, got := range replies {
		switch away, isAway := errors.AsType[awayError](got.err); {
		case got.err == nil:
			status.AddShard(index, got.member, end-min(end, got.answer.Chunks), &got.answer.Status)
		case errors.Is(got.err, shardhost.ErrNotBegun):
			status.AddShard(index, "", end, &monitor.Status{Source: monitor.SourceStatus{State: monitor.Stopped, Cause: got.err.Error()}})
		case isAway:
			status.AddAwayShard(index, got.member, away.cause.Error())
		default:
			status.AddAwayShard(index, got.member, got.err.Error())
		}
	}
}

// standbyStatus lists the shards too, since they go on delivering while no member is active.
func standbyStatus(ctx context.Context, m *cluster.Member, failure error) monitor.Status {
	status := m.Status(failure)
	if m.Shards() > 1 && m.IsRunning() {
		var sums monitor.Status // a standby shows none
		addShards(&sums, 0, askStatus.glance(ctx, m, toEach(asOf{}, struct{}{})))
		status.Shards = sums.Shards
	}
	return status
}
