package sinks

import "fmt"

// Shrink gives a dispatcher little memory, and reports each broken invariant of its loop.
func (d *Dispatcher) Shrink(memory, readBytes, laneBytes, largestAction int, report func(error)) {
	d.tuning.memory, d.tuning.readBytes, d.tuning.laneBytes = memory, readBytes, laneBytes
	// A turn of the loop may place the rest of a read, refill and read. Each action may bring a lane.
	const smallestAction = 250
	oneRead := (readBytes/smallestAction+1)*(actionOverhead+laneOverhead+32) + readBytes + largestAction
	d.tuning.inspect = func(r *run) {
		if err := r.check(memory + 3*oneRead); err != nil {
			report(err)
		}
	}
}

// check counts afresh what the loop keeps running totals of.
func (r *run) check(bound int) error {
	var holding, keeping, blocked, held, retrying, inFlight, overflown, asleep int
	for _, s := range r.streams {
		for _, l := range s.lanes {
			for i := range l.actions {
				holding += l.actions[i].footprint()
			}
			count := func(total *int, applies bool, amount int) {
				if applies {
					*total += amount
				}
			}
			count(&keeping, l.phase != idle, laneOverhead+len(s.name))
			count(&blocked, l.failures > 0, 1)
			count(&held, l.held, 1)
			count(&retrying, l.retrying, 1)
			count(&inFlight, l.phase == sending, 1)
			count(&overflown, l.overflowed, 1)
			count(&asleep, l.phase == resting, 1)
		}
	}
	counted := [...]int{holding, keeping, blocked, held, retrying, inFlight, overflown, asleep}
	kept := [...]int{r.holding, r.keeping, r.blocked, r.held, r.retrying, r.inFlight, len(r.overflown), len(r.resting)}
	if counted != kept {
		return fmt.Errorf("counted %v, but the totals are %v", counted, kept)
	}
	if holding+keeping > bound {
		return fmt.Errorf("holds %d bytes, over the bound of %d", holding+keeping, bound)
	}
	return nil
}
