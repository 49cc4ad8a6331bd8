package expr

import (
	"errors"
	"fmt"
	"regexp"
	resyntax "regexp/syntax"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"
)

// A match takes up to the pattern's size times the text's length, and mostly far less. Package regexp does not tell how
// much, so it gets matches until their worst cases add up to maxUncountedStates. Later ones are run here, and counted.
const (
	maxUncountedStates = 10_000_000
	statesPerUnit      = 4

	unitsPerInstruction = 20 // to compile
	// A pattern from the data that is larger than this is not kept from one evaluation to the next.
	maxKeptInstructions = 100_000
)

// pattern is a compiled regular expression.
type pattern struct {
	*regexp.Regexp
	size    int // about its number of instructions
	effort  int // that compiling it takes
	program func() *resyntax.Prog
}

func (c *compiler) matches(n *node) {
	source, isConstant := n.args[1].constantText()
	if isConstant {
		compiled, err := compilePattern(source, func(int) error { return nil })
		if err != nil {
			c.errorf(n.args[1].at, "%v", err)
		}
		c.textTest(n, func(f *Frame, text, _ string) (bool, error) { return f.match(compiled, text), nil })
		return
	}
	var latest atomic.Pointer[pattern] // goroutines may share the program
	c.textTest(n, func(f *Frame, text, source string) (matched bool, err error) {
		compiled := f.spent.patterns[n]
		if compiled == nil || f.compareText(compiled.String(), source) != 0 {
			// A pattern that an earlier evaluation compiled costs as much, so that a replay fails at the same place.
			if compiled = latest.Load(); compiled != nil && compiled.String() == source {
				err = f.chargeEffort(compiled.effort)
			} else if compiled, err = compilePattern(strings.Clone(source), f.chargeEffort); err == nil && compiled.size <= maxKeptInstructions {
				latest.Store(compiled)
			}
			if err != nil {
				return false, err
			}
			if f.spent.patterns == nil {
				f.spent.patterns = map[*node]*pattern{}
			}
			f.spent.patterns[n] = compiled
		}
		return f.match(compiled, text), nil
	})
}

// compilePattern has each stage paid for before it begins.
func compilePattern(source string, charge func(units int) error) (*pattern, error) {
	if len(source) > maxPatternBytes {
		return nil, errors.New("the regular expression is longer than 64 KiB")
	}
	parsing := parsingEffort(source)
	if err := charge(parsing); err != nil {
		return nil, err
	}
	tree, err := resyntax.Parse(source, resyntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("invalid regular expression: %s", abbreviate(strings.TrimPrefix(err.Error(), "error parsing regexp: ")))
	}
	size, ranges := instructions(tree)
	compiling := size * unitsPerInstruction
	if size < 1000 { // package regexp then tries to make it one-pass, with a copy of each class
		compiling += ranges / 4
	}
	if err := charge(compiling); err != nil {
		return nil, err
	}
	compiled, err := regexp.Compile(source)
	return &pattern{compiled, size, parsing + compiling, sync.OnceValue(func() *resyntax.Prog {
		tree, _ := resyntax.Parse(source, resyntax.Perl)
		program, _ := resyntax.Compile(tree.Simplify())
		return program
	})}, err
}

var (
	ignoresCase = regexp.MustCompile(`\(\?[msU]*i`)
	wideRange   = regexp.MustCompile(`-(?:\\x\{([[:xdigit:]]+)\}|([^\x00-\x7f]))`)
)

// parsingEffort knows the two slow parts: a Unicode class, and a range that is folded character by character.
func parsingEffort(source string) int {
	const unitsPerByte, unitsPerClass, lastFolded = 10, 4000, 0x1e943
	units := unitsPerByte*len(source) + unitsPerClass*(strings.Count(source, `\p`)+strings.Count(source, `\P`))
	if !strings.Contains(source, "(?") || !ignoresCase.MatchString(source) {
		return units
	}
	for _, end := range wideRange.FindAllStringSubmatch(source, -1) {
		last, _ := utf8.DecodeRuneInString(end[2])
		if code, err := strconv.ParseInt(end[1], 16, 32); err == nil {
			last = rune(code)
		}
		units += 3 * min(int(last), lastFolded)
	}
	return units
}

// instructions estimates how many a pattern compiles to, and how many bounds their classes have in all.
func instructions(tree *resyntax.Regexp) (count, ranges int) {
	count = 1
	if tree.Op == resyntax.OpCharClass {
		ranges = len(tree.Rune)
	} else {
		count += len(tree.Rune)
	}
	for _, part := range tree.Sub {
		partCount, partRanges := instructions(part)
		count, ranges = count+partCount, ranges+partRanges
	}
	if tree.Op == resyntax.OpRepeat {
		times := max(tree.Min+1, tree.Max)
		return count * times, ranges * times
	}
	return count, ranges
}

// match is cut short at the limit of effort.
func (f *Frame) match(p *pattern, text string) bool {
	f.spent.matches++
	if worst := p.size * (len(text) + 1); worst <= maxUncountedStates-f.spent.uncountedStates {
		f.spent.uncountedStates += worst
		return p.MatchString(text)
	}
	if f.matcher == nil {
		f.matcher = &matcher{}
	}
	m := f.matcher
	m.program, m.visits = p.program(), 0
	matched := m.run(text, (maxEffort-f.spent.effort)*statesPerUnit)
	f.spent.effort += 1 + m.visits/statesPerUnit
	m.program = nil
	return matched
}

// matcher follows every path through a program at once, a character at a time, and counts the states that it visits.
type matcher struct {
	program *resyntax.Prog
	visits  int

	place            uint64   // counts the places in all texts so far
	visitedAt        []uint64 // by state
	arrived, reading []uint32 // the states at this place, and those that they lead to which read a character
}

func (m *matcher) run(text string, maxVisits int) bool {
	if len(m.visitedAt) < len(m.program.Inst) {
		m.visitedAt = make([]uint64, len(m.program.Inst))
	}
	prefix, _ := m.program.Prefix()
	isAnchored := m.program.StartCond()&resyntax.EmptyBeginText != 0
	m.arrived = m.arrived[:0]
	for at, before := 0, rune(-1); m.visits <= maxVisits; {
		if len(m.arrived) == 0 && isAnchored && at > 0 {
			return false
		}
		if len(m.arrived) == 0 && prefix != "" {
			skipped := strings.Index(text[at:], prefix)
			if skipped < 0 {
				return false
			}
			at += skipped // before is not looked at, since the pattern begins with a character
		}
		next, width := utf8.DecodeRuneInString(text[at:])
		if width == 0 {
			next = -1
		}
		m.arrived = append(m.arrived, uint32(m.program.Start))
		if matched := m.follow(before, next); matched || width == 0 {
			return matched
		}
		for _, state := range m.reading {
			if inst := &m.program.Inst[state]; inst.MatchRune(next) {
				m.arrived = append(m.arrived, inst.Out)
			}
		}
		at, before, m.visits = at+width, next, m.visits+1+len(m.reading)
	}
	return false
}

// follow empties arrived into reading, and reports whether one of the states on the way is a match.
func (m *matcher) follow(before, next rune) bool {
	m.place, m.reading = m.place+1, m.reading[:0]
	for len(m.arrived) > 0 {
		state := m.arrived[len(m.arrived)-1]
		m.arrived = m.arrived[:len(m.arrived)-1]
		if m.visitedAt[state] == m.place {
			continue
		}
		m.visitedAt[state] = m.place
		m.visits++
		switch inst := &m.program.Inst[state]; inst.Op {
		case resyntax.InstMatch:
			return true
		case resyntax.InstFail:
		case resyntax.InstAlt, resyntax.InstAltMatch:
			m.arrived = append(m.arrived, inst.Out, inst.Arg)
		case resyntax.InstNop, resyntax.InstCapture:
			m.arrived = append(m.arrived, inst.Out)
		case resyntax.InstEmptyWidth:
			if resyntax.EmptyOp(inst.Arg)&^resyntax.EmptyOpContext(before, next) == 0 {
				m.arrived = append(m.arrived, inst.Out)
			}
		default:
			m.reading = append(m.reading, state)
		}
	}
	return false
}
