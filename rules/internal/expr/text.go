package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"ecad/change"
)

var substringTests = map[string]func(text, part string) bool{
	"contains": strings.Contains, "startsWith": strings.HasPrefix, "endsWith": strings.HasSuffix,
}

func (c *compiler) substring(n *node) {
	if n.name == "contains" && n.args[0].typ.is(change.ListKind) {
		c.errorf(n.at, "contains searches text; for a list, write item in list")
		return
	}
	test := substringTests[n.name]
	c.textTest(n, func(text, part string) (bool, error) { return test(text, part), nil })
}

func (c *compiler) matches(n *node) {
	var latest atomic.Pointer[regexp.Regexp] // goroutines may share the program
	match := func(text, pattern string) (matched bool, err error) {
		compiled := latest.Load()
		if compiled == nil || compiled.String() != pattern {
			if compiled, err = compilePattern(strings.Clone(pattern)); err != nil {
				return false, err
			}
			latest.Store(compiled)
		}
		return compiled.MatchString(text), nil
	}
	if pattern, ok := n.args[1].constantText(); ok {
		if _, err := match("", pattern); err != nil {
			c.errorf(n.args[1].at, "%v", err)
		}
	}
	c.textTest(n, match)
}

func compilePattern(pattern string) (*regexp.Regexp, error) {
	if len(pattern) > maxPatternBytes {
		return nil, errors.New("the regular expression is longer than 64 KiB")
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("invalid regular expression: %s", abbreviate(strings.TrimPrefix(err.Error(), "error parsing regexp: ")))
	}
	return compiled, nil
}

func (c *compiler) textTest(n *node, test func(left, right string) (bool, error)) {
	for _, arg := range n.args {
		if !arg.typ.is(change.BytesKind) {
			c.expect(arg, texts, n.name)
		}
	}
	n.setTest(func(f *Frame) (holds bool, err error) {
		a, b, err := n.operands(f)
		if err != nil || a.IsNull() || b.IsNull() {
			return false, err
		}
		for _, v := range [...]change.Value{a, b} {
			if !(texts | binaries).has(v.Kind()) {
				return false, n.fail(wrongKind(n.name, texts, v))
			}
		}
		if err = f.chargeSteps(len(a.Text()) / bytesPerStep); err == nil {
			holds, err = test(a.Text(), b.Text())
		}
		if err != nil {
			return false, n.fail(err)
		}
		return holds, nil
	})
}

func length(v change.Value) int {
	switch v.Kind() {
	case change.TextKind:
		return utf8.RuneCountInString(v.Text())
	case change.BytesKind:
		return len(v.Text())
	}
	return v.Len()
}

func lengthOf(_ *Frame, args []change.Value) (change.Value, error) {
	return change.IntValue(int64(length(args[0]))), nil
}

func recase(convert func(string) string) runner {
	return func(f *Frame, args []change.Value) (change.Value, error) {
		if err := f.reserve(len(args[0].Text()), 1); err != nil {
			return change.Value{}, err
		}
		return change.TextValue(convert(args[0].Text())), nil
	}
}

func trim(_ *Frame, args []change.Value) (change.Value, error) {
	if len(args) > 1 {
		return change.TextValue(strings.Trim(args[0].Text(), args[1].Text())), nil
	}
	return change.TextValue(strings.TrimSpace(args[0].Text())), nil
}

func split(f *Frame, args []change.Value) (change.Value, error) {
	text, separator := args[0].Text(), args[1].Text()
	count := strings.Count(text, separator) + 1
	if len(args) > 2 {
		limit, err := wholeNumber(args[2])
		if err != nil {
			return change.Value{}, err
		}
		if limit >= 0 {
			count = min(count, limit)
		}
	}
	if err := f.reserve(count, itemSize); err != nil {
		return change.Value{}, err
	}
	items := make([]change.Value, 0, count)
	for _, part := range strings.SplitN(text, separator, count) {
		items = append(items, change.TextValue(part))
	}
	return change.ListValue(items), nil
}

func join(f *Frame, args []change.Value) (change.Value, error) {
	if len(args) > 1 {
		return joinValues(f, args[0].Items(), args[1].Text())
	}
	return joinValues(f, args[0].Items(), "")
}

// joinValues skips nulls.
func joinValues(f *Frame, items []change.Value, separator string) (change.Value, error) {
	var text []byte
	before := ""
	for _, item := range items {
		if item.IsNull() {
			continue
		}
		if err := f.reserve(len(before)+item.Size(maxBuiltBytes), 1); err != nil {
			return change.Value{}, err
		}
		text, before = item.AppendText(append(text, before...)), separator
	}
	return change.TextValue(string(text)), nil
}

func replace(f *Frame, args []change.Value) (change.Value, error) {
	text, old, replacement := args[0].Text(), args[1].Text(), args[2].Text()
	if old == "" { // as in both databases
		return args[0], nil
	}
	if err := f.reserve(len(text), 1); err != nil {
		return change.Value{}, err
	}
	if err := f.reserve(strings.Count(text, old), len(replacement)); err != nil {
		return change.Value{}, err
	}
	return change.TextValue(strings.ReplaceAll(text, old, replacement)), nil
}
