package window

import (
	"math"
	"slices"

	"ecad/rules/internal/expr"
)

// plan is what a member's having and top allow a close to leave out.
type plan struct {
	made   bool
	wanted int
	room   int // for leaders
	// filters means that having depends on the group alone, so it can be tested before sorting.
	filters bool
	// reusable means that a group that has not changed keeps its rank.
	reusable bool
	// monotone means that no group gains by losing events, so long as the totals in floors and rank are not erratic.
	monotone bool
	floors   []floor
	rank     *floor
}

// floor is the least that a group needs of a total, or with no column, of rows.
type floor struct {
	column *column
	least  float64
}

func (m *member) makePlan() plan {
	p := plan{made: true, wanted: math.MaxInt, room: limits.leaders, monotone: true}
	having := m.rule.When
	p.filters = having != nil && m.rule.Missed == nil && m.fields.isPure(having)
	p.reusable = m.size > m.share.advance && (m.rank == nil || m.inner.isPure(m.rank))
	if m.rank != nil {
		p.wanted, p.room = m.top, min(2*min(m.top, p.room)+limits.spareLeaders, p.room)
		p.rank = m.floorOn(m.inner.callOf(m.rank))
		p.monotone = p.rank != nil
	}
	if !p.filters {
		return p
	}
	for _, test := range having.Conjuncts() {
		if f := m.floorOf(test); f != nil {
			p.floors = append(p.floors, *f)
		} else {
			p.monotone = false
		}
	}
	return p
}

// floorOf understands tests like hits > 10.
func (m *member) floorOf(test *expr.Program) *floor {
	op, left, right, ok := test.Comparison()
	if !ok || op != ">" && op != ">=" {
		return nil
	}
	f := m.floorOn(m.fields.callOf(left))
	least, constant := right.Constant()
	if f == nil || !constant || !least.IsNumber() {
		return nil
	}
	f.least = least.Float()
	return f
}

// floorOn returns nil unless the call's result never rises as events leave.
func (m *member) floorOn(call int) *floor {
	if call < 0 {
		return nil
	}
	switch m.calls[call].Function {
	case "count", "distinct":
		return &floor{}
	case "sum":
		if m.calls[call].Argument.Type().Fits(expr.Number) {
			return &floor{column: m.sources[call][0]}
		}
	}
	return nil
}

func (p *plan) onlyShrinks() bool {
	erratic := func(f floor) bool { return f.column != nil && f.column.erratic }
	return p.monotone && !slices.ContainsFunc(p.floors, erratic) && (p.rank == nil || !erratic(*p.rank))
}
