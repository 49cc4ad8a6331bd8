package group

import "slices"

// Duty is what a member is to do for a shard.
type Duty uint8

// The duties.
const (
	None   Duty = iota
	Follow      // warm up a copy of its state
	Lead        // run it
)

func (d Duty) String() string { return [...]string{"none", "follow", "lead"}[d] }

// shard is what one member knows of a shard.
type shard struct {
	duty     Duty
	changed  signal
	lease    *lease // neither released nor lost
	isWarm   bool
	isCached bool
	// awaitedBeat is the number of the heartbeat whose answer the next lease waits for.
	awaitedBeat uint64
}

func (s *shard) isClaimed() bool { return s.duty == Lead || s.lease != nil }

func (s *shard) endLease() {
	if s.lease != nil {
		close(s.lease.lost)
		s.lease = nil
	}
}

func (s *shard) setDuty(duty Duty) {
	if s.duty != duty {
		s.duty = duty
		s.changed.raise()
	}
}

// Duty says what this member is to do for a shard now. The channel is closed when the answer may be different, and when
// Lock may succeed after it has failed.
func (g *Group) Duty(shard int) (duty Duty, changed <-chan struct{}) {
	g.lock()
	defer g.mu.Unlock()
	return g.shards[shard].duty, g.shards[shard].changed.next()
}

// SetWarm reports that a followed shard has caught up, so that it can be moved here, or that it no longer has.
// That holds until the next call or until Lock, even through a change of duty, which the caller may never see.
func (g *Group) SetWarm(shard int, isWarm bool) {
	g.lock()
	defer g.mu.Unlock()
	s := &g.shards[shard]
	if s.isWarm != isWarm && s.duty == Follow {
		g.askForRound()
	}
	s.isWarm = isWarm
}

func (g *Group) claimsAny() bool {
	return slices.ContainsFunc(g.shards, func(s shard) bool { return s.isClaimed() })
}

func (g *Group) report() report {
	r := report{Version: formatVersion, Member: g.options.Member, Generation: g.membership.Generation, IsLeaving: g.isLeaving}
	for index, s := range g.shards {
		note := func(list *[]int, applies bool) {
			if applies {
				*list = append(*list, index)
			}
		}
		note(&r.Leads, s.duty == Lead)
		note(&r.Releasing, s.duty != Lead && s.lease != nil)
		note(&r.Follows, s.duty == Follow)
		note(&r.Warm, s.duty == Follow && s.isWarm)
		note(&r.Cached, s.isCached)
	}
	return r
}

// adopt takes on the duties of an assignment, and asks for another round if the others must hear of the outcome.
func (g *Group) adopt(a assignment) {
	hasChanged := false
	for index := range g.shards {
		s, duty := &g.shards[index], None
		switch {
		case g.isLeaving && s.duty != Lead: // the round may have begun before Leave, which may have returned since
		case slices.Contains(a.Lead, index):
			duty = Lead
		case slices.Contains(a.Follow, index):
			duty = Follow
		}
		if duty == s.duty {
			continue
		}
		wasClaimed := s.isClaimed()
		s.setDuty(duty)
		hasChanged = true
		s.isCached = s.isCached || duty == Lead
		if wasClaimed && !s.isClaimed() || duty == Follow && s.isWarm {
			g.needsRound = true
		}
	}
	g.needsRound = g.needsRound || a.Again
	g.isStranded = a.IsStranded
	g.changed.raise()
	if hasChanged {
		now := g.report()
		g.log.Info("the shards were dealt", "generation", now.Generation, "leads", now.Leads, "follows", now.Follows)
	}
}

// dropDuties ends the session, and with it all duties and leases. The next report claims nothing.
func (g *Group) dropDuties(cause string) {
	for index := range g.shards {
		s := &g.shards[index]
		s.endLease()
		s.setDuty(None)
	}
	g.session.end()
	g.cause = cause
	g.askForRound()
}
