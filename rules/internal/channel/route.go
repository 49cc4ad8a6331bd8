package channel

import (
	"fmt"
	"slices"

	"ecad/internal/config"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/tablecopy"
	"ecad/rules/internal/tablecopy/index"
)

// relations is a set of a channel's tables, its parameters, and a lookup's changed row.
type relations uint32

const mostRelations = 30

func (c *Channel) paramsBit() relations  { return 1 << len(c.from) }
func (c *Channel) changedBit() relations { return 2 << len(c.from) }

// test is one of the conditions that && joins.
type test struct {
	program *expr.Program
	needs   relations
	// narrows marks a part of a lookup's where. It only picks the results to look at, so it cannot fail them.
	narrows bool
}

// route is an order in which to join the other relations to one.
type route struct {
	tests []test // of the first alone
	steps []*step
}

// step joins one more relation: a table, or else the parameters.
type step struct {
	tests    []test
	relation *relation
	finder   *tablecopy.Finder

	index *paramsIndex
	plan  *index.Plan
	probe index.Probe
}

// planRoute takes next, at each step, the relation that an index ties best to those before it. The name is the first's.
func (c compiler) planRoute(name string, bound relations, tests []test, at config.Place) *route {
	r := &route{tests: decidedBy(tests, 0, bound)}
	r.tests = append(r.tests, slices.DeleteFunc(slices.Clone(tests), func(t test) bool { return t.needs != 0 })...)
	for all := c.changedBit() - 1; bound&all != all; {
		best, bestWorth := 0, -1
		for i := range len(c.from) + 1 {
			if bound&(1<<i) == 0 {
				if worth := c.worth(i, bound, tests); worth > bestWorth {
					best, bestWorth = i, worth
				}
			}
		}
		r.steps = append(r.steps, c.planStep(best, bound, tests, fmt.Sprintf("channel %s, from %s to ", c.rule.Name, name), at))
		bound |= 1 << best
	}
	return r
}

// decidedBy returns the tests that need one of the added relations, and nothing that is not bound then.
func decidedBy(tests []test, bound, added relations) []test {
	return slices.DeleteFunc(slices.Clone(tests), func(t test) bool { return t.needs&added == 0 || t.needs&^(bound|added) != 0 })
}

func (c compiler) question(next int, bound relations, tests []test) index.Question {
	q := index.Question{Row: c.params.slot, Bound: func(slot expr.Slot) bool { return c.needs[slot].relations&^bound == 0 }}
	if next < len(c.from) {
		q.Row = c.from[next].slot
	}
	for _, t := range tests {
		q.Where = append(q.Where, t.program)
	}
	return q
}

// worth ranks an equality above a range or a distance, that above a condition that only a scan can test, and that
// above none.
func (c compiler) worth(next int, bound relations, tests []test) int {
	ties := slices.DeleteFunc(decidedBy(tests, bound, 1<<next), func(t test) bool { return t.needs&bound == 0 })
	switch plan := index.Derive(c.question(next, bound, ties)); {
	case plan.Equalities() > 0:
		return 3
	case !plan.Scans():
		return 2
	}
	return min(len(ties), 1)
}

func (c compiler) planStep(next int, bound relations, tests []test, asker string, at config.Place) *step {
	s := &step{tests: decidedBy(tests, bound, 1<<next)}
	question := c.question(next, bound, s.tests)
	if next < len(c.from) {
		s.relation = c.from[next]
		s.finder = s.relation.copy.Finder(question)
		c.copies.Report(c.scope.Compiler, at, asker+s.relation.name, s.finder)
		return s
	}
	s.plan = index.Derive(question)
	s.index = c.subscriptions.indexFor(s.plan)
	how := "by an index on " + s.plan.String()
	if s.plan.Scans() {
		how = "by a scan of all distinct parameters"
	}
	c.copies.Searches = append(c.copies.Searches, tablecopy.Search{At: at, Asker: asker + "params", Table: "the subscriptions", How: how})
	if !s.plan.Selective() && len(c.params.names) > 0 {
		c.scope.Warnings.Add(at, "%sparams: no index fits, so each search scans the subscriptions; if they are many, have where compare a parameter with ==, in, <, > or a distance, joined by &&", asker)
	}
	return s
}

// place is where to point at for what concerns where.
func (c compiler) place() config.Place {
	if c.source.Where != nil {
		return c.source.Where.At
	}
	return c.source.At
}

func (c compiler) planFrom(i int) {
	if c.fromRoutes == nil {
		c.fromRoutes = make([]*route, len(c.from))
	}
	c.fromRoutes[i] = c.planRoute(c.from[i].name, 1<<i, c.where, c.place())
}

func (c compiler) planFromParams() {
	c.paramsRoute = c.planRoute("params", c.paramsBit(), c.where, c.place())
}
