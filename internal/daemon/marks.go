package daemon

import (
	"context"
	"slices"

	"ecad/change"
)

// mark is work for an exact place in the log: after every transaction before its position, and before all others.
type mark struct {
	position change.Position
	run      func() error // in the evaluator's turn; an error is fatal
	done     chan struct{}
}

// due reports whether the evaluator is at a position. next is the end of the transaction about to be applied, if any.
func (p *Daemon) due(position, next change.Position) bool {
	return p.position.Reached(position) || next != nil && !position.Reached(next)
}

// runDue runs the commands and marks that come before next. Commands go first, since a tick must not fire a timer
// that an earlier event would have cancelled.
func (p *Daemon) runDue(next change.Position) {
	p.settleRedactions(next)
	p.succeedIfDue(next)
	if p.failure != nil {
		return
	}
	p.runCommands(next)
	for i := 0; i < len(p.marks) && p.failure == nil && !p.restart; {
		if m := p.marks[i]; p.due(m.position, next) {
			p.marks = slices.Delete(p.marks, i, i+1)
			p.fail(m.run())
			close(m.done)
		} else {
			i++
		}
	}
}

// addMark needs the turn.
func (p *Daemon) addMark(position change.Position, run func() error) *mark {
	m := &mark{position: position, run: run, done: make(chan struct{})}
	p.marks = append(p.marks, m)
	return m
}

// await returns once the mark has run. After an error, it never will.
func (p *Daemon) await(ctx context.Context, m *mark) error {
	select {
	case <-m.done:
		return nil
	case <-ctx.Done():
	}
	p.turn <- struct{}{}
	defer func() { <-p.turn }()
	p.marks = slices.DeleteFunc(p.marks, func(other *mark) bool { return other == m })
	return context.Cause(ctx)
}

// at runs a function when the stream reaches a position, or at once if it is past it.
func (p *Daemon) at(ctx context.Context, position change.Position, run func() error) error {
	var m *mark
	if err := p.inTurn(ctx, func() error { m = p.addMark(position, run); return nil }); err != nil {
		return err
	}
	return p.await(ctx, m)
}

// hold keeps the evaluator from reading on. release runs a function, if given, in the turn that ends the hold.
func (p *Daemon) hold(ctx context.Context) (release func(last func()), err error) {
	err = p.inTurn(ctx, func() error { p.holds++; return nil })
	return func(last func()) {
		p.turn <- struct{}{}
		p.holds--
		if last != nil {
			last()
		}
		<-p.turn
		signal(p.wake)
	}, err
}
