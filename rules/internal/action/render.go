package action

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"time"
	"unsafe"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/extras"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/typed"
	"ecad/sinks"
)

const (
	sequenceDigits = 20
	// MaxBytes bounds one action. It is above Kafka's and every webhook's limit, and lets a 100 MB value through as
	// base64 in both images.
	MaxBytes = 512 << 20
	// maxReusedBytes is the largest buffer that is reused for the next firing.
	maxReusedBytes = 1 << 20
	renderedBytes  = int(unsafe.Sizeof(Rendered{}))
)

// Envelope holds the CloudEvent attributes that all of one rule's actions share.
type Envelope struct {
	source, rule string
	attributes   []byte // the JSON from after the id to after the type
}

// NewEnvelope takes the names of the source and the rule.
func NewEnvelope(source, rule string) *Envelope {
	attributes := change.AppendJSONString([]byte(`","source":`), "ecad/"+source)
	return &Envelope{source, rule, change.AppendJSONString(append(attributes, `,"type":`...), rule)}
}

// Renderer holds one firing's actions until all have rendered, so that all of them go out or none. Render, then Seal
// each, then Release. It belongs to one goroutine, and serves all the rules of one source.
type Renderer struct {
	buffer   []byte
	rendered []Rendered
	identity []byte
	changed  []int
	sealed   sinks.Action
	cycle    cycleParts

	headers, text  []byte
	shapes         []*change.Table
	newShapes      []*change.Table
	debeziumTables shapeCache[debeziumTable]
	typedData      shapeCache[typedData]
	typedChange    typed.ChangeWriter
}

// cycleParts holds the bytes that the actions of one cycle share. It is filled on demand: most cycles fire nothing.
type cycleParts struct {
	serial       uint64
	identity     []byte
	time, origin []byte // the JSON attributes before and after the sequence number
}

// Event is an event that a rule emits, or that comes from outside.
type Event struct {
	Name string
	Data change.Value
	ID   eval.ID
}

// Rendered is an action for a Sink, or else an Event. It is valid until the Renderer renders again.
type Rendered struct {
	Event Event
	Sink  string
	Write *Write
	// Offsets in the buffer, which holds key, topic, body and extras one after another.
	keyAt, topicAt, bodyAt, sequenceAt, dataAt, extrasAt, end int
	hidesKey                                                  bool // the CloudEvent is not sent, and its data shows the key to whoever reads a dead letter
	keyedBy                                                   keyedBy
}

func (r *Renderer) partsOf(e *Envelope, cycle *eval.Cycle) *cycleParts {
	p, commit := &r.cycle, &cycle.Commit
	if p.serial == cycle.Serial && p.identity != nil {
		return p
	}
	p.serial = cycle.Serial
	p.identity = binary.AppendVarint(codec.AppendString(p.identity[:0], e.source), commit.Time.UnixMicro())
	p.identity = codec.AppendBytes(p.identity, cycle.Token)
	if len(cycle.Token) == 0 {
		p.identity = codec.AppendString(p.identity, commit.Position)
	}
	p.time = commit.Time.UTC().AppendFormat(append(p.time[:0], `,"time":"`...), time.RFC3339Nano)
	p.time = append(p.time, `","datacontenttype":"application/json","sequence":"`...)
	p.origin = append(p.origin[:0], '"')
	if commit.ID != "" {
		p.origin = change.AppendJSONString(append(p.origin, `,"txid":`...), commit.ID)
	}
	p.origin = change.AppendJSONString(append(p.origin, `,"position":`...), commit.Position)
	return p
}

// identify returns the bytes from which an occurrence's ids are hashed. They are valid until the next call.
func (r *Renderer) identify(e *Envelope, cycle *eval.Cycle, o *eval.Occurrence) []byte {
	r.identity = append(append(append(r.identity[:0], r.partsOf(e, cycle).identity...), e.rule...), 0)
	r.identity = o.AppendIdentity(r.identity)
	return r.identity
}

// IDOf identifies one of a rule's occurrences in a cycle.
func (r *Renderer) IDOf(e *Envelope, cycle *eval.Cycle, o *eval.Occurrence) eval.ID {
	return eval.Hash(r.identify(e, cycle, o))
}

// Render evaluates a list's actions for the bound occurrence.
func (r *Renderer) Render(e *Envelope, list *List, c *eval.Context) ([]Rendered, error) {
	if c.Failing != nil {
		return nil, c.Failing
	}
	r.buffer, r.rendered = r.buffer[:0], r.rendered[:0]
	identity := r.identify(e, c.Cycle, c.Occurrence)
	for i := range list.Actions {
		id := eval.Hash(binary.BigEndian.AppendUint32(append(identity, byte(list.Role)), uint32(i)))
		a := &list.Actions[i]
		holds, err := c.Holds("an action's when", a.When)
		if holds && a.ForEach != nil {
			err = r.renderEach(e, a, id, c)
		} else if holds {
			err = r.renderOne(e, a, id, c)
		}
		if err != nil {
			return nil, err
		}
	}
	return r.rendered, nil
}

func (r *Renderer) renderOne(e *Envelope, a *Action, id eval.ID, c *eval.Context) error {
	switch {
	case a.Emit != "":
		return r.renderEvent(a, id, c)
	case a.Write != nil:
		return r.renderWrite(e, a, id, c)
	case a.Debezium != nil:
		return r.renderDebezium(e, a, id, c)
	}
	return r.renderMessage(e, a, id, c)
}

func (r *Renderer) renderEvent(a *Action, id eval.ID, c *eval.Context) error {
	data, err := valueOf(a.Data, c)
	r.rendered = append(r.rendered, Rendered{Event: Event{a.Emit, data, id}})
	return err
}

// valueOf evaluates a template. Without one, it returns the default data.
func valueOf(t *Template, c *eval.Context) (change.Value, error) {
	if t == nil {
		return c.Occurrence.DataValue(), nil
	}
	return t.Value(c.Frame)
}

func (r *Renderer) renderMessage(e *Envelope, a *Action, id eval.ID, c *eval.Context) (err error) {
	out, at := r.buffer, Rendered{Sink: a.Sink, keyAt: len(r.buffer)}
	if out, err = a.appendKey(out, e.rule, c); err != nil {
		return err
	}
	at.topicAt = len(out)
	if out, err = a.appendTopic(out, c); err != nil {
		return err
	}
	var own extras.Extras
	if own.Headers, err = r.renderHeaders(a, c.Frame); err != nil {
		return err
	}
	if own.Request, err = a.Request.render(c.Frame); err != nil {
		return err
	}
	out = r.appendAttributes(out, e, id, c.Occurrence, &at)
	switch {
	case a.Types != nil:
		out, err = r.appendTypedData(out, a, c, &own)
	case a.Data == nil:
		out = c.Occurrence.AppendData(out, &r.changed)
	default:
		out, err = a.Data.AppendJSON(out, c.Frame)
	}
	if err != nil {
		return err
	}
	return r.finishWith(out, &at, &own)
}

// CheckSize refuses an action of more than MaxBytes.
func CheckSize(size int) error {
	if size > MaxBytes {
		return fmt.Errorf("the action has %d bytes, and the limit is %d; pick fewer columns with data", size, MaxBytes)
	}
	return nil
}

// Wrap is Render for one action whose key and data are rendered already. The identity must be unique among the rule's
// actions in the cycle.
func (r *Renderer) Wrap(e *Envelope, cycle *eval.Cycle, sink string, identity, key, data []byte) *Rendered {
	o, at := eval.Occurrence{Identity: identity}, Rendered{Sink: sink, topicAt: len(key)}
	id := r.IDOf(e, cycle, &o)
	r.rendered = r.rendered[:0]
	r.finish(append(r.appendAttributes(append(r.buffer[:0], key...), e, id, &o, &at), data...), &at)
	return &r.rendered[0]
}

// appendAttributes adds the CloudEvent up to its data, with room for the sequence number. It must follow identify.
func (r *Renderer) appendAttributes(out []byte, e *Envelope, id eval.ID, o *eval.Occurrence, at *Rendered) []byte {
	key := out[at.keyAt:at.topicAt]
	at.bodyAt = len(out)
	out = append(hex.AppendEncode(append(out, `{"specversion":"1.0","id":"`...), id[:]), e.attributes...)
	if o.Change != nil {
		out = change.AppendJSONString(append(out, `,"subject":`...), o.Subject())
	}
	out = append(out, r.cycle.time...)
	at.sequenceAt = len(out)
	out = append(append(out, "00000000000000000000"...), r.cycle.origin...)
	if len(key) > 0 && !at.hidesKey { // CloudEvents forbids an empty one
		out = change.AppendJSONString(append(out, `,"partitionkey":`...), unsafe.String(unsafe.SliceData(key), len(key)))
	}
	out = append(out, `,"data":`...)
	at.dataAt = len(out)
	return out
}

// finish closes the CloudEvent at the end of out, and adds it to the firing.
func (r *Renderer) finish(out []byte, at *Rendered) {
	r.buffer = append(out, '}')
	at.extrasAt, at.end = len(r.buffer), len(r.buffer)
	r.rendered = append(r.rendered, *at)
}

// finishWith is finish for an action that may have extras, or be too large.
func (r *Renderer) finishWith(out []byte, at *Rendered, own *extras.Extras) error {
	if err := CheckSize(len(out) - at.bodyAt + len(own.Value) + len(own.Headers) + len(own.Request.Path) + len(own.Request.Query)); err != nil {
		return err
	}
	r.finish(out, at)
	r.buffer = own.Append(r.buffer)
	r.rendered[len(r.rendered)-1].end = len(r.buffer)
	return nil
}

// Seal gives an action its sequence number. The result is valid until the next call.
func (r *Renderer) Seal(at *Rendered, sequence uint64) *sinks.Action {
	digits := r.buffer[at.sequenceAt : at.sequenceAt+sequenceDigits]
	for i, rest := sequenceDigits-1, sequence; rest > 0; i, rest = i-1, rest/10 {
		digits[i] = '0' + byte(rest%10)
	}
	r.sealed = sinks.Action{
		Sequence: sequence, Key: r.buffer[at.keyAt:at.topicAt], Topic: r.buffer[at.topicAt:at.bodyAt],
		Body: r.buffer[at.bodyAt:at.extrasAt], DataAt: at.dataAt - at.bodyAt, Extras: r.buffer[at.extrasAt:at.end],
	}
	return &r.sealed
}

// Release frees the memory that an unusually large firing took.
func (r *Renderer) Release() {
	if cap(r.buffer)+cap(r.rendered)*renderedBytes > maxReusedBytes {
		r.buffer, r.rendered, r.headers, r.text, r.sealed = nil, nil, nil, nil, sinks.Action{}
	}
}
