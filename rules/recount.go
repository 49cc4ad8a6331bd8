package rules

// Recounts reports whether a backfill of the rule takes the place of all that it has counted, as it does for windows by
// event time. It must then show every row of every table once, between BeginRecount and CompleteRecount. Any goroutine
// may call it. For other rules, the methods below do nothing.
func (e *Engine) Recounts(rule string) bool {
	return e.byName[rule] != nil && e.byName[rule].Recount != nil
}

// BeginRecount discards the rule's open windows, and lets none close. The token names the backfill, and is not empty.
func (e *Engine) BeginRecount(rule, token string) {
	if e.Recounts(rule) {
		e.runtime.Command(e.Clock(), []byte(token), func() { e.byName[rule].Recount.Begin(token) })
	}
}

// LacksRecount reports whether that backfill has to begin from its first row: it has not yet, or the rule was reset since.
func (e *Engine) LacksRecount(rule, token string) bool {
	return e.Recounts(rule) && !e.byName[rule].Recount.HasBegun(token)
}

// CompleteRecount follows the last row. The windows close at the next FollowBackfill.
func (e *Engine) CompleteRecount(rule, token string) {
	if e.Recounts(rule) {
		e.byName[rule].Recount.Complete(token)
	}
}

// FollowBackfill must be called when a rule's backfill has been stored or deleted. Its windows stay open in between.
func (e *Engine) FollowBackfill(rule, token string) {
	if e.Recounts(rule) {
		e.runtime.Command(e.Clock(), []byte(token), e.byName[rule].Recount.Follow)
	}
}
