package evaluator

import "fmt"

// Loss is state that a switch with ResetChanged discards.
type Loss struct {
	Rule string `json:"rule"`
	Held string `json:"held"`
}

func (l Loss) String() string { return fmt.Sprintf("the state of %s (%s)", l.Rule, l.Held) }

// Losses lists what a switch would discard because of ResetChanged. The rest of those rules' state stays.
func (e *Evaluator) Losses(s Switch) (losses []Loss) {
	if s.ResetChanged {
		e.flush()
		s.Plan.Engine.EachLoss(e.writer, func(rule, held string) { losses = append(losses, Loss{rule, held}) })
	}
	return losses
}

func (e *Evaluator) reportLosses(s Switch, losses []Loss) {
	for _, loss := range losses {
		e.options.Log.Warn("--reset-changed: discarded the state that this config cannot take over", "rule", loss.Rule, "held", loss.Held)
	}
	if s.Discarded != nil {
		s.Discarded(losses)
	}
}
