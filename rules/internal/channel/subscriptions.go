package channel

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/config"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/tablecopy/index"
)

// The first byte of a key in a space of subscriptions.
const (
	recordKeys     = 's' // id: a record
	fingerprintKey = 'f' // the fingerprint that the records were last checked against
)

// record is a stored subscription.
type record struct {
	broker string
	params change.Value // as given, so that an edited channel can convert them again
	// since is the last sequence number before the subscription was made. Stored results up to it belong to an earlier
	// subscription with the same id.
	since uint64
	// epoch is that of the tableScan that was current when a row made it.
	epoch uint64
}

func (r *record) encode(dst []byte) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(codec.AppendString(dst, r.broker), r.since), r.epoch)
	return r.params.AppendStored(dst, nil)
}

func decodeRecord(stored []byte) (record, error) {
	reader := codec.NewReader(stored)
	r := record{broker: reader.String(), since: reader.Uvarint(), epoch: reader.Uvarint()}
	var ok bool
	if r.params, _, ok = change.ReadStored(reader.Rest(), nil); !ok {
		reader.Fail()
	}
	return r, reader.Err()
}

// subscriptionStore stores the subscriptions from one origin: the API, or the channel's table.
type subscriptionStore struct {
	space      *keyspace.Space
	count      *keyspace.Gauge
	runtime    *runtime.Runtime
	key, value []byte
}

func newSubscriptionStore(rule *runtime.Rule, origin string, pending bool) *subscriptionStore {
	space := rule.Space(keyspace.Claim{Name: "channel/" + origin + "/" + rule.Name, Fingerprint: "1", Pending: pending})
	return &subscriptionStore{space: space, count: space.Gauge("subscriptions"), runtime: rule.Runtime}
}

func (s *subscriptionStore) keyOf(id []byte) []byte {
	s.key = append(append(s.key[:0], recordKeys), id...)
	return s.key
}

func (s *subscriptionStore) get(id []byte) (_ record, found bool) {
	if s == nil || s.count.Value() == 0 {
		return record{}, false
	}
	stored := s.space.Get(s.keyOf(id))
	if stored == nil {
		return record{}, false
	}
	r, err := decodeRecord(stored)
	return r, !s.runtime.Damaged("a subscription", err)
}

func (s *subscriptionStore) set(id []byte, r *record, isNew bool) {
	s.value = r.encode(s.value[:0])
	s.space.Set(s.keyOf(id), s.value)
	if isNew {
		s.count.Add(1)
	}
}

func (s *subscriptionStore) delete(id []byte) {
	s.space.Delete(s.keyOf(id))
	s.count.Add(-1)
}

// each visits this shard's records, which are valid only during the visit. There are others until it has been pruned.
func (s *subscriptionStore) each(visit func(id []byte, r record)) {
	s.space.ScanPrefix([]byte{recordKeys}, func(key, value []byte) bool {
		if !s.runtime.Shard.Owns(key[1:]) {
			return true
		}
		r, err := decodeRecord(value)
		if !s.runtime.Damaged("a subscription", err) {
			visit(key[1:], r)
		}
		return err == nil
	})
}

// subscriptions holds a channel's subscriptions. They are stored by id. The members and indexes that match them to rows
// are only in memory, and are built at the start.
type subscriptions struct {
	channel *Channel
	fromAPI *subscriptionStore
	brokers []string
	// checkBroker says why a name is not among the brokers.
	checkBroker func(name string) error
	members     memberSet
	// pending holds the subscriptions that the current cycle has added. They are not notified of its changes.
	pending memberSet
	indexes []*paramsIndex
	long    longParamsTable
	packed  []byte
}

func (s *subscriptions) claim(c *Channel, settings *config.Config) {
	s.channel, s.fromAPI, s.brokers = c, newSubscriptionStore(c.rule, "put", true), []string{""}
	s.checkBroker = settings.CheckBroker
	for _, name := range settings.Sinks.Names() {
		if settings.CheckBroker(name) == nil {
			s.brokers = append(s.brokers, name)
		}
	}
	slices.Sort(s.brokers)
}

func (s *subscriptions) indexFor(plan *index.Plan) *paramsIndex {
	at := slices.IndexFunc(s.indexes, func(x *paramsIndex) bool { return x.plan.Signature() == plan.Signature() })
	if at < 0 {
		at, s.indexes = len(s.indexes), append(s.indexes, &paramsIndex{plan: plan})
	}
	return s.indexes[at]
}

// fingerprint is a digest of the config that decides whether a subscription is valid.
func (s *subscriptions) fingerprint() []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q %t", &s.channel.params, s.brokers, s.channel.results.retention > 0))
	return sum[:]
}

var errNoBroker = errors.New("a broker is needed, since the channel keeps no results (retain: 0s)")

// fit checks a record, and packs its parameters into dst. Any goroutine may call it.
func (s *subscriptions) fit(dst, id []byte, r *record) (m member, err error) {
	m = member{id: id, broker: slices.Index(s.brokers, r.broker)}
	m.params, err = s.channel.params.pack(dst, r.params)
	switch {
	case err != nil:
	case m.broker < 0:
		err = s.checkBroker(r.broker)
	case m.broker == 0 && s.channel.results.retention == 0:
		err = errNoBroker
	}
	return m, err
}

// memberOf returns a member that is valid until the next call.
func (s *subscriptions) memberOf(id []byte, r *record) (member, error) {
	m, err := s.fit(s.packed[:0], id, r)
	s.packed = m.params
	return m, err
}

func (s *subscriptions) load() {
	s.fromAPI.space.Set([]byte{fingerprintKey}, s.fingerprint())
	activate := func(from *subscriptionStore, id []byte, r *record) {
		m, err := s.memberOf(id, r)
		if err != nil {
			s.channel.refuse(id, r, err)
			from.delete(id)
			return
		}
		m.params = s.long.refer(m.params)
		if s.pending.Len() == 0 || !s.pending.Contains(s.pending.encode(m)) {
			s.activate(m)
		}
	}
	if t := s.channel.table; t != nil {
		t.store.each(func(id []byte, r record) {
			if r.epoch == t.lastScan.Epoch {
				activate(t.store, id, &r)
			} else {
				t.store.delete(id)
			}
		})
	}
	s.fromAPI.each(func(id []byte, r record) { activate(s.fromAPI, id, &r) })
}

func (s *subscriptions) activate(m member) {
	if len(s.indexes) > 0 && !s.members.hasParams(m.params) {
		s.index(m.params, true)
	}
	s.members.Add(s.members.encode(m))
}

func (s *subscriptions) index(reference []byte, present bool) {
	params := s.channel.params.unpack(s.long.packed(reference))
	for _, x := range s.indexes {
		x.update(reference, params, present)
	}
}

// addPending takes a member with packed parameters.
func (s *subscriptions) addPending(m member) {
	m.params = s.long.refer(m.params)
	s.pending.Add(s.pending.encode(m))
	s.channel.hook.Schedule()
}

func (s *subscriptions) activatePending() {
	s.pending.From(nil, func(item []byte) bool {
		s.activate(decodeMember(item))
		return true
	})
	s.pending = memberSet{}
}

// unload takes a stored subscription out of memory.
func (s *subscriptions) unload(id []byte, r *record) {
	m, err := s.memberOf(id, r)
	if err != nil {
		return
	}
	m.params = s.long.refer(m.params)
	wasActive := !s.pending.Remove(s.pending.encode(m)) && s.members.Remove(s.members.encode(m))
	if s.members.hasParams(m.params) {
		return
	}
	if wasActive {
		s.index(m.params, false)
	}
	if !s.pending.hasParams(m.params) {
		s.long.release(m.params)
	}
}

// store adds or replaces a subscription. It takes effect from the next cycle.
func (s *subscriptions) store(to *subscriptionStore, id []byte, r record) error {
	m, err := s.fit(nil, id, &r)
	if err != nil {
		return err
	}
	old, replaces := to.get(id)
	r.since = s.channel.results.Last
	if replaces {
		s.unload(id, &old)
		r.since = old.since
	}
	to.set(id, &r, !replaces)
	s.addPending(m)
	return nil
}

func (s *subscriptions) remove(from *subscriptionStore, id []byte) {
	if old, found := from.get(id); found {
		s.unload(id, &old)
		from.delete(id)
	}
}

func sameSubscription(a, b *record) bool {
	return a.broker == b.broker && bytes.Equal(a.params.AppendStored(nil, nil), b.params.AppendStored(nil, nil))
}

var refusedNames = []string{"subscription", "params", "broker"}

// refuse makes a dead letter of a subscription.
func (c *Channel) refuse(id []byte, r *record, cause error) {
	data := change.MapValue(refusedNames, []change.Value{change.TextValue(string(id)), r.params, change.TextValue(r.broker)})
	paused := c.rule.Paused()
	c.rule.SetPaused(false) // a paused rule makes no dead letters, but a lost subscription must get one
	c.rule.Fail(&eval.Occurrence{Data: data}, fmt.Errorf("the subscription %q is not in force: %w", id, cause))
	c.rule.SetPaused(paused)
}
