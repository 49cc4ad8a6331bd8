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
	recordKeys = 's' // id: a record
	termsKey   = 'f' // a digest of the terms that the records were last checked against
)

// record is a stored subscription.
type record struct {
	broker string
	params change.Value // as given, so that an edited channel can fit them anew
	// since is the sequence number after which the results kept under this id are this subscription's.
	since uint64
	// epoch says which reading of the table made it.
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

// shelf stores the subscriptions of one origin.
type shelf struct {
	space      *keyspace.Space
	count      *keyspace.Gauge
	runtime    *runtime.Runtime
	key, value []byte
}

func newShelf(rule *runtime.Rule, origin string, pending bool) *shelf {
	space := rule.Space(keyspace.Claim{Name: "channel/" + origin + "/" + rule.Name, Fingerprint: "1", Pending: pending})
	return &shelf{space: space, count: space.Gauge("subscriptions"), runtime: rule.Runtime}
}

func (s *shelf) keyOf(id []byte) []byte {
	s.key = append(append(s.key[:0], recordKeys), id...)
	return s.key
}

func (s *shelf) get(id []byte) (_ record, found bool) {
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

func (s *shelf) set(id []byte, r *record, isNew bool) {
	s.value = r.encode(s.value[:0])
	s.space.Set(s.keyOf(id), s.value)
	if isNew {
		s.count.Add(1)
	}
}

func (s *shelf) delete(id []byte) {
	s.space.Delete(s.keyOf(id))
	s.count.Add(-1)
}

// each visits the records, which are valid only during the visit.
func (s *shelf) each(visit func(id []byte, r record)) {
	s.space.ScanPrefix([]byte{recordKeys}, func(key, value []byte) bool {
		r, err := decodeRecord(value)
		if !s.runtime.Damaged("a subscription", err) {
			visit(key[1:], r)
		}
		return err == nil
	})
}

// subscriptions are stored by id. What matches them to rows is in memory, and is built at the start.
type subscriptions struct {
	channel *Channel
	put     *shelf // those from the API
	brokers []string
	// checkBroker says why a name is not among them.
	checkBroker func(name string) error
	members     roster
	// newcomers came with the present moment, and so do not hear of it.
	newcomers roster
	indexes   []*paramsIndex
	packed    []byte
}

func (s *subscriptions) claim(c *Channel, settings *config.Config) {
	s.channel, s.put, s.brokers = c, newShelf(c.rule, "put", true), []string{""}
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

// terms is a digest of all that decides whether a subscription fits.
func (s *subscriptions) terms() []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q %t", &s.channel.params, s.brokers, s.channel.kept.period > 0))
	return sum[:]
}

var errUnheard = errors.New("a broker is needed, since the channel keeps no results (retain: 0s)")

// fit checks a record, and packs its parameters into dst. Any goroutine may call it.
func (s *subscriptions) fit(dst, id []byte, r *record) (m member, err error) {
	m = member{id: id, broker: slices.Index(s.brokers, r.broker)}
	switch m.params, err = s.channel.params.pack(dst, r.params); {
	case err != nil:
	case m.broker < 0:
		err = s.checkBroker(r.broker)
	case m.broker == 0 && s.channel.kept.period == 0:
		err = errUnheard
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
	s.put.space.Set([]byte{termsKey}, s.terms())
	admit := func(from *shelf, id []byte, r *record) {
		m, err := s.memberOf(id, r)
		if err != nil {
			s.channel.refuse(id, r, err)
			from.delete(id)
		} else if !s.newcomers.holds(m) {
			s.admit(m)
		}
	}
	if t := s.channel.table; t != nil {
		t.shelf.each(func(id []byte, r record) {
			if r.epoch == t.reading.Epoch {
				admit(t.shelf, id, &r)
			} else {
				t.shelf.delete(id)
			}
		})
	}
	s.put.each(func(id []byte, r record) { admit(s.put, id, &r) })
}

func (r *roster) holds(m member) (found bool) {
	if r.len > 0 {
		_, _, found = r.search(r.encode(m))
	}
	return found
}

func (s *subscriptions) admit(m member) {
	if len(s.indexes) > 0 && !s.members.has(m.params) {
		s.index(m.params, true)
	}
	s.members.add(s.members.encode(m))
}

func (s *subscriptions) index(packed []byte, present bool) {
	params := s.channel.params.unpack(packed)
	for _, x := range s.indexes {
		x.update(packed, params, present)
	}
}

func (s *subscriptions) admitNewcomers() {
	s.newcomers.from(nil, func(item []byte) bool {
		s.admit(decodeMember(item))
		return true
	})
	s.newcomers = roster{}
}

// dismiss takes a stored subscription out of memory.
func (s *subscriptions) dismiss(id []byte, r *record) {
	m, err := s.memberOf(id, r)
	if err != nil || s.newcomers.remove(s.newcomers.encode(m)) {
		return
	}
	if s.members.remove(s.members.encode(m)) && !s.members.has(m.params) {
		s.index(m.params, false)
	}
}

// store adds or replaces a subscription, which hears of the moments after this one.
func (s *subscriptions) store(to *shelf, id []byte, r record) error {
	m, err := s.fit(nil, id, &r)
	if err != nil {
		return err
	}
	old, replaces := to.get(id)
	r.since = s.channel.kept.Last
	if replaces {
		s.dismiss(id, &old)
		r.since = old.since
	}
	to.set(id, &r, !replaces)
	s.newcomers.add(s.newcomers.encode(m))
	s.channel.hook.Schedule()
	return nil
}

func (s *subscriptions) remove(from *shelf, id []byte) {
	if old, found := from.get(id); found {
		s.dismiss(id, &old)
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
	c.rule.SetPaused(false) // a pause misses results, not subscriptions
	c.rule.Fail(&eval.Occurrence{Data: data}, fmt.Errorf("the subscription %q is not in force: %w", id, cause))
	c.rule.SetPaused(paused)
}
