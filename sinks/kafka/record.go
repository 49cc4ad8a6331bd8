package kafka

import (
	"context"
	"errors"
	"fmt"

	"ecad/internal/config"
	"ecad/internal/connect"
	"ecad/internal/extras"
	"ecad/internal/kafkaclient"
	"ecad/internal/registry"
	"ecad/sinks"
	"ecad/sinks/internal/envelope"
)

// encoder turns actions into records. An action keeps the format that it was made in. It gets the sink's present
// encoding if it carries schemas, and otherwise goes as JSON.
type encoder struct {
	raw      bool
	encoding string
	*schemas // nil if the encoding is json
}

func newEncoder(settings *config.Kafka) (e encoder, err error) {
	e = encoder{raw: settings.Raw, encoding: settings.Encoding.Value}
	var client *registry.Client
	if e.encoding == config.AvroEncoding {
		if settings.Registry == nil {
			return e, errors.New("encoding avro needs a schema registry; add registry: {url: …}")
		}
		client, err = registry.New(settings.Registry)
	}
	if settings.HasSchemas() {
		e.schemas = newSchemas(client)
	}
	return e, err
}

// record is one encoded action, in buffers that are used again.
type record struct {
	key, value []byte // either may be nil, for null
	headers    kafkaclient.Headers

	keyBuffer, valueBuffer, text []byte
}

var errKeyNotInUse = errors.New("the key's schema is not registered yet")

// schemasOf returns nil for an action that goes as JSON.
func (e *encoder) schemasOf(own *extras.Extras) (*recordSchemas, error) {
	if e.schemas == nil || len(own.Schemas) == 0 {
		return nil, nil
	}
	return e.unpack(own.Schemas)
}

// hash picks an action's partition, modulo their number. It is that of the key's bytes, and so 0 until learnKey has
// made those known.
func (e *encoder) hash(topic []byte, action *sinks.Action) uint32 {
	if e.schemas == nil || extras.FormatOf(action) != extras.Debezium {
		return hashOf(action.Key)
	}
	own := extras.Of(action)
	batch := newRecordBatch()
	defer batch.release()
	of, err := e.schemasOf(&own)
	if err != nil || e.encodeKey(&batch.record, string(topic), action, &own, of) != nil {
		return 0
	}
	return hashOf(batch.record.key)
}

func hashOf(key []byte) uint32 { return murmur2(key) & 0x7fffffff }

// learnKey registers the schema of an action's key, if its hash waits for that. Calling use then changes the hash.
func (e *encoder) learnKey(ctx context.Context, topic string, action *sinks.Action) (use func(), err error) {
	if e.encoding != config.AvroEncoding {
		return nil, nil
	}
	own := extras.Of(action)
	of, err := e.schemasOf(&own)
	if of == nil || len(of.key) == 0 || e.key(topic, of) != nil {
		return nil, err
	}
	return e.registerKey(ctx, topic, of)
}

// learnValue registers the schema of an action's value, as encode would.
func (e *encoder) learnValue(ctx context.Context, topic string, action *sinks.Action) error {
	if e.encoding != config.AvroEncoding || string(action.Data()) == "null" {
		return nil
	}
	own := extras.Of(action)
	of, err := e.schemasOf(&own)
	if of != nil {
		_, err = e.value(ctx, topic, of)
	}
	return err
}

// encode fills r. It asks the registry about a value's schema that is new to the topic.
func (e *encoder) encode(ctx context.Context, r *record, topic string, action *sinks.Action) error {
	own := extras.Of(action)
	of, err := e.schemasOf(&own)
	if err != nil {
		return err
	}
	if err := e.encodeKey(r, topic, action, &own, of); err != nil {
		return err
	}
	r.headers.Reset()
	r.value = action.Data()
	switch {
	case own.Format == extras.Debezium:
	case of != nil && e.encoding == config.AvroEncoding:
		r.addAttributes(action, avroContent)
	case of != nil, e.raw:
		r.addAttributes(action, jsonContent)
	default:
		r.value = action.Body
		r.headers.Add("", contentType, eventContent)
	}
	for name, value := range own.EachHeader() {
		r.headers.Add("", name, value)
	}
	if string(r.value) == "null" {
		r.value = nil // a tombstone
	}
	if of == nil || r.value == nil {
		return nil
	}
	if len(own.Value) > 0 {
		r.value = own.Value
	}
	return e.encodeValue(ctx, r, topic, of)
}

func (e *encoder) encodeKey(r *record, topic string, action *sinks.Action, own *extras.Extras, of *recordSchemas) (err error) {
	switch {
	case len(action.Key) == 0 && own.Format == extras.Debezium:
		r.key = nil
	case len(action.Key) == 0:
		r.key = []byte{}
	case of == nil || len(of.key) == 0:
		r.key = action.Key
	case e.encoding == config.ConnectJSONEncoding:
		r.keyBuffer = connect.AppendWithSchema(r.keyBuffer[:0], of.key, action.Key)
		r.key = r.keyBuffer
	default:
		schema := e.key(topic, of)
		if schema == nil {
			return errKeyNotInUse
		}
		r.keyBuffer, err = schema.Append(r.keyBuffer[:0], action.Key)
		r.key = r.keyBuffer
	}
	return notAvro("key", err)
}

// encodeValue replaces the JSON in r.value.
func (e *encoder) encodeValue(ctx context.Context, r *record, topic string, of *recordSchemas) error {
	if e.encoding == config.ConnectJSONEncoding {
		r.valueBuffer = connect.AppendWithSchema(r.valueBuffer[:0], of.value, r.value)
		r.value = r.valueBuffer
		return nil
	}
	schema, err := e.value(ctx, topic, of)
	if err != nil {
		return err
	}
	r.valueBuffer, err = schema.Append(r.valueBuffer[:0], r.value)
	r.value = r.valueBuffer
	return notAvro("value", err)
}

func notAvro(part string, err error) error {
	if err == nil {
		return nil
	}
	return &sinks.Failure{Fault: sinks.BadAction, Err: fmt.Errorf("the record's %s cannot be written as Avro: %w", part, err)}
}

var (
	contentType  = []byte("content-type")
	eventContent = []byte(envelope.Structured)
	jsonContent  = []byte("application/json")
	avroContent  = []byte("application/avro")
)

// addAttributes adds an event's attributes as CloudEvents' binary mode has them.
func (r *record) addAttributes(action *sinks.Action, content []byte) {
	for name, text := range envelope.Attributes(action, &r.text) {
		if string(name) == envelope.ContentType {
			r.headers.Add("", contentType, content)
		} else {
			r.headers.Add("ce_", name, text)
		}
	}
}
