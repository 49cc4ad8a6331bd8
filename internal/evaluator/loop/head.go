package loop

import (
	"context"

	"ecad/internal/evaluator"
)

// AtHead runs a function, as a step, once all that was committed before the call is evaluated, and the clock has
// reached the call.
func (l *Loop) AtHead(ctx context.Context, then func(*evaluator.Evaluator) error) error {
	return l.tick(ctx, then)
}
