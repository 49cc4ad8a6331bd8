package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"ecad/internal/journal"
	"ecad/internal/kafkaclient"
	"ecad/internal/monitor"
	"ecad/internal/roster"
	"ecad/replication"
)

// maxLag is how long a standby may be behind and still count as ready.
const maxLag = 5 * time.Second

// setRole needs the mutex.
func (m *Member) setRole(role monitor.Role) {
	if m.status.Role != role {
		m.status.Role, m.status.Since = role, time.Now().UTC()
		m.roster.Announce()
	}
}

func (m *Member) setRunning(isRunning bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isRunning = isRunning
}

// setCause takes "" if nothing but another member's lock keeps this one from being active.
func (m *Member) setCause(cause string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if (m.status.Cause == "") != (cause == "") {
		m.roster.Announce()
	}
	m.status.Cause = cause
}

// noteBehind leaves a ready standby so, since under load many a fetch ends before the topic does.
func (m *Member) noteBehind() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.status.Cause != "" || m.status.Role == monitor.RoleRebuilding {
		m.status.Cause = errBehind.Error()
	}
}

func (m *Member) noteLag(lag journal.Lag) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.LagRecords, m.status.Progress, m.currentAt = lag.Records, lag.Rebuilt, lag.Since
	if lag.IsRebuilding {
		m.setRole(monitor.RoleRebuilding)
	} else {
		m.setRole(monitor.RoleStandby)
	}
}

func (m *Member) describeSelf() monitor.MemberStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	self := m.status
	self.Shards = m.shards.Statuses()
	if m.term != nil {
		self.LagRecords, self.Progress = 0, 0
		self.Ready, self.Cause = m.term.Daemon.Ready(), m.term.Daemon.WhyNotReady()
		return self
	}
	if lag := time.Since(m.currentAt); lag > time.Second {
		self.LagSeconds = lag.Round(time.Millisecond).Seconds()
		if lag > maxLag {
			self.Cause = cmp.Or(self.Cause, "it has fallen behind the state topic")
		}
	}
	self.Ready = self.Cause == ""
	return self
}

func (m *Member) whyNotActive() string {
	return cmp.Or(m.describeSelf().Cause, replication.ErrLocked.Error())
}

// Ready is true of an active member that reads the log, and of a standby that could take over now.
func (m *Member) Ready() bool { return m.describeSelf().Ready }

// Active returns the other member that is active, as far as this one has heard during Run.
func (m *Member) Active() (monitor.MemberStatus, bool) { return m.roster.Active() }

// IsRunning is false in a command.
func (m *Member) IsRunning() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.isRunning
}

// AwaitsTerm reports whether this member is running and would take the lock if that were free.
func (m *Member) AwaitsTerm() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.isRunning && !m.refuses
}

// Cluster lists the members that this one has heard from during Run.
func (m *Member) Cluster() *monitor.ClusterStatus {
	return &monitor.ClusterStatus{Member: m.id, Topic: m.topic.Name(), Members: m.roster.Members()}
}

// Status is what a standby can say by itself, when it cannot ask an active member.
func (m *Member) Status(failure error) monitor.Status {
	settings, self := m.Config(), m.describeSelf()
	return monitor.Status{
		Source: monitor.SourceStatus{
			Name: settings.Source.Name.Value, URL: settings.Source.URL.Value.String(), State: monitor.Standby, Since: self.Since,
			Cause: fmt.Sprintf("%v. This one stands by: %s", failure, m.whyNotActive()),
		},
		Rules: []monitor.RuleStatus{}, Sinks: []monitor.SinkStatus{}, Backfills: []monitor.BackfillStatus{}, Copies: []monitor.CopyStatus{},
		Withheld: []monitor.WithheldColumn{}, LookupsDown: []monitor.LookupOutage{}, Reload: monitor.ReloadStatus{State: monitor.ReloadIdle},
		MaxOutbox: int64(settings.MaxOutbox), MaxMemory: settings.MemoryLimit(), Cluster: m.Cluster(),
	}
}

// describe adds the cluster to a daemon's status.
func (m *Member) describe(ctx context.Context, status *monitor.Status) {
	if m.IsRunning() {
		status.Cluster = m.Cluster()
		return
	}
	name := m.Config().Source.Name.Value
	listening, cancel := context.WithTimeout(ctx, journal.Patience)
	defer cancel()
	members, _ := roster.Listen(listening, m.client, name) // the rest of the status is of use without them
	status.Cluster = &monitor.ClusterStatus{Topic: m.topic.Name(), Members: members}
	// If a member runs, the position may have moved on since, and what the daemon has made of that one is wrong.
	switch last, found := lastActive(ctx, m.client, name); {
	case len(members) > 0 && members[0].Role == monitor.RoleActive:
		status.Source.Cause = fmt.Sprintf("the active member, %s, runs but does not answer here, so this is what the state topic shows; see to its listen and cluster.advertise", members[0].ID)
	case found:
		status.Source.Cause = fmt.Sprintf("the last active member, %s, has fallen silent; if no standby takes over, start one with: ecad run", last.ID)
	case len(members) > 0:
		status.Source.Cause = "no member is active; each standby says why"
	}
}

// lastActive returns the member that last said it was active, unless it has left since. It may have died.
func lastActive(ctx context.Context, client *kafkaclient.Client, sourceName string) (monitor.MemberStatus, bool) {
	ctx, cancel := context.WithTimeout(ctx, journal.Patience)
	defer cancel()
	members, err := roster.Read(ctx, client, sourceName)
	if err != nil || len(members) == 0 || members[0].Role != monitor.RoleActive {
		return monitor.MemberStatus{}, false
	}
	return members[0], true
}
