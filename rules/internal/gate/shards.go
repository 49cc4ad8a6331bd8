package gate

import (
	"bytes"

	"ecad/change"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
)

// divides reports whether the gate must pass over other shards' keys. A pattern or a window has done that already.
func (k *keyer) divides() bool { return k.rule.IsDivided() && k.rule.Selector != nil }

// isOwn reports whether this shard takes o, which must be bound. If by fails, the first shard does.
func (k *keyer) isOwn(o *eval.Occurrence) bool {
	if !k.divides() {
		return true
	}
	if c := o.Change; c != nil && k.isRowKey(c) {
		if !eval.HasKey(c.Row()) {
			return k.ownsNull()
		}
		k.buffer = action.AppendRowKey(k.buffer[:0], c.Row())
		return k.rule.Owns(k.buffer)
	}
	value, err := k.rule.Context.By()
	if err != nil && k.rule.Context.Failing != nil {
		value, err = k.byDespiteHalt(o)
	}
	if err != nil {
		return k.rule.Runtime.Shard.IsFirst()
	}
	k.buffer = value.AppendText(k.buffer[:0])
	return k.rule.Owns(k.buffer)
}

// byDespiteHalt binds anew before and after, since the context remembers by's outcome.
func (k *keyer) byDespiteHalt(o *eval.Occurrence) (change.Value, error) {
	context, halt := k.rule.Context, k.rule.LiftHalt()
	context.Bind(o)
	value, err := context.By()
	context.Failing = halt
	context.Bind(o)
	return value, err
}

// ownsNull goes by the key that actions have when by is null: the rule's name where a row has no key, and else null.
func (k *keyer) ownsNull() bool {
	if _, isKey := k.rule.Context.ByColumn(); isKey && k.rule.Selector != nil {
		return k.rule.Owns([]byte(k.rule.Name))
	}
	return k.rule.Owns(change.Value{}.AppendText(nil))
}

var storedNull = keyspace.AppendKey(nil, change.Value{})

// ownsStored takes a record's key and the text that it holds, which is empty for null too.
func (k *keyer) ownsStored(stored []byte, text string) bool {
	if text == "" && bytes.HasSuffix(stored, storedNull) {
		return k.ownsNull()
	}
	return k.rule.Owns([]byte(text))
}

func (ws *waits) prune(pause func()) {
	ws.records.ScanInParts(nil, pause, func(stored, record []byte) {
		if w := ws.decode(record); w != nil && !ws.keys.ownsStored(stored, w.keyText) {
			ws.remove(stored, w)
		}
	})
}

// prune starts from a timer, since a record does not say which is its own.
func (t *throttle) prune(stored []byte) (dropped bool) {
	if _, text := t.decode(t.records.Get(stored)); t.keys.ownsStored(stored, text) {
		return false
	}
	t.records.Delete(stored)
	t.quietKeys.Add(-1)
	return true
}
