package main

import (
	"fmt"
	"strings"
)

// The deadlines are in no order, since account is not.
const deadlineRules = `rules:
  - name: due
    on: {table: events}
    when: new.tenant >= 0
    at: new.at + duration("36500d") + duration(new.account)
    do: {sink: out, data: new.id}
`

// manyDeadlines sets a deadline for each row. One edit then calls half of them off, and another puts the rest in the past.
func manyDeadlines(s *site) {
	s.createEvents("events")
	in, rows := s.instance(deadlineRules), s.size(hugeRows)
	edit := func(old, new string) { must(in.SetBody(strings.Replace(in.Config.Body, old, new, 1))) }
	s.insertBulk("events", 0, rows, rowsPerEventSecond)
	opening := in.drain(0)
	daemon := in.start()
	in.requireTimers(rows)
	must(daemon.Stop())
	reportMemory(fmt.Sprintf("%s deadlines, set at %s: memory", countOf(rows), perSecond(rows, opening.wall)), opening.memory, 256)

	edit("new.tenant >= 0", "new.tenant >= 500")
	retest := in.drain(0)
	reportMemory(fmt.Sprintf("… an edit of `when` tests them anew at %s", perSecond(rows, retest.wall)), retest.memory, 256)

	edit(`+ duration("36500d")`, `- duration("36500d")`)
	firing := in.drain(rows / 2)
	reportMemory(fmt.Sprintf("… an edit of `at` moves the remaining half, and they fire at %s", perSecond(rows/2, firing.wall)), firing.memory, 256)
}
