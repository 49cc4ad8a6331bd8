package window_test

import (
	"testing"
	"time"
)

func TestEachCountsAnEventJustAheadOfTheClock(t *testing.T) {
	w := start(t, rule("r", timed+", size: 10m, advance: each", "[g, n, window.end]"))
	w.insert("a 1 11:50:10", "b 1 11:50:10")
	w.expect("r [a,1,11:50:10]", "r [b,1,11:50:10]")
	w.insert("a 1 12:00:00.2")
	w.insert("a 1 12:00:00.1")
	w.insert("a 1 12:00:30", "a 1 12:00:00")
	w.expect("r [a,2,12:00:00.2]", "r [a,3,12:00:00.2]", "r [a,4,12:00:30]")

	// Neither those nor a row from the far future cost another group an event.
	w.insert("b 1 23:00:00")
	w.insert("b 1 11:50:01")
	w.expect("r [b,1,12:00:00]", "r [b,2,12:00:00]")
}

func TestEachCountsAnEventBehindOneThatIsAhead(t *testing.T) {
	w := start(t, rule("r", timed+", size: 10s, advance: each", "[n, window.end]"))
	w.insert("a 1 12:00:50")
	w.insert("a 1 12:00:00")
	w.expect("r [1,12:00:50]", "r [1,12:00:00]")
}

func TestForDropsAGroupThatHasEmptied(t *testing.T) {
	w := start(t, rule("r", counted+", size: 1m, advance: each", "[g, n]", "for: 90s"))
	w.insert("a", "b")
	w.wait(45 * time.Second)
	w.insert("b")
	w.wait(time.Hour)
	w.expect("r [b,2]")
}
