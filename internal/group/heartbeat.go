package group

import (
	"context"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"ecad/internal/kafkaclient"
)

const (
	// beatInterval is short because only a heartbeat tells a member that the others wait for it in a round.
	beatInterval = 100 * time.Millisecond
	// beatTimeout leaves time to try another connection before the leases are lost.
	beatTimeout = 2 * time.Second
)

// keepBeating goes on during rounds, since a join may wait for a dead member for longer than a lease lasts.
func (g *Group) keepBeating(ctx context.Context) {
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-g.beatNow:
		case <-ctx.Done():
			return
		}
		g.beat(ctx)
	}
}

// askForBeat returns the number of a heartbeat that is yet to be sent.
func (g *Group) askForBeat() uint64 {
	select {
	case g.beatNow <- struct{}{}:
	default:
	}
	return g.session.sentBeat + 1
}

func (g *Group) beat(ctx context.Context) {
	g.lock()
	g.session.sentBeat++
	number, sentAs, wasSettled := g.session.sentBeat, g.membership, g.isSettled()
	g.mu.Unlock()
	if sentAs.Generation == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, beatTimeout)
	defer cancel()
	sentAt := time.Now()
	err := g.options.Client.Heartbeat(ctx, sentAs)

	g.lock()
	defer g.mu.Unlock()
	if g.membership.ID != sentAs.ID {
		return
	}
	isRebalancing := kafkaclient.HasCode(err, kafkago.RebalanceInProgress)
	switch {
	case kafkaclient.HasCode(err, kafkago.UnknownMemberId):
		g.noteExpulsion()
	case (err == nil || isRebalancing) && g.session.isLive():
		// A round takes no shard from a member that claims it. But no answer revives a session, since a coordinator
		// that is loading its groups accepts anyone's heartbeat.
		g.session.renew(sentAt, err == nil && wasSettled, g.checkDeadline)
		g.noteAnswer(number)
	}
	// The join also finds out whether an error needs a person.
	mustJoin := isRebalancing || kafkaclient.HasCode(err, kafkago.IllegalGeneration) || kafkaclient.NeedsPerson(err)
	if mustJoin && wasSettled && g.isSettled() && g.membership == sentAs {
		g.askForRound()
	}
}

func (g *Group) isSettled() bool { return g.abandonRound == nil && !g.needsRound }

// checkDeadline leaves the work to lock.
func (g *Group) checkDeadline() {
	g.lock()
	defer g.mu.Unlock()
}

// noteAnswer wakes those who wait for a heartbeat to confirm a shard.
func (g *Group) noteAnswer(beat uint64) {
	for index := range g.shards {
		if s := &g.shards[index]; s.awaitedBeat > g.session.answeredBeat && s.awaitedBeat <= beat {
			s.changed.raise()
		}
	}
	g.session.answeredBeat = beat
	g.changed.raise()
}
