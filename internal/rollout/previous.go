package rollout

import (
	"slices"

	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/internal/refusal"
)

// recallPrevious returns the rules that ran last, as they may run now: with the present sinks, and without the
// columns that have been redacted since.
func recallPrevious(next *plan.Plan, remembered []byte) (*config.Config, error) {
	previous, mistakes := next.Config.Recall(remembered)
	if err := mistakes.Err(); err != nil {
		return nil, err
	}
	for _, entry := range next.Config.Tables {
		at := slices.IndexFunc(previous.Tables, func(old config.Entry[config.Table]) bool {
			return next.Schema.Find(old.Name) == next.Schema.Find(entry.Name)
		})
		if at < 0 {
			at, previous.Tables = len(previous.Tables), append(previous.Tables, config.Entry[config.Table]{Name: entry.Name, At: entry.At})
		}
		table := &previous.Tables[at].Value
		for _, column := range entry.Value.Redact {
			if !slices.Contains(config.Values(table.Redact), column.Value) {
				table.Redact = append(table.Redact, column)
			}
		}
		table.Reveal = slices.DeleteFunc(table.Reveal, func(column config.Located[string]) bool {
			return slices.Contains(config.Values(table.Redact), column.Value)
		})
	}
	for _, rule := range previous.Rules {
		for _, action := range slices.Concat(rule.Do, rule.Resolve) {
			if sink, found := previous.Sinks.Get(action.Sink.Value); found && action.IsWrite() != (sink.SQL != nil) {
				mistakes.Add(action.At, "the sink %s has changed to or from sql", action.Sink.Value)
			}
		}
	}
	return previous, mistakes.Err()
}

// refuseLateRedaction is for a plan that must wait for copies, while the running rules would go on sending
// what it redacts.
func refuseLateRedaction(old, next *plan.Plan) error {
	before, after := old.TableSettings(), next.TableSettings()
	for _, table := range old.Engine.Watched() {
		for _, column := range after[table].Redact {
			if !slices.Contains(before[table].Redact, column) {
				return refusal.New(refusal.ErrConflict, "the running rules would go on seeing %s of %s until the log reaches the new copies; "+
					"reload with only the change to redact first, or restart ecad", column, table)
			}
		}
	}
	return nil
}
