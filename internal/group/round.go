package group

import (
	"context"
	"errors"
	"fmt"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"ecad/internal/kafkaclient"
)

// errOvertaken ends a round whose outcome may no longer hold.
var errOvertaken = errors.New("the round was overtaken")

// round reports to the group, deals if this member is the leader, and adopts its assignment. If it fails,
// another is needed.
func (g *Group) round(ctx context.Context) (err error) {
	g.lock()
	ctx, cancel := context.WithTimeout(ctx, g.session.roundTimeout())
	g.abandonRound, g.needsRound = cancel, false
	member := g.membership
	join := kafkaclient.Join{SessionTimeout: g.session.timeout(), RebalanceTimeout: g.session.rebalanceTimeout(), Metadata: encode(g.report())}
	g.mu.Unlock()
	defer func() {
		cancel()
		g.lock()
		defer g.mu.Unlock()
		g.abandonRound, g.needsRound = nil, g.needsRound || err != nil
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			g.session.overdueRounds++
		} else {
			g.session.overdueRounds = 0
		}
	}()

	joined, err := g.options.Client.JoinGroup(ctx, member, join)
	if err == nil || kafkaclient.HasCode(err, kafkago.MemberIDRequired) {
		g.lock()
		g.membership = joined.Membership
		g.mu.Unlock()
	}
	if err != nil {
		return err
	}
	assignments, sentAt := g.assign(joined), time.Now()
	data, err := g.options.Client.SyncGroup(ctx, joined.Membership, assignments)
	if err != nil {
		return err
	}
	own, err := decode[assignment](data)
	if err != nil {
		return fmt.Errorf("the leader of the group %s sent an assignment that cannot be read: %w", g.options.Name, err)
	}

	g.lock()
	defer g.mu.Unlock()
	if g.membership != joined.Membership || time.Since(sentAt) >= leaseTime { // as after a freeze
		return errOvertaken
	}
	g.session.renew(sentAt, true, g.checkDeadline)
	g.cause = ""
	g.adopt(own)
	return nil
}

// assign returns every member's assignment if this one is the leader, and otherwise none.
func (g *Group) assign(joined kafkaclient.Joined) map[string][]byte {
	reports := map[string]report{}
	for id, data := range joined.Metadata {
		if r, err := decode[report](data); err == nil {
			reports[id] = r
		} else {
			g.log.Warn("a member gets no shards, since its report cannot be read", "id", id, "error", err)
		}
	}
	assignments := map[string][]byte{}
	for id, dealt := range deal(g.options.Count, joined.Generation, reports) {
		assignments[id] = encode(dealt)
	}
	return assignments
}
