package placement

import "fmt"

// joinByEvents keeps whole the rules that emit, and those that take what they emit: an event never leaves its shard.
func joinByEvents(rules []Rule) {
	emitters, emitterInLog := map[string]string{}, ""
	for _, r := range rules {
		for _, a := range r.actions() {
			if a.Emit == "" {
				continue
			}
			r.keepWhole("it emits " + a.Emit)
			emitters[a.Emit] = r.Name
			if r.Kind != "event" {
				emitterInLog = r.Name
			}
		}
	}
	for _, r := range rules {
		for _, selector := range r.Source.On.Selectors() {
			if event := selector.Event.Value; emitters[event] != "" {
				r.keepWhole(fmt.Sprintf("it takes the event %s, which %s emits", event, emitters[event]))
			}
		}
		// Its ids hold the cycle's last event, which on the first shard may be one that a transaction's rows have caused.
		if r.Kind == "trailing" && r.Source.On.Event.Value != "" && emitterInLog != "" {
			r.keepWhole(fmt.Sprintf("with advance: each, its ids depend on what %s emits in the same transaction", emitterInLog))
		}
	}
}
