package pattern

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
)

// The first byte of a key in the pattern's space. They are stored in data_dir: never reuse one.
const (
	serialKey   = 'n' // the last serial
	matchKeys   = 'm' // the serial of a match's first event
	queueKeys   = 'q' // by, step, indexed fields: a queue's root
	nodeKeys    = 'b' // serial: the other nodes of a long queue or archive
	archiveKeys = 'a' // serial: an archive's root
	eventKeys   = 'e' // serial: an archived event
	vetoKeys    = 'v' // serial, queue, number: a large transaction's absent events
)

// event is one event in a match.
type event struct {
	step   int
	serial uint64
	// When it arrived, and when a match that begins with it times out, in Unix microseconds.
	at, deadline int64
	identity     []byte // for the firing's id; set only if a match can begin with this event
	content      []byte
	hasRecord    bool // it was read from an archive
}

func (e *event) appendTo(record []byte) []byte {
	record = binary.AppendVarint(binary.AppendUvarint(append(record, byte(e.step)), e.serial), e.at)
	return codec.AppendBytes(codec.AppendBytes(binary.AppendVarint(record, e.deadline-e.at), e.identity), e.content)
}

func (p *pattern) readEvent(r *codec.Reader) event {
	e := event{step: p.readStep(r), serial: r.Uvarint(), at: r.Varint()}
	e.deadline, e.identity, e.content = e.at+r.Varint(), r.Bytes(), r.Bytes()
	return e
}

func (p *pattern) readStep(r *codec.Reader) int {
	index := int(r.Byte())
	if index >= len(p.steps) {
		r.Fail()
		return 0
	}
	return index
}

type match struct {
	by       change.Value
	events   []event // oldest first; each is newer than its step's archived ones
	archives []archive
	// These are zero while the match is not stored.
	id     uint64
	timer  keyspace.Timer
	queues [][]byte // in which it waits for events; the names lack queuePrefix
}

func (m *match) count(s *step) (n int) {
	for i := range m.events {
		if m.events[i].step == s.index {
			n++
		}
	}
	for _, a := range m.archives {
		if a.step == s.index {
			n += a.count
		}
	}
	return n
}

func (m *match) isEmpty() bool { return len(m.events) == 0 && len(m.archives) == 0 }

// store keeps the matches.
type store struct {
	space   *keyspace.Space
	records keyspace.Records
	open    *keyspace.Gauge
	queues  queues
	// serial numbers events, nodes and archives.
	serial, savedSerial uint64
}

func (p *pattern) openStore(fingerprint string, shared *Shared) {
	rt := p.rule.Runtime
	p.space = p.rule.Space(keyspace.Claim{Name: "pattern/" + p.rule.Name, Fingerprint: fingerprint, Pending: true})
	p.records, p.open, p.space.OnTimer = p.space.Records(), p.space.Gauge("open_matches"), p.onTimer
	p.queues = queues{records: p.records, nextSerial: p.nextSerial, damaged: func() { p.damaged(codec.ErrCorrupt) }}
	p.vetoes = vetoes{runtime: rt, space: p.space, nextSerial: p.nextSerial, shared: shared}
	rt.OnStart(func() {
		if record := p.space.Get([]byte{serialKey}); record != nil {
			r := codec.NewReader(record)
			p.serial = r.Uvarint()
			p.savedSerial = p.serial
			p.damaged(r.Err())
		}
	})
	rt.OnPrune(p.prune)
	rt.OnFlush(func() {
		p.vetoes.reset()
		if p.timedOut.at < rt.Clock.UnixMicro() {
			p.timedOut = timedOut{}
		}
		if p.serial != p.savedSerial {
			p.savedSerial = p.serial
			p.space.Set([]byte{serialKey}, binary.AppendUvarint(nil, p.serial))
		}
	})
}

func (s *store) nextSerial() uint64 {
	s.serial++
	return s.serial
}

func (p *pattern) damaged(err error) bool {
	return err != nil && p.rule.Runtime.Damaged("a match of the rule "+p.rule.Name, err)
}

func numberKey(kind byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), kind), number)
}

// queuePrefix begins the names of a key's queues.
func queuePrefix(by change.Value) []byte {
	return keyspace.AppendKey(append(make([]byte, 0, 48), queueKeys), by)
}

// load returns nil only for a damaged store.
func (p *pattern) load(id uint64) *match {
	r := codec.NewReader(p.records.Get(numberKey(matchKeys, id)))
	m := &match{id: id}
	copy(m.timer[:], r.Bytes())
	m.by = p.rule.Runtime.ReadValue(r)
	for range r.Count() {
		m.queues = append(m.queues, r.Bytes())
	}
	for range r.Count() {
		m.events = append(m.events, p.readEvent(r))
	}
	for r.Len() > 0 && r.Err() == nil {
		m.archives = append(m.archives, archive{step: p.readStep(r), within: r.Varint(), number: r.Uvarint(), count: int(r.Uvarint())})
	}
	if m.isEmpty() {
		r.Fail()
	}
	if p.damaged(r.Err()) {
		return nil
	}
	return m
}

// save stores a match, and moves it to those queues.
func (p *pattern) save(m *match, queues [][]byte) {
	write := p.records.Set
	if m.id == 0 {
		first := p.firstEvent(m)
		m.id = first.serial
		m.timer = p.space.SetTimer(time.UnixMicro(first.deadline), numberKey(matchKeys, m.id)[1:])
		p.open.Add(1)
		if !p.slides { // a match that slides can reuse an id, and Create needs a key that was never used
			write = p.records.Create
		}
	}
	p.requeue(m, queues)
	if p.listedBytes(m) > maxListedBytes {
		p.archiveEvents(m)
	}
	record := p.rule.Runtime.AppendValue(codec.AppendBytes(p.rule.Runtime.Buffer(), m.timer[:]), m.by)
	record = binary.AppendUvarint(record, uint64(len(m.queues)))
	for _, queue := range m.queues {
		record = codec.AppendBytes(record, queue)
	}
	record = binary.AppendUvarint(record, uint64(len(m.events)))
	for _, e := range m.events {
		record = e.appendTo(record)
	}
	for _, a := range m.archives {
		record = binary.AppendVarint(append(record, byte(a.step)), a.within)
		record = binary.AppendUvarint(binary.AppendUvarint(record, a.number), uint64(a.count))
	}
	write(numberKey(matchKeys, m.id), bytes.Clone(record))
}

func (p *pattern) requeue(m *match, queues [][]byte) {
	prefix := queuePrefix(m.by)
	among := func(all [][]byte, one []byte) bool {
		return slices.ContainsFunc(all, func(other []byte) bool { return bytes.Equal(one, other) })
	}
	for _, queue := range m.queues {
		if !among(queues, queue) {
			p.queues.remove(append(prefix, queue...), m.id)
		}
	}
	for _, queue := range queues {
		if !among(m.queues, queue) {
			p.queues.insert(append(prefix, queue...), m.id)
		}
	}
	m.queues = queues
}

// remove deletes a match with all its events.
func (p *pattern) remove(m *match) {
	p.unlink(m)
	p.dropArchives(m)
}

// unlink deletes a match's record, timer and queue entries, but not its archives. Saving it again stores it as a new
// match.
func (p *pattern) unlink(m *match) {
	if m.id == 0 {
		return
	}
	if m.timer != (keyspace.Timer{}) {
		p.space.CancelTimer(m.timer)
	}
	p.requeue(m, nil)
	p.records.Delete(numberKey(matchKeys, m.id))
	p.open.Add(-1)
	m.id, m.timer = 0, keyspace.Timer{}
}

func (p *pattern) encode(o *eval.Occurrence) []byte {
	if c := o.Change; c != nil {
		return p.rule.Runtime.AppendChange(make([]byte, 0, len(c.Old.Data)+len(c.New.Data)+48), c)
	}
	return p.rule.Runtime.AppendValue(nil, o.Data)
}

func (p *pattern) decode(s *step, content []byte) *eval.Occurrence {
	rt, r, o := p.rule.Runtime, codec.NewReader(content), &eval.Occurrence{}
	if s.selector.Event != "" {
		*o = eval.EventOccurrence(rt.ReadValue(r))
	} else if c := rt.ReadChange(r); r.Err() == nil {
		o.Change = &c
	}
	p.damaged(r.Err())
	return o
}

// valueOf returns what a step's name stands for in m, or null if m is nil.
func (p *pattern) valueOf(m *match, s *step) change.Value {
	if m == nil {
		return change.Value{}
	}
	events := p.eventsOf(m, s)
	items := make([]change.Value, len(events))
	for i, e := range events {
		items[i] = p.eventValue(p.decode(s, e.content))
	}
	switch {
	case len(items) == 0:
		return change.Value{}
	case s.isList:
		return change.ListValue(items)
	}
	return items[0]
}

// byName returns the map of the named steps.
func (p *pattern) byName(value func(*step) change.Value) change.Value {
	values := make([]change.Value, 0, len(p.names))
	for _, s := range p.steps {
		if s.name != "" {
			values = append(values, value(s))
		}
	}
	return change.MapValue(p.names, values)
}

func (p *pattern) data(m *match) change.Value {
	return p.byName(func(s *step) change.Value { return p.valueOf(m, s) })
}
