package pattern

import (
	"encoding/binary"
	"slices"
	"strings"

	"ecad/internal/codec"
	"ecad/rules/internal/eval"
)

// place says whether the matches can be divided by their key, and how the rule's expressions can spell that.
func (p *pattern) place(inputs []*input) {
	var keys []string
	for _, s := range p.steps {
		switch {
		case s.by == nil:
			p.rule.WhyWhole = "its steps have no by"
			return
		case s.byIsExternal:
			p.rule.WhyWhole = "the by of " + s.label + " reads a query or a get"
			return
		case !slices.Contains(keys, s.by.String()):
			keys = append(keys, s.by.String())
		}
		if spelling := s.keyInMatch(); spelling != "" && p.rule.Kind != "any" {
			p.rule.KeySpellings = append(p.rule.KeySpellings, spelling)
		}
	}
	p.rule.SpreadBy = strings.Join(keys, ", ")
	for _, in := range inputs {
		if slices.ContainsFunc(in.steps, func(s *step) bool { return s.by.String() != in.steps[0].by.String() }) {
			p.rule.WhyWhole = "steps that take the same events differ in by, and an event fills only one of them"
		}
	}
}

// keyInMatch returns the expression by which a firing reads what the step's by has read, if that is just a field.
func (s *step) keyInMatch() string {
	use, isField := s.by.Field()
	if !isField || s.name == "" || s.isList || s.absent {
		return ""
	}
	_, isImage := s.context.Images[use.Slot]
	switch event := s.context.EventSlot; {
	case isImage, s.context.Keys[use.Slot]:
		return s.name + "." + s.by.String()
	case event != nil && *event == use.Slot:
		return s.name + strings.TrimPrefix(s.by.String(), "event")
	}
	return ""
}

// isOwn reports whether this shard tests an event for a step. If its key is not known, the first shard does.
func (p *pattern) isOwn(s *step, o *eval.Occurrence) bool {
	halt := p.rule.LiftHalt()
	s.context.Bind(o)
	by, err := s.by.Eval(s.context.Frame)
	p.rule.Context.Failing = halt
	if err != nil {
		return p.rule.Runtime.Shard.IsFirst()
	}
	p.keyText = by.AppendText(p.keyText[:0])
	return p.rule.Owns(p.keyText)
}

func (p *pattern) prune(pause func()) {
	p.records.ScanInParts([]byte{matchKeys}, pause, func(key, _ []byte) {
		if len(key) != 1+idSize {
			p.damaged(codec.ErrCorrupt)
		} else if m := p.load(binary.BigEndian.Uint64(key[1:])); m != nil && !p.rule.Owns(m.by.AppendText(nil)) {
			p.remove(m)
		}
	})
}
