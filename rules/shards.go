package rules

// Prune drops the state of the keys that Host.Shard does not own. Call it right after Start, on the state of a shard
// that had more keys. pause may Flush and commit. If it is cut off, the next Engine must do it again.
func (e *Engine) Prune(pause func()) { e.runtime.Prune(pause) }
