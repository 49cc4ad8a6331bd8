package group

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"ecad/internal/backoff"
	"ecad/internal/kafkaclient"
	"ecad/replication"
)

// leaveTimeout bounds what a stop waits for a coordinator that does not answer. The session then expires instead.
const leaveTimeout = time.Second

var retryDelay = backoff.Policy{First: 20 * time.Millisecond, Max: 500 * time.Millisecond}

// Run is a member until ctx ends, and then leaves the group; leases that are still held are lost. It retries what may
// pass, and returns only nil or what needs a person: a *replication.Problem if the members that were there first have
// another Count, or an error of Kafka's such as a missing ACL.
func (g *Group) Run(ctx context.Context) error {
	beating, stop := context.WithCancel(ctx)
	var heart sync.WaitGroup
	heart.Go(func() { g.keepBeating(beating) })
	err := g.keepJoining(ctx)
	stop()
	heart.Wait()
	cause := "it has left the group " + g.options.Name
	if err != nil {
		cause = err.Error()
	}
	g.resign(ctx, cause)
	return err
}

func (g *Group) keepJoining(ctx context.Context) error {
	var refusedSince time.Time
	for failures := 0; g.await(ctx, func() bool { return g.needsRound }); {
		err := g.round(ctx)
		if ctx.Err() != nil {
			return nil
		}
		switch {
		case err == nil:
			failures, refusedSince = 0, time.Time{}
			continue
		case kafkaclient.HasCode(err, kafkago.InconsistentGroupProtocol):
			if refusedSince.IsZero() {
				refusedSince = time.Now()
			}
			err = g.disagree(ctx, refusedSince)
		default:
			refusedSince, err = time.Time{}, g.prepareRetry(err)
		}
		if err != nil {
			return err
		}
		if failures++; failures > 1 { // the first is routine, as when another round begins during this one
			backoff.Sleep(ctx, retryDelay.After(failures-1))
		}
	}
	return nil
}

// prepareRetry acts on the failure of a round, or returns an error that needs a person.
func (g *Group) prepareRetry(err error) error {
	g.lock()
	defer g.mu.Unlock()
	switch {
	case kafkaclient.NeedsPerson(err):
		return err
	case kafkaclient.HasCode(err, kafkago.UnknownMemberId):
		g.noteExpulsion()
	case kafkaclient.HasCode(err, kafkago.InvalidSessionTimeout):
		if g.session.refusedTimeouts == len(sessionTimeouts)-1 {
			return &replication.Problem{
				Cause:  fmt.Sprintf("the brokers refuse the group %s every session timeout from %v to %v", g.options.Name, sessionTimeouts[0], g.session.timeout()),
				Remedy: "set group.min.session.timeout.ms=6000 on the brokers, and group.max.session.timeout.ms to at least that",
			}
		}
		g.log.Warn("the brokers refuse the session timeout, so a lost member's shards will wait longer", "refused", g.session.timeout(),
			"fix", "set group.min.session.timeout.ms=6000 on the brokers")
		g.session.refusedTimeouts++
	case kafkaclient.HasCode(err, kafkago.MemberIDRequired, kafkago.RebalanceInProgress, kafkago.IllegalGeneration):
	case errors.Is(err, errOvertaken), errors.Is(err, context.Canceled):
	default:
		g.log.Warn("cannot join the group; trying again", "error", err)
		if !g.session.isLive() {
			g.cause = err.Error()
		}
	}
	return nil
}

func (g *Group) noteExpulsion() {
	g.forgetID("the coordinator of the group " + g.options.Name + " no longer knows this member")
	g.log.Warn("this member joins anew, without shards", "cause", g.cause)
}

// forgetID makes this a new member, which claims nothing.
func (g *Group) forgetID(cause string) {
	g.dropDuties(cause)
	g.membership.ID, g.membership.Generation = "", 0
	if g.abandonRound != nil {
		g.abandonRound()
	}
}

// resign tells the coordinator that this member has gone, so that the others need not wait for its session to expire.
func (g *Group) resign(ctx context.Context, cause string) {
	g.lock()
	member := g.membership
	g.forgetID(cause)
	g.mu.Unlock()
	if member.ID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	if err := g.options.Client.LeaveGroup(ctx, member); err != nil {
		g.log.Warn("cannot leave the group, so the others will wait until this member's session has expired", "error", err)
	}
}
