package roster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/kafkaclient"
	"ecad/internal/monitor"
)

const (
	interval = time.Second
	// lifetime is how long a member is listed after its heartbeat arrives.
	lifetime = 5 * interval
	// oldLifetime is that for a heartbeat of unknown age, which was in the topic when reading began. A live member's
	// next one comes sooner.
	oldLifetime = 2 * interval

	requestTimeout = 10 * time.Second
	leaveTimeout   = 500 * time.Millisecond
	warningPause   = time.Minute
	maxCauseBytes  = 2000
)

// Roster is one member's view of the others. It is safe for concurrent use.
type Roster struct {
	client     *kafkaclient.Client
	sourceName string
	partition  kafkaclient.Partition
	self       func() monitor.MemberStatus
	log        *slog.Logger
	announce   chan struct{}

	mu       sync.Mutex
	heard    map[string]entry // by id, this member's own heartbeat included
	warnedAt time.Time
}

type entry struct {
	report
	expires time.Time
	isOld   bool // it was in the topic when reading began
}

// New connects to nothing. Run, Members and Active call self.
func New(client *kafkaclient.Client, sourceName string, self func() monitor.MemberStatus, log *slog.Logger) *Roster {
	return &Roster{
		client: client, sourceName: sourceName, partition: kafkaclient.Partition{Topic: Topic(sourceName)}, self: self, log: log,
		announce: make(chan struct{}, 1), heard: map[string]entry{},
	}
}

// Run publishes this member's status each second and follows the others, until ctx ends. Then it tries briefly to say
// that this member has left. It makes the topic if that is missing.
func (r *Roster) Run(ctx context.Context) {
	var follower sync.WaitGroup
	defer follower.Wait()
	follower.Go(func() {
		for ctx.Err() == nil {
			if err := r.follow(ctx); ctx.Err() == nil && !errors.Is(err, kafkaclient.ErrNoTopic) {
				r.warn(err)
			}
			backoff.Sleep(ctx, interval/4)
		}
	})
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if err := r.publish(ctx); err != nil && ctx.Err() == nil {
			r.warn(err)
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-r.announce:
		}
	}
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	_ = r.append(leaving, r.self().ID, nil) // otherwise the last heartbeat expires
}

// Announce has Run publish now, as after a change of role. It does not wait.
func (r *Roster) Announce() {
	select {
	case r.announce <- struct{}{}:
	default:
	}
}

// Members returns this member and those heard in the last five seconds, sorted by id. At most one is active.
func (r *Roster) Members() []monitor.MemberStatus {
	members := r.list(r.self())
	slices.SortFunc(members, func(a, b monitor.MemberStatus) int { return cmp.Compare(a.ID, b.ID) })
	return members
}

// Active returns the active member, if that is another one.
func (r *Roster) Active() (monitor.MemberStatus, bool) {
	self := r.self()
	if first := r.list(self)[0]; first.Role == monitor.RoleActive && first.ID != self.ID {
		return first, true
	}
	return monitor.MemberStatus{}, false
}

// HasHeard reports whether a member's last heartbeat came while this one listened. An older one may be a dead member's.
func (r *Roster) HasHeard(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	last, found := r.heard[id]
	return found && !last.isOld
}

// list puts the active member first.
func (r *Roster) list(self monitor.MemberStatus) []monitor.MemberStatus {
	own := report{MemberStatus: self, activeFrom: -1}
	if from := r.activeFrom(self); from != nil {
		own.activeFrom = *from
	} else if self.Role == monitor.RoleActive {
		own.activeFrom = math.MaxInt64 // its first heartbeat will follow all that have been read
	}
	reports := []report{own}
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, e := range r.heard {
		if id != self.ID && time.Now().Before(e.expires) {
			reports = append(reports, e.report)
		}
	}
	return activeFirst(reports)
}

// activeFrom returns the offset of this member's first heartbeat in its present term, if that has been read back.
func (r *Roster) activeFrom(self monitor.MemberStatus) *int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.heard[self.ID]
	if self.Role != monitor.RoleActive || last.Role != monitor.RoleActive || last.Terms != self.Terms || !last.Since.Equal(self.Since) {
		return nil
	}
	return &last.activeFrom
}

func (r *Roster) publish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := r.beat(ctx)
	if !errors.Is(err, kafkaclient.ErrNoTopic) {
		return err
	}
	if _, err := Create(ctx, r.client, r.sourceName); err != nil {
		return err
	}
	return r.beat(ctx)
}

func (r *Roster) beat(ctx context.Context) error {
	self := r.self()
	if len(self.Cause) > maxCauseBytes {
		self.Cause = strings.ToValidUTF8(self.Cause[:maxCauseBytes], "") + "…"
	}
	value, err := json.Marshal(heartbeat{Version: formatVersion, Member: self, ActiveFrom: r.activeFrom(self)})
	if err != nil {
		return err
	}
	return r.append(ctx, self.ID, value)
}

func (r *Roster) append(ctx context.Context, id string, value []byte) error {
	var batch kafkaclient.Batch
	batch.Add([]byte(id), value)
	return r.client.Append(ctx, r.partition, &batch)
}

// follow reads until a request fails. Each call starts from the tail, since the topic may have been made anew.
func (r *Roster) follow(ctx context.Context) error {
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	old, next, err := readTail(request, r.client, r.partition, r.warn)
	cancel()
	if err != nil {
		return err
	}
	for _, report := range old {
		r.note(report, true)
	}
	for {
		request, cancel := context.WithTimeout(ctx, requestTimeout)
		fetched, err := r.client.Fetch(request, r.partition, next, interval, visitor(func(report report) { r.note(report, false) }, r.warn))
		cancel()
		if err != nil {
			return err
		}
		next = fetched.Next
	}
}

func (r *Roster) note(report report, isOld bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	switch {
	case report.left:
		delete(r.heard, report.ID)
	case isOld:
		r.heard[report.ID] = entry{report, now.Add(oldLifetime), true}
	default:
		r.heard[report.ID] = entry{report, now.Add(lifetime), false}
	}
	// An entry outlasts its lifetime so that a member that wakes from a pause still knows where its term began.
	maps.DeleteFunc(r.heard, func(_ string, e entry) bool { return now.Sub(e.expires) > time.Hour })
}

func (r *Roster) warn(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.warnedAt) >= warningPause {
		r.warnedAt = time.Now()
		r.log.Warn("the list of members may be incomplete", "topic", r.partition.Topic, "error", err)
	}
}
