package kafka

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"ecad/internal/connect"
	"ecad/internal/registry"
	"ecad/sinks"
)

// maxSchemas bounds the schemas in memory. One that is forgotten is unpacked and looked up again.
const maxSchemas = 4096

// schemas has the schemas of the actions that a sink has met, and their ids in the registry.
type schemas struct {
	registry    *registry.Client // nil unless the encoding is avro
	registering singleflight.Group
	recent      atomic.Pointer[recordSchemas] // which the next action most likely has too

	mu       sync.RWMutex
	byPacked map[string]*recordSchemas
	// keys is never pruned, since Route must go on giving an action the same hash.
	keys map[topicKey]*registry.Schema
}

// recordSchemas are the schemas of a record's key and value.
type recordSchemas struct {
	packed     string
	key, value []byte // as JSON; key is empty if the key has no schema
	keyDigest  [sha256.Size]byte
	values     map[string]*registry.Schema // by topic; under the lock of schemas
}

type topicKey struct {
	topic  string
	digest [sha256.Size]byte
}

func newSchemas(client *registry.Client) *schemas {
	return &schemas{registry: client, byPacked: map[string]*recordSchemas{}, keys: map[topicKey]*registry.Schema{}}
}

func (s *schemas) unpack(packed []byte) (*recordSchemas, error) {
	if recent := s.recent.Load(); recent != nil && recent.packed == string(packed) {
		return recent, nil
	}
	s.mu.RLock()
	found := s.byPacked[string(packed)]
	s.mu.RUnlock()
	if found != nil {
		s.recent.Store(found)
		return found, nil
	}
	key, value, err := connect.Unpack(packed)
	if err != nil {
		return nil, &sinks.Failure{Fault: sinks.BadAction, Err: fmt.Errorf("the action's schemas: %w", err)}
	}
	found = &recordSchemas{packed: string(packed), key: key, value: value, keyDigest: sha256.Sum256(key), values: map[string]*registry.Schema{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	for other := range s.byPacked { // which begins at a random one
		if len(s.byPacked) < maxSchemas {
			break
		}
		delete(s.byPacked, other)
	}
	s.byPacked[found.packed] = found
	return found, nil
}

// key returns nil for a schema that is not in use yet; see registerKey.
func (s *schemas) key(topic string, of *recordSchemas) *registry.Schema {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.keys[topicKey{topic, of.keyDigest}]
}

// registerKey returns a function that puts the schema in use. That changes the hashes of its keys, which hold its id.
func (s *schemas) registerKey(ctx context.Context, topic string, of *recordSchemas) (use func(), err error) {
	registered, err := s.register(ctx, topic, of.key, s.registry.Key)
	if err != nil {
		return nil, err
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.keys[topicKey{topic, of.keyDigest}] = registered
	}, nil
}

// value registers the value's schema for a topic, unless that has been done.
func (s *schemas) value(ctx context.Context, topic string, of *recordSchemas) (registered *registry.Schema, err error) {
	s.mu.RLock()
	registered = of.values[topic]
	s.mu.RUnlock()
	if registered != nil {
		return registered, nil
	}
	if registered, err = s.register(ctx, topic, of.value, s.registry.Value); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	of.values[topic] = registered
	return registered, nil
}

// register has a topic's lanes share one request. Any failure holds the topic, since no action is at fault.
func (s *schemas) register(ctx context.Context, topic string, text []byte, request func(context.Context, string, *connect.Schema) (*registry.Schema, error)) (*registry.Schema, error) {
	registered, err, _ := s.registering.Do(topic+" "+string(text), func() (any, error) {
		var schema connect.Schema
		if err := json.Unmarshal(text, &schema); err != nil {
			return nil, err
		}
		return request(ctx, topic, &schema)
	})
	if err != nil {
		return nil, &sinks.Failure{Fault: sinks.BadSink, Err: fmt.Errorf("topic %s: %w", topic, err)}
	}
	return registered.(*registry.Schema), nil
}
