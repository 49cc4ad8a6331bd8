package state

import (
	"encoding/json"
	"fmt"
)

// Load reads a JSON record into target, and reports whether there is one.
func Load[T any](store Store, key []byte, target *T) bool {
	value := store.Get(key)
	return value != nil && Decode(store, key, value, target)
}

// Decode is Load for a value that a scan found.
func Decode[T any](store Store, key, value []byte, target *T) bool {
	err := json.Unmarshal(value, target)
	if err != nil {
		store.Fail(fmt.Errorf("the record %q is damaged: %w", key, err))
	}
	return err == nil
}

// Save writes a JSON record. It suits what is written seldom.
func Save[T any](store Store, key []byte, record T) {
	value, err := json.Marshal(record)
	if err != nil {
		store.Fail(fmt.Errorf("encoding the record %q: %w", key, err))
		return
	}
	store.Set(key, value)
}
