package store

import (
	"encoding/json"
	"errors"
)

// Refusals returns what SetRefusals last stored.
func (q *Queue) Refusals() (byTopic map[string]int, err error) {
	record, err := get(q.store.db, sinkKey(refusalKeys, q.sink))
	if err != nil || record == nil {
		return nil, err
	}
	if err := json.Unmarshal(record, &byTopic); err != nil {
		return nil, damaged("a record of refusals cannot be read: %v", err)
	}
	return byTopic, nil
}

// SetRefusals stores how many actions in a row each topic has refused. It is durable with the next sync.
func (q *Queue) SetRefusals(byTopic map[string]int) error {
	record, err := json.Marshal(byTopic)
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := q.store.db.NewBatch()
	if err := errors.Join(err, batch.Set(sinkKey(refusalKeys, q.sink), record, nil)); err != nil {
		return err
	}
	return q.write(batch)
}
