package runtime

import (
	"bytes"

	"ecad/change"
	"ecad/internal/shard"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
)

// Division says how the shards divide the work of a rule that is spread.
type Division uint8

const (
	// ByState leaves it to the trigger or the gate, which keeps state only for the keys that the shard owns.
	ByState Division = iota
	// ByFiring is for a rule without state whose actions all have one key. Only that key's shard tests the condition.
	ByFiring
	// ByAction is for one whose actions differ in their keys. Every shard evaluates it, and sends the actions that it owns.
	ByAction
)

// Owns reports whether this shard does the rule's work for a key, which is written as in an action.
func (r *Rule) Owns(key []byte) bool {
	rt := r.Runtime
	if r.WhyWhole != "" || rt.Shard.Count <= 1 {
		return rt.Shard.IsFirst()
	}
	return rt.Shard.Owns(rt.plainKeys.of(key))
}

// IsDivided reports whether other shards have some of the rule's keys.
func (r *Rule) IsDivided() bool { return r.WhyWhole == "" && r.Runtime.Shard.Count > 1 }

// IsElsewhere reports whether other shards have all of them.
func (r *Rule) IsElsewhere() bool {
	id := r.Runtime.Shard
	return !id.IsFirst() && (r.WhyWhole != "" || id == shard.Reader)
}

// FailOnFirst is Fail for a failure that every shard meets, since it comes before the key is known. Under a
// halt, the first shard may not meet it.
func (r *Rule) FailOnFirst(o *eval.Occurrence, cause error) {
	if r.Runtime.Shard.IsFirst() || r.Context.Failing != nil && r.IsDivided() {
		r.Fail(o, cause)
	}
}

// offerDivided is Offer for a rule without state that is spread.
func (r *Rule) offerDivided(o *eval.Occurrence) {
	r.sharesFiring = r.Division == ByAction || r.Do.HasDebezium() && !r.Runtime.hasOneRowKey(o.Change)
	if r.sharesFiring {
		halt := r.LiftHalt() // no one dead letter could stand for the actions of just the halted shards
		r.fireIfHolds()
		r.Context.Failing = halt
	} else if r.ownsFiring() {
		r.fireIfHolds()
	}
	r.sharesFiring = false
}

// LiftHalt clears the context's Failing, and returns it for the caller to put back. A halt reaches each shard at another
// place in the log, so a shard must still find its own keys, and cannot leave their dead letters to the first.
func (r *Rule) LiftHalt() (halt error) {
	halt, r.Context.Failing = r.Context.Failing, nil
	return halt
}

// ownsFiring gives an occurrence whose key fails to the first shard, where it fails again unless the condition is false.
func (r *Rule) ownsFiring() bool {
	rt := r.Runtime
	halt := r.LiftHalt()
	key, err := r.Do.Actions[0].AppendShardKey(rt.key[:0], r.Name, r.Context)
	r.Context.Failing = halt
	if err != nil {
		return rt.Shard.IsFirst()
	}
	rt.key = key
	return r.Owns(key)
}

// hasOneRowKey is false where Debezium's records of a change have no key, or two.
func (rt *Runtime) hasOneRowKey(c *change.Change) bool {
	if !eval.HasKey(c.Row()) {
		return false
	}
	if c.Op != change.Update || !eval.HasKey(c.Old) {
		return true
	}
	rt.key = action.AppendRowKey(rt.key[:0], c.Old)
	oldEnd := len(rt.key)
	rt.key = action.AppendRowKey(rt.key, c.New)
	return bytes.Equal(rt.key[:oldEnd], rt.key[oldEnd:])
}

// ownsAction reports whether this shard sends an action of a firing that all shards evaluate.
func (r *Rule) ownsAction(done *action.Rendered) bool {
	rt := r.Runtime
	rt.key = rt.renderer.AppendShardKey(rt.key[:0], done, r.Context.Occurrence.Change)
	return r.Owns(rt.key)
}

// accountsForFiring is false on all shards but the first for a firing that they share, so that it counts or fails once.
func (r *Rule) accountsForFiring() bool { return !r.sharesFiring || r.Runtime.Shard.IsFirst() }

// OnPrune registers a function that drops what an operator holds for other shards' keys, timers and gauges included.
// It calls pause now and then, at a point where the state may be flushed and committed. It must be safe to repeat.
func (rt *Runtime) OnPrune(prune func(pause func())) { rt.onPrune = append(rt.onPrune, prune) }

// Prune follows a Start on the state of a shard that had more keys. It fires nothing.
func (rt *Runtime) Prune(pause func()) {
	for _, prune := range rt.onPrune {
		prune(pause)
	}
	rt.PruneTimers(pause)
}
