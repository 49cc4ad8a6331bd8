package expr

import (
	"fmt"
	"strconv"
	"strings"

	"ecad/change"
)

// maxDecimals bounds the N of %.Nf.
const maxDecimals = 99

// directive is one place for a value in a format.
type directive struct {
	before   string // the text since the last directive
	verb     byte   // s, d or f
	decimals int
}

// parseFormat returns a format's directives and the text after them. It must have one for each of count values.
func parseFormat(format string, count int) (directives []directive, last string, err error) {
	var text strings.Builder
	for {
		plain, rest, found := strings.Cut(format, "%")
		text.WriteString(plain)
		if !found {
			break
		}
		verbAt := len(rest) - len(strings.TrimLeft(rest, ".0123456789"))
		spelt := rest[:min(verbAt+1, len(rest))]
		format = rest[len(spelt):]
		if spelt == "%" {
			text.WriteByte('%')
			continue
		}
		d, ok := parseDirective(spelt)
		if !ok {
			return nil, "", fmt.Errorf("%q is not a directive of format; use %%s, %%d or %%.2f, or %%%% for a percent sign", abbreviate("%"+spelt))
		}
		d.before = text.String()
		directives = append(directives, d)
		text.Reset()
	}
	if len(directives) != count {
		return nil, "", fmt.Errorf("the format takes %d values, but is given %d; write one %%s, %%d or %%.2f for each", len(directives), count)
	}
	return directives, text.String(), nil
}

func parseDirective(spelt string) (directive, bool) {
	if spelt == "s" || spelt == "d" {
		return directive{verb: spelt[0]}, true
	}
	digits, hasPoint := strings.CutPrefix(spelt, ".")
	digits, isFixed := strings.CutSuffix(digits, "f")
	decimals, err := strconv.Atoi(digits)
	return directive{verb: 'f', decimals: decimals}, hasPoint && isFixed && err == nil && decimals <= maxDecimals
}

func checkFormat(c *compiler, n *node) {
	format, isConstant := n.args[0].constantText()
	if !isConstant {
		return
	}
	directives, _, err := parseFormat(format, len(n.args)-1)
	if err != nil {
		c.errorf(n.args[0].at, "%v", err)
	}
	for i, d := range directives {
		if d.verb != 's' {
			c.expect(n.args[1+i], numbers, "%"+string(d.verb))
		}
	}
}

func format(f *Frame, args []change.Value) (change.Value, error) {
	if args[0].IsNull() {
		return change.Value{}, nil
	}
	if err := f.reserve(len(args[0].Text()), 1); err != nil {
		return change.Value{}, err
	}
	f.spent.effort += len(args[0].Text())
	directives, last, err := parseFormat(args[0].Text(), len(args)-1)
	if err != nil {
		return change.Value{}, err
	}
	var text []byte
	for i, d := range directives {
		v := args[1+i]
		if err := f.reserve(v.Size(maxBuiltBytes)+d.decimals, 1); err != nil {
			return change.Value{}, err
		}
		f.noteCell(v)
		if text, err = d.append(append(text, d.before...), v); err != nil {
			return change.Value{}, err
		}
	}
	return change.TextValue(string(append(text, last...))), nil
}

func (d directive) append(text []byte, v change.Value) ([]byte, error) {
	if d.verb == 's' || v.IsNull() {
		return v.AppendText(text), nil
	}
	if !v.IsNumber() {
		return nil, wrongKind("%"+string(d.verb), numbers, v)
	}
	exact, isFinite := change.ParseNumber(v.String()) // a float counts as the decimal that it prints as
	if !isFinite {
		return v.AppendText(text), nil
	}
	rounded, err := change.Round(exact, d.decimals)
	if err != nil {
		return nil, err
	}
	if d.verb == 'd' && !change.Equal(rounded, exact) {
		return nil, fmt.Errorf("%%d needs a whole number, not %s; to round it, write %%.0f", abbreviate(v.String()))
	}
	whole, fraction, _ := strings.Cut(rounded.String(), ".")
	if d.decimals == 0 {
		return append(text, whole...), nil
	}
	return append(text, whole+"."+fraction+strings.Repeat("0", d.decimals-len(fraction))...), nil
}
