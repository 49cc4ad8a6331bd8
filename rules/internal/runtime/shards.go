package runtime

// Owns reports whether this shard does the rule's work for a key, which is written as in an action.
func (r *Rule) Owns(key []byte) bool {
	if r.WhyWhole != "" {
		return r.Runtime.Shard.IsFirst()
	}
	return r.Runtime.Shard.Owns(key)
}

// OnPrune registers a function that drops what an operator holds for other shards' keys, timers and gauges included.
// It calls pause now and then, at a point where the state may be flushed and committed. It must be safe to repeat.
func (rt *Runtime) OnPrune(prune func(pause func())) { rt.onPrune = append(rt.onPrune, prune) }

// Prune follows a Start on the state of a shard that had more keys. It fires nothing.
func (rt *Runtime) Prune(pause func()) {
	for _, prune := range rt.onPrune {
		prune(pause)
	}
}
