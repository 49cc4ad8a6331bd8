package group

// signal wakes all who wait for a change. Its owner's mutex guards it.
type signal struct{ waiting chan struct{} }

// next returns a channel that the next raise closes.
func (s *signal) next() <-chan struct{} {
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	return s.waiting
}

func (s *signal) raise() {
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}
