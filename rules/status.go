package rules

import (
	"maps"
	"time"

	"ecad/internal/state"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

// Status describes one rule.
type Status struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`
	Enabled bool   `json:"enabled"`
	runtime.Counts
	// Holding has the gauges of what the rule stores between transactions, such as timers, by name.
	Holding map[string]int64 `json:"holding,omitempty"`
}

// Status describes the rules of a started Engine, in file order. Any goroutine may call it.
func (e *Engine) Status() []Status {
	statuses := make([]Status, len(e.runtime.Rules))
	for i, r := range e.runtime.Rules {
		statuses[i] = Status{Name: r.Name, Kind: r.Kind, Enabled: r.Enabled, Counts: r.Counts(), Holding: r.Gauges()}
	}
	return statuses
}

// StoredStatus is Status for an Engine that was not started.
func (e *Engine) StoredStatus(store state.Store) []Status {
	statuses, gauges := e.Status(), keyspace.StoredGauges(store)
	for i := range statuses {
		statuses[i].Counts = runtime.StoredCounts(store, statuses[i].Name)
		maps.Copy(statuses[i].Holding, gauges[statuses[i].Name])
	}
	return statuses
}

// StoredClock returns the log's clock as it was last stored, or the zero time.
func StoredClock(store state.Store) time.Time { return keyspace.StoredClock(store) }
