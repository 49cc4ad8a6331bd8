package gate

import (
	"encoding/binary"
	"time"

	"ecad/internal/codec"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

// throttle stores when each key last fired. Each record has one timer, which only deletes it. A nil throttle never
// holds a key back.
type throttle struct {
	rule      *runtime.Rule
	keys      *keyer
	length    time.Duration
	space     *keyspace.Space
	records   keyspace.Records
	quietKeys *keyspace.Gauge
}

func newThrottle(rule *runtime.Rule, keys *keyer, length time.Duration) *throttle {
	space := claim(rule, "throttle", false, keys.fingerprint) // not pending: dropping it loses no action
	t := &throttle{rule, keys, length.Truncate(time.Microsecond), space, space.Records(), space.Gauge("quiet_keys")}
	space.OnTimer, space.PruneTimer = t.onTimer, t.prune
	rule.Inspectors = append(rule.Inspectors, keys.inspector(t.records, func(_, record []byte) runtime.Waiting {
		since, text := t.decode(record)
		return runtime.Waiting{Key: text, State: "quiet", For: "the throttle to end", Since: since, Until: since.Add(t.length)}
	}))
	return t
}

func (t *throttle) Offer(o *eval.Occurrence) {
	if !t.keys.isOwn(o) {
		return
	}
	if holds, ok := t.rule.Holds(); !holds || !ok {
		return
	}
	if k, ok := t.keys.of(o, o); ok && !t.until(k.stored).After(t.rule.Runtime.Clock) {
		t.rule.Fire(t.rule.Do)
		t.recordFiring(k.stored, t.keys.text(o, k))
	}
}

func (t *throttle) decode(record []byte) (firedAt time.Time, keyText string) {
	r := codec.NewReader(record)
	firedAt, keyText = time.UnixMicro(r.Varint()).UTC(), r.String()
	t.rule.Runtime.Damaged("a throttle", r.Err())
	return firedAt, keyText
}

// until returns when the key may fire again, or the zero time.
func (t *throttle) until(stored []byte) time.Time {
	if t == nil {
		return time.Time{}
	}
	record := t.records.Get(stored)
	if record == nil {
		return time.Time{}
	}
	firedAt, _ := t.decode(record)
	return firedAt.Add(t.length)
}

// recordFiring starts a key's quiet period.
func (t *throttle) recordFiring(stored []byte, keyText string) {
	if t == nil || t.rule.Paused() {
		return
	}
	now := t.rule.Runtime.Clock
	if t.records.Get(stored) == nil {
		t.space.SetTimer(now.Add(t.length), stored)
		t.quietKeys.Add(1)
	}
	t.records.Set(stored, codec.AppendString(binary.AppendVarint(nil, now.UnixMicro()), keyText))
}

func (t *throttle) onTimer(_ time.Time, stored []byte) {
	if until := t.until(stored); until.After(t.rule.Runtime.Clock) {
		t.space.SetTimer(until, stored)
		return
	}
	t.records.Delete(stored)
	t.quietKeys.Add(-1)
}
