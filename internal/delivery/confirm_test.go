package delivery

import (
	"fmt"
	"testing"

	"ecad/change"
	"ecad/internal/evaluator"
)

type place int

func (p place) String() string                     { return fmt.Sprint(int(p)) }
func (p place) Token() string                      { return p.String() }
func (p place) Reached(other change.Position) bool { return p >= other.(place) }

func TestAPositionIsNeverConfirmedBeforeItsActions(t *testing.T) {
	var c Confirmer
	const count = 10 * maxCheckpoints
	for i := 1; i <= count; i++ {
		c.Add(evaluator.Checkpoint{Position: place(i), Sequence: uint64(10 * i)})
	}
	if len(c.waiting) > maxCheckpoints {
		t.Errorf("%d checkpoints are kept", len(c.waiting))
	}
	c.pass(9)
	if c.Confirmed() != nil {
		t.Errorf("confirmed %v before any delivery", c.Confirmed())
	}
	for delivered := 10; delivered <= 10*count; delivered += 5 {
		c.pass(uint64(delivered))
		if int(c.Confirmed().(place)) > delivered/10 {
			t.Fatalf("confirmed %v with %d delivered", c.Confirmed(), delivered)
		}
	}
	if c.Confirmed() != place(count) {
		t.Errorf("confirmed %v with all delivered", c.Confirmed())
	}
}

func TestPositionsFromBeforeAGapAreNeverConfirmed(t *testing.T) {
	var c Confirmer
	c.Add(evaluator.Checkpoint{Position: place(900), Sequence: 1})
	c.Add(evaluator.Checkpoint{Position: place(950), Sequence: 2})
	c.pass(1)
	c.Suspend()
	if c.Confirmed() != nil {
		t.Errorf("confirmed %v inside a gap", c.Confirmed())
	}
	c.Add(evaluator.Checkpoint{Position: place(5), Sequence: 2, AfterGap: true})
	c.pass(1)
	if c.Confirmed() != nil {
		t.Errorf("confirmed %v with an action left", c.Confirmed())
	}
	c.pass(2)
	if c.Confirmed() != place(5) {
		t.Errorf("confirmed %v, want 5", c.Confirmed())
	}
}
