package ruletest

import (
	"fmt"
	"slices"
	"strings"

	"ecad/internal/authoring/sandbox"
	"ecad/internal/config"
)

// maxLines bounds each side of a diff.
const maxLines = 20

// judge compares all that a step made with all that it expects.
func (s *step) judge(outputs []sandbox.Output, settings *config.Config) *Failure {
	var actions, letters []output
	for _, made := range outputs {
		if o := readOutput(made, settings); o.dead {
			letters = append(letters, o)
		} else {
			actions = append(actions, o)
		}
	}
	var v verdict
	compare(&v, "action", s.Expect, actions, s.AnyOrder)
	compare(&v, "dead letter", s.Dead, letters, s.AnyOrder)
	if v.faults == nil {
		return nil
	}
	return &Failure{At: s.At.String(), Message: strings.Join(v.faults, ", "), Diff: v.diff}
}

type verdict struct{ faults, diff []string }

func (v *verdict) count(n int, noun, fault string) {
	if n > 1 {
		noun += "s"
	}
	if n > 0 {
		v.faults = append(v.faults, fmt.Sprintf("%d %s %s", n, fault, noun))
	}
	if n > maxLines {
		v.diff = append(v.diff, fmt.Sprintf("  … and %d more %s %s", n-maxLines, fault, noun))
	}
}

func compare[E expectation](v *verdict, noun string, want []E, got []output, anyOrder bool) {
	fits := func(w, g int) bool { return want[w].difference(got[g]) == "" }
	inOrder := 0
	for inOrder < min(len(want), len(got)) && fits(inOrder, inOrder) {
		inOrder++
	}
	if inOrder == len(want) && inOrder == len(got) {
		return
	}
	partners := pair(len(want), len(got), fits)
	var missing []E
	var surplus []output
	for w := range want {
		if !slices.Contains(partners, w) {
			missing = append(missing, want[w])
		}
	}
	for g, w := range partners {
		if w < 0 {
			surplus = append(surplus, got[g])
		}
	}
	if missing == nil && surplus == nil && !anyOrder {
		v.faults = append(v.faults, "the "+noun+"s came in another order (to allow that, add any_order: true)")
		v.diff = append(v.diff, fmt.Sprintf("  as number %d:", inOrder+1), "- "+want[inOrder].String(), "+ "+got[inOrder].String())
	}
	shown := 0
	unshown := slices.Clone(surplus)
	for _, e := range missing[:min(len(missing), maxLines)] {
		v.diff = append(v.diff, "- "+e.String())
		if at := slices.IndexFunc(unshown, func(o output) bool { return o.rule == e.ruleName() }); at >= 0 {
			v.diff = append(v.diff, "+ "+unshown[at].String(), "  "+e.difference(unshown[at]))
			unshown, shown = slices.Delete(unshown, at, at+1), shown+1
		}
	}
	for _, o := range unshown[:min(len(unshown), maxLines-shown)] {
		v.diff = append(v.diff, "+ "+o.String())
	}
	v.count(len(missing), noun, "missing")
	v.count(len(surplus), noun, "unexpected")
}

// pair returns for each output the expectation that it meets, or -1, with as many pairs as can be: a wildcard gives
// way to an expectation that only its output fits. It begins with the pairs that are in order.
func pair(expectations, outputs int, fits func(w, g int) bool) []int {
	partners := slices.Repeat([]int{-1}, outputs)
	var left []int
	for w := range expectations {
		if w < outputs && fits(w, w) {
			partners[w] = w
		} else {
			left = append(left, w)
		}
	}
	var tried []bool
	var place func(w int) bool
	place = func(w int) bool {
		for _, free := range []bool{true, false} {
			for g := range partners {
				if partners[g] < 0 != free || tried[g] || !fits(w, g) {
					continue
				}
				tried[g] = true
				if free || place(partners[g]) {
					partners[g] = w
					return true
				}
			}
		}
		return false
	}
	for _, w := range left {
		tried = make([]bool, outputs)
		place(w)
	}
	return partners
}
