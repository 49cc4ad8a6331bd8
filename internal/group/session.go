package group

import "time"

const (
	// margin is how long before the coordinator could expel a member that it gives up its leases.
	margin = time.Second
	// leaseTime is how long after a heartbeat was sent its answer keeps the leases.
	leaseTime = leastSessionTimeout - margin
	// leastSessionTimeout is the default of the brokers' group.min.session.timeout.ms.
	leastSessionTimeout = 6 * time.Second
)

// sessionTimeouts are tried in turn, since reading the brokers' limits takes a permission on the cluster.
var sessionTimeouts = []time.Duration{
	leastSessionTimeout, 10 * time.Second, 15 * time.Second, 30 * time.Second, 45 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute,
}

// session knows until when the coordinator cannot have expelled this member. Its times are those at which requests
// were sent, since an answer may be old by the time it is read.
type session struct {
	refusedTimeouts int         // of sessionTimeouts
	overdueRounds   int         // in a row
	timer           *time.Timer // for the deadline; nil unless the session is live
	knownAt         time.Time   // when the coordinator last knew the member
	settledAt       time.Time   // when it last had no round under way

	sentBeat, answeredBeat uint64 // heartbeats are numbered from 1
}

func (s *session) timeout() time.Duration { return sessionTimeouts[s.refusedTimeouts] }

// roundTimeout outlasts the wait for a dead member, and leaves time for a second try within the rebalanceTimeout.
// Later tries outlast that too, since a coordinator may count it anew from each join, as kfake does.
func (s *session) roundTimeout() time.Duration {
	return (s.timeout() * 3 / 2) << min(2*s.overdueRounds, 3)
}

// rebalanceTimeout is when the coordinator expels a member whose heartbeats arrive, but whose join does not.
func (s *session) rebalanceTimeout() time.Duration { return s.timeout() * 3 }

func (s *session) isLive() bool { return s.timer != nil }

func (s *session) deadline() time.Time {
	unheard, unjoined := s.knownAt.Add(leaseTime), s.settledAt.Add(s.rebalanceTimeout()-margin)
	if unjoined.Before(unheard) {
		return unjoined
	}
	return unheard
}

// renew takes note of a request that the coordinator has accepted, and has atDeadline called unless another follows.
func (s *session) renew(sentAt time.Time, isSettled bool, atDeadline func()) {
	if sentAt.After(s.knownAt) {
		s.knownAt = sentAt
	}
	if isSettled && sentAt.After(s.settledAt) {
		s.settledAt = sentAt
	}
	s.end()
	s.timer = time.AfterFunc(time.Until(s.deadline()), atDeadline)
}

func (s *session) end() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}
