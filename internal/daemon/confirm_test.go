package daemon

import (
	"fmt"
	"testing"

	"ecad/change"
)

type place int

func (p place) String() string                    { return fmt.Sprint(int(p)) }
func (p place) Token() string                     { return p.String() }
func (p place) Reached(mark change.Position) bool { return p >= mark.(place) }

func TestAPositionIsNeverConfirmedBeforeItsActions(t *testing.T) {
	var c confirmer
	const count = 10 * mostCheckpoints
	for i := 1; i <= count; i++ {
		c.add(checkpoint{place(i), uint64(10 * i)})
	}
	if len(c.waiting) > mostCheckpoints {
		t.Errorf("%d checkpoints are kept", len(c.waiting))
	}
	c.pass(9)
	if c.confirmed() != nil {
		t.Errorf("confirmed %v before any delivery", c.confirmed())
	}
	for delivered := 10; delivered <= 10*count; delivered += 5 {
		c.pass(uint64(delivered))
		if int(c.confirmed().(place)) > delivered/10 {
			t.Fatalf("confirmed %v with %d delivered", c.confirmed(), delivered)
		}
	}
	if c.confirmed() != place(count) {
		t.Errorf("confirmed %v with all delivered", c.confirmed())
	}
}

func TestPositionsFromBeforeAGapAreNeverConfirmed(t *testing.T) {
	var c confirmer
	c.add(checkpoint{place(900), 1})
	c.add(checkpoint{place(950), 2})
	c.pass(1)
	c.suspend()
	if c.confirmed() != nil {
		t.Errorf("confirmed %v inside a gap", c.confirmed())
	}
	c.resume(checkpoint{place(5), 2})
	c.pass(1)
	if c.confirmed() != nil {
		t.Errorf("confirmed %v with an action left", c.confirmed())
	}
	c.pass(2)
	if c.confirmed() != place(5) {
		t.Errorf("confirmed %v, want 5", c.confirmed())
	}
}
