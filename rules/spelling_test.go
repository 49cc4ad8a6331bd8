package rules_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// author writes random expressions. Authors with equal meaning seeds write expressions that mean the same, each in the
// words that its spelling picks.
type author struct {
	meaning *rand.Rand
	// With no spelling it writes the reference: in forms that no index serves, and that read whole rows.
	spelling *rand.Rand
	// narrow keeps the reference from reading whole rows, for rules where that means more firings.
	narrow bool
}

func (a *author) pick(choices ...string) string { return choices[a.meaning.IntN(len(choices))] }

// spell fills in one of several formats that mean the same. The first is the reference's.
func (a *author) spell(formats []string, parts ...any) string {
	if a.spelling == nil {
		return fmt.Sprintf(formats[0], parts...)
	}
	return fmt.Sprintf(formats[1+a.spelling.IntN(len(formats)-1)], parts...)
}

func (a *author) column(row, name string) string {
	reference := "[%s][0].%s"
	if a.narrow {
		reference = "%s.%s"
	}
	return a.spell([]string{reference, "%s.%s", "%s.%s", "%s?.%s", "%s[%q]", "(let r = %s; r.%s)"}, row, name)
}

func (a *author) anyColumn(rows ...string) string {
	return a.column(a.pick(rows...), a.pick("n", "d", "s", "at", "tags", "doc", "flag"))
}

func (a *author) number(rows ...string) string {
	switch row := a.pick(rows...); a.meaning.IntN(8) {
	case 0:
		return a.column(row, "doc") + ".n"
	case 1:
		return "len(" + a.column(row, "tags") + ")"
	default:
		return a.column(row, a.pick("id", "n", "n", "d"))
	}
}

var mirrored = map[string]string{"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

func (a *author) compare(left, op, right string) string {
	formats := []string{"(%[1]s %[2]s %[3]s ? true : false)", "%[1]s %[2]s %[3]s", "%[3]s " + mirrored[op] + " %[1]s"}
	if op == "==" {
		formats = append(formats, "%[1]s == %[3]s", "%[3]s == %[1]s", "!(%[1]s != %[3]s)")
	}
	return a.spell(formats, left, op, right)
}

func (a *author) nullTest(operand string) string {
	return a.compare(operand, a.pick("==", "!="), "null")
}

// relate compares a column of one of the rows with one of the others.
func (a *author) relate(rows, others []string, ops ...string) string {
	if name := a.pick("s", "at", "", "", "", ""); name != "" {
		return a.compare(a.column(a.pick(rows...), name), a.pick(ops...), a.column(a.pick(others...), name))
	}
	return a.compare(a.number(rows...), a.pick(ops...), a.number(others...))
}

func (a *author) test(rows ...string) string {
	ops := []string{"==", "==", "==", "!=", "<", "<=", ">", ">="}
	switch a.meaning.IntN(9) {
	case 0, 1:
		return a.nullTest(a.anyColumn(rows...))
	case 2:
		return a.compare(a.number(rows...), a.pick(ops...), a.pick("1", "2", "2.0"))
	case 3:
		return a.compare(a.column(a.pick(rows...), "s"), a.pick(ops...), a.pick(`"a"`, `""`))
	case 4:
		return a.compare(a.column(a.pick(rows...), "at"), a.pick(ops...), a.pick(`"2026-03-01"`, `timestamp("2026-03-01")`))
	case 5:
		return a.spell([]string{"(%[1]s in [1, 2] ? true : false)", "%[1]s in [2, 1]", "(%[1]s == 1 || 2 == %[1]s)"}, a.number(rows...))
	case 6:
		return a.spell([]string{"(%s in %s ? true : false)", "%s in %s"}, a.number(rows...), a.column(a.pick(rows...), "tags"))
	default:
		return a.relate(rows, rows, ops...)
	}
}

func (a *author) both(left, right string) string {
	return a.spell([]string{"%s && %s", "%s and %s", "%[2]s && %[1]s"}, left, right)
}

func (a *author) condition(rows ...string) string {
	switch a.meaning.IntN(5) {
	case 0:
		return a.both(a.test(rows...), a.test(rows...))
	case 1:
		return a.spell([]string{"(%s || %s)", "(%[2]s or %[1]s)", "!(!(%s) && !(%s))"}, a.test(rows...), a.test(rows...))
	default:
		return a.test(rows...)
	}
}

// join is a condition that ties a row to others.
func (a *author) join(row string, others ...string) string {
	tie := a.relate([]string{row}, others, "==", "==", "==", "<", ">=")
	if a.meaning.IntN(2) == 0 {
		return tie
	}
	return a.both(tie, a.test(row))
}

// value reads a row, or only tests it.
func (a *author) value(rows ...string) string {
	switch a.meaning.IntN(6) {
	case 0:
		return a.anyColumn(rows...)
	case 1:
		return a.number(rows...)
	case 2:
		return a.nullTest(a.pick(rows...))
	case 3:
		return a.nullTest("(" + a.column(a.pick(rows...), "n") + " ?? " + a.column(a.pick(rows...), "d") + ")")
	default:
		return a.test(rows...)
	}
}

// summary reads a list of rows.
func (a *author) summary(list string) string {
	switch a.meaning.IntN(6) {
	case 0:
		return a.spell([]string{"len(%s)", "count(%s)", "len(%s)"}, list)
	case 1:
		return a.spell([]string{"count(%s, %s)", "len(filter(%s, %s))", "count(%s, %s)"}, list, a.test("#"))
	case 2:
		return a.spell([]string{"any(%s, %s)", "!none(%s, %s)", "any(%s, %s)"}, list, a.test("#"))
	case 3:
		return a.value(a.spell([]string{"first(%s)", "first(%s)", "%s[0]"}, list))
	case 4:
		return a.spell([]string{"sum(%s, %s)", "sum(map(%s, %s))", "sum(%s, %s)"}, list, a.number("#"))
	default:
		return fmt.Sprintf("map(%s, %s)", list, a.value("#"))
	}
}

func (a *author) table() string { return a.pick("one", "two", "two", "bag", "repeats") }

// lookups returns the entries of with, which see the given rows, and an expression that reads them.
func (a *author) lookups(rows ...string) (with, data string) {
	byKey := a.compare(a.column("it", "id"), "==", a.number(rows...))
	with = fmt.Sprintf("single: {row: two, where: '%s'}, several: {rows: %s, where: '%s'}, computed: {value: '%s'}",
		byKey, a.table(), a.join("it", rows...), a.value("single"))
	return with, "[" + strings.Join([]string{a.value("single"), a.summary("several"), "computed"}, ", ") + "]"
}

// do ends a rule whose lookups and data see the given rows.
func (a *author) do(rows ...string) string {
	with, data := a.lookups(rows...)
	return fmt.Sprintf("with: {%s}, do: {sink: out, data: '[%s, %s]'}", with, a.value(rows...), data)
}
