package rules

import "ecad/rules/internal/runtime"

// Prune drops the state of the keys that Host.Shard does not own. Call it right after Start, on the state of a shard
// that had more keys. pause may Flush and commit. If it is cut off, the next Engine must do it again.
func (e *Engine) Prune(pause func()) { e.runtime.Prune(pause) }

// Placement says where a rule or a channel goes when there are shards. It has either By or WhyWhole.
type Placement struct {
	Kind string `json:"kind"` // rule or channel
	Name string `json:"name"`
	// By names the key by which it is spread.
	By string `json:"spread_by,omitempty"`
	// WhyWhole says why it lives on the first shard alone.
	WhyWhole string `json:"whole_because,omitempty"`
}

// How puts the placement in words.
func (p Placement) How() string {
	if p.WhyWhole != "" {
		return "whole on shard 0: " + p.WhyWhole
	}
	return "spread by " + p.By
}

// Placements lists the rules in file order, and then the channels. Any goroutine may call it.
func (e *Engine) Placements() []Placement {
	placements := make([]Placement, len(e.runtime.Rules))
	for i, r := range e.runtime.Rules {
		placements[i] = e.placementOf(r)
	}
	return placements
}

func (e *Engine) placementOf(r *runtime.Rule) Placement {
	p := Placement{Kind: "rule", Name: r.Name, By: e.runtime.Secrets.Conceal(r.SpreadBy), WhyWhole: e.runtime.Secrets.Conceal(r.WhyWhole)}
	if e.channels[r.Name] != nil {
		p.Kind, p.By = "channel", "subscription"
	}
	if p.WhyWhole != "" {
		p.By = ""
	}
	return p
}
