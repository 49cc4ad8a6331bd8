package journal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/remedy"
	"ecad/internal/shard"
	"ecad/internal/state"
	"ecad/internal/store"
)

// AttachOptions adjust Attach.
type AttachOptions struct {
	Log     *slog.Logger
	DataDir string // for messages
	// AcceptLoss lets data_dir take the place of a topic that has lost its state, or that has another.
	AcceptLoss bool
	// Heard, if set, is told of each head that is read or committed, in order.
	Heard func(Head)
}

// ErrFilling passes when the member that fills the topic has finished.
var ErrFilling = &remedy.Error{
	Cause:   errors.New("a member has begun to fill the state topic from its data_dir, and has not finished"),
	Remedy:  "wait for that member, or start it again; if its data_dir is lost, delete the topic and start as after any loss of it",
	OneLine: true,
}

// choose is the remedy when the topic and data_dir may each hold what the other lacks.
const choose = "keep the one that has read the database's log furthest, since the other may find a gap;" +
	"\n  to keep data_dir, stop all members and run here: ecad run --accept-gap store;" +
	"\n  to keep the topic, as after another member has filled it, move data_dir aside"

// course is what a data_dir and a topic must do to agree.
type course uint8

const (
	follow  course = iota // data_dir reads on from its offset
	rebuild               // data_dir is cleared, and reads from the start
	fill                  // the topic is overwritten with data_dir, by the first term
)

// local is what a data_dir says of itself.
type local struct {
	store.Progress
	identity    string
	hasPosition bool
	shard       shard.ID
}

func describe(replica *store.Replica) (local, error) {
	progress, err := replica.Progress()
	identity, identityErr := replica.State(state.Identity.Key())
	position, positionErr := replica.State(state.Position.Key())
	here := local{Progress: progress, identity: string(identity), hasPosition: position != nil}
	owner, ownerErr := readJSON[shard.Progress](replica.State, state.Shard)
	if owner != nil {
		here.shard = owner.ID
	}
	return here, errors.Join(err, identityErr, positionErr, ownerErr)
}

// describeProgress lets a person compare the members' data_dirs once their topic is gone.
func (l local) describeProgress() string {
	if !l.Whole {
		return "this data_dir holds only a part of the state"
	}
	return fmt.Sprintf("this data_dir reached offset %d at %s", l.Offset, l.CurrentAt.UTC().Format(time.RFC3339))
}

// Attach compares a data_dir with the topic, and readies it to follow: it may take back writes that Kafka never got,
// or clear it for a rebuild. It changes nothing in Kafka. If either would lose state that the other lacks, the error
// is a *replication.Problem, and nothing has changed.
func (t *Topic) Attach(ctx context.Context, replica *store.Replica, options AttachOptions) (*Follower, error) {
	here, err := describe(replica)
	if err != nil {
		return nil, err
	}
	topic, err := t.summarize(ctx)
	// A broker that has just woken from a pause may not know yet that it has stopped leading the partition.
	if err == nil && topic.exists && here.History == topic.head.history() && here.Offset > topic.End {
		backoff.Sleep(ctx, 2*time.Second)
		topic, err = t.summarize(ctx)
	}
	if err != nil {
		return nil, err
	}
	next, err := t.decide(here, topic, options)
	if err != nil {
		return nil, err
	}
	f := &Follower{topic: t, replica: replica, heard: options.Heard, summary: topic, fills: next == fill}
	if f.heard == nil {
		f.heard = func(Head) {}
	}
	f.heard(topic.head)
	switch {
	case next == fill && here.IsCache():
		return f, nil // it stays a cache until Lead, in case another member fills the topic first
	case next != rebuild:
		if err = replica.TakeBack(); errors.Is(err, store.ErrIrreversible) {
			next, err = rebuild, nil
		}
	}
	if next == rebuild {
		if topic.hasState() {
			options.Log.Info("rebuilding data_dir from the state topic", "topic", t.Name(), "offsets", topic.Stable-topic.Start)
		}
		err = replica.Clear(store.Progress{History: topic.head.history(), Offset: topic.Start, CurrentAt: time.Now()})
	}
	if err != nil {
		return nil, err
	}
	f.progress, err = replica.Progress()
	f.next, f.isRebuilding = f.progress.Offset, next == rebuild && topic.hasState()
	return f, err
}

func (t *Topic) decide(here local, topic summary, options AttachOptions) (course, error) {
	isSameTopic := here.History != "" && here.History == topic.head.history()
	// It has read the last head, and no more than the topic holds.
	hasAll := isSameTopic && here.Offset > topic.headOffset && here.Offset <= topic.End
	// A member that is cut off as it first fills a shard's partition keeps a whole state, which another's fill replaces.
	wasFilledAnew := strings.HasPrefix(here.History, topic.head.Origin)
	// A shard's folder also holds its parent's state for a while, and is never used without a cluster.
	if t.isShards() && topic.hasState() && (here.Detached || !isSameTopic && (!here.Whole || here.shard != t.shard || wasFilledAnew)) {
		return rebuild, nil
	}
	if !here.IsCache() {
		switch {
		case !here.hasPosition:
			return rebuild, nil
		case !topic.hasState(), hasAll, options.AcceptLoss:
			return fill, nil
		}
		return 0, t.problem(fmt.Sprintf("holds a state, and data_dir %s has run without the cluster and holds another", options.DataDir), choose)
	}
	isSameStore := topic.head.Store == here.identity || !here.Whole && here.identity == ""
	// A standby's offset is past the marker that ends a transaction, and the active member's is not.
	isInFill := here.History == topic.head.Fill.History && here.Offset <= topic.head.Fill.Offset+1
	var loss string
	switch {
	case !isSameTopic && topic.hasState() && isSameStore && (isInFill || !here.Whole):
		return rebuild, nil // another member has filled the topic
	case !isSameTopic && !here.hasPosition && (here.Whole || here.identity == "" && here.Offset == 0):
		return rebuild, nil // it holds no state, nor a part of one
	case !isSameTopic && topic.head.Filling && !options.AcceptLoss:
		return 0, ErrFilling
	case !isSameTopic && topic.hasState() && isSameStore && !options.AcceptLoss:
		return 0, t.problem(fmt.Sprintf("was not filled from the state in data_dir %s, so either may be the older: %s", options.DataDir, here.describeProgress()),
			"if cluster.kafka names the wrong Kafka, correct it;\n  "+choose)
	case !topic.exists:
		loss = "has been deleted"
	case !isSameTopic:
		loss = "has been deleted and made anew"
	case here.Offset > topic.End:
		loss = fmt.Sprintf("has been cut short: it ends at offset %d, and data_dir has read up to %d", topic.End, here.Offset)
	case topic.head.Filling && hasAll && here.Whole:
		return fill, nil // this member was filling it
	case !hasAll && mayLackDeletions(here.CurrentAt, topic.tombstones):
		return rebuild, nil
	default:
		return follow, nil
	}
	switch {
	case !options.AcceptLoss && t.isShards():
		return 0, t.problem(loss, RefillShards+";\n  if another member has done so, delete "+options.DataDir)
	case !options.AcceptLoss:
		return 0, t.problem(loss, "if cluster.kafka names the wrong Kafka, correct it; else stop all members, and "+refill+
			";\n  if you do not know which, take the one that has read the topic furthest: "+here.describeProgress()+
			";\n  if another member has done so, move this one's data_dir aside")
	case here.Whole:
		return fill, nil
	}
	return 0, t.problem(loss+", and data_dir holds only a part of the state",
		"run ecad run --accept-gap store on another member;\n  or, to go on with empty rule state, delete data_dir and run it here")
}

// mayLackDeletions reports whether Kafka may have dropped tombstones that were written since a time. The margin is
// for clocks that differ.
func mayLackDeletions(currentAt time.Time, tombstones time.Duration) bool {
	return time.Since(currentAt).Abs() > tombstones*3/4
}
