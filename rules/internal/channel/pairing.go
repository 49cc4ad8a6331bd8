package channel

import "slices"

// mostUnpaired bounds the memory that one key takes. Past it, an update may be told as a removal and an addition.
const mostUnpaired = 1024

// pairing finds the updates of rows whose key may repeat. The ledger tells such rows apart by their content, so it
// has an update as one result that went and another that came under the same key.
type pairing struct {
	visit      func(*entry)
	key        string // the rows' keys and the parameters
	went, came []entry
}

// add takes the entries in the order of their keys.
func (p *pairing) add(e *entry) {
	if e.rowsAt == len(e.key) {
		p.visit(e)
		return
	}
	if e.key[:e.rowsAt] != p.key || len(p.went)+len(p.came) == mostUnpaired {
		p.flush()
		p.key = e.key[:e.rowsAt]
	}
	switch {
	case e.before.exists() && e.after.state == absent:
		p.went = append(p.went, *e)
	case !e.before.exists() && e.after.state != absent:
		p.came = append(p.came, *e)
	default:
		p.visit(e)
	}
}

// flush first pairs the results that are as they were, since those are no news.
func (p *pairing) flush() {
	var changed []entry
	for _, e := range p.came {
		if at := slices.IndexFunc(p.went, func(gone entry) bool { return gone.before == e.after }); at >= 0 {
			p.visitPair(at, &e)
		} else {
			changed = append(changed, e)
		}
	}
	for _, e := range changed {
		if len(p.went) > 0 {
			p.visitPair(0, &e)
		} else {
			p.visit(&e)
		}
	}
	for i := range p.went {
		p.visit(&p.went[i])
	}
	p.went, p.came = p.went[:0], p.came[:0]
}

func (p *pairing) visitPair(went int, came *entry) {
	came.before = p.went[went].before
	p.went = slices.Delete(p.went, went, went+1)
	p.visit(came)
}
