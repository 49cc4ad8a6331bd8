package exactlyonce

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"time"

	"ecad/internal/stamp"
	"ecad/sinks"
)

// Backend commits groups at a receiver, together with the sink's Progress. One goroutine calls it. Its errors are
// classified as a sinks.Sink's are.
type Backend interface {
	Traits() Traits
	// Claim reads the Progress, has the claimant adopt it, and writes it back. After that no earlier transaction can
	// commit, and those that did are durable.
	Claim(ctx context.Context, claimant Claimant) error
	// Apply commits each group whole or not at all, and in order. It follows a Claim or an Apply that has succeeded.
	// A BadAction says that one of the groups can never be applied.
	Apply(ctx context.Context, work *Work) error
	// Progress returns what the last Claim or Apply that succeeded has written.
	Progress() Progress
	// ProgressOf reads that of the shard of another index, or returns the zero value. The Claimant calls it during a Claim.
	ProgressOf(ctx context.Context, index int) (Progress, error)
	// Expires returns when Disconnect is due, or zero for never.
	Expires() time.Time
	// Disconnect gives up what a Claim has opened.
	Disconnect()
}

// Traits say how a Backend is driven.
type Traits struct {
	Kind      stamp.Kind
	MaxGroups int // in one Apply
	// Batches means that an Apply has a high fixed cost. It then gets as much work as the sink's memory allows, and
	// the next is read meanwhile.
	Batches bool
	// BlocksReaders means that a transaction that was left open holds back the receiver's readers until the next
	// Claim. So a Claim does not wait for there to be actions.
	BlocksReaders bool
	// For messages: where the Progress is kept, and where a person can see what was applied.
	Record, Effects string
}

// Claimant is the store for which a Backend claims.
type Claimant interface {
	// Admits returns an error if another ecad has taken this one's place. It changes nothing.
	Admits(found *Progress) error
	// Adopt is Admits, and then makes the Progress this store's.
	Adopt(ctx context.Context, found *Progress) error
}

var (
	// ErrConflict means that the claim has lapsed, as when another has come between. It does not count against max_attempts.
	ErrConflict = errors.New("the sink must be claimed again")
	// ErrTryAgain is Apply's error for a refusal that may come from what the Backend had cached, and has now forgotten.
	ErrTryAgain = errors.New("the groups must be tried again")
)

// stopError ends Run. Most are failures of ecad's own store.
type stopError struct{ error }

func (e stopError) Unwrap() error { return e.error }

// Stop makes an error end Run. It returns nil for nil.
func Stop(err error) error {
	if err == nil {
		return nil
	}
	return stopError{err}
}

// IsStop reports whether an error ends Run.
func IsStop(err error) bool { return errors.As(err, new(stopError)) }

// FaultOf says whose fault a Backend's error is.
func FaultOf(err error) sinks.Fault {
	if failure, ok := errors.AsType[*sinks.Failure](err); ok {
		return failure.Fault
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return sinks.BadSink
	}
	return sinks.Transient
}

// Work is the groups of one Apply. It is for one goroutine.
type Work struct {
	Groups []*Group
	// MaxBytes is about how many bytes of actions the Backend may keep at once.
	MaxBytes int

	session  *session
	reader   reader
	setAside bool // an action has left the queue, so the Groups are out of date

	superseded superseded
}

// Each visits a group's actions, a read at a time. They may be kept.
func (w *Work) Each(g *Group, visit func([]sinks.Action) error) error {
	return g.each(w.session.queue, visit)
}

// Advance moves a Progress over groups that are being applied.
func (w *Work) Advance(p *Progress, groups ...*Group) {
	for _, g := range groups {
		p.advance(g, w.reader)
	}
	last := groups[len(groups)-1]
	p.Sequence, p.Action = last.Last, attributeOf(last.lastBody, "id")
}

// SetAside makes one action a dead letter, while the rest of its group goes on. The Backend must make that durable
// before it commits, and must not name the action in the Progress.
func (w *Work) SetAside(action sinks.Action, cause string) error {
	w.setAside = true
	w.session.health.DeadLettered(cause)
	return Stop(w.session.queue.Bury(action, cause))
}

// Warn logs a message, at most once a minute.
func (w *Work) Warn(message string, attributes ...slog.Attr) {
	w.session.health.Warn(message, attributes...)
}
