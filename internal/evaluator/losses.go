package evaluator

import "ecad/internal/config"

// Losses lists what a switch would discard because of ResetChanged. The rest of those rules' state stays.
func (e *Evaluator) Losses(s Switch) (losses []config.Loss) {
	if s.ResetChanged {
		e.flush()
		losses = s.Plan.Engine.Losses(e.writer)
	}
	return losses
}

func (e *Evaluator) reportLosses(s Switch, losses []config.Loss) {
	for _, loss := range losses {
		e.options.Log.Warn("--reset-changed: discarded the state that this config cannot take over", "rule", loss.Rule, "held", loss.Held)
		if loss.Remedy != "" {
			e.options.Log.Warn(loss.Remedy, "rule", loss.Rule)
		}
	}
	if s.Discarded != nil {
		s.Discarded(losses)
	}
}
