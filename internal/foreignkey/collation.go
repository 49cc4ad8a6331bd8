package foreignkey

import (
	"bytes"
	"unicode/utf8"
)

// Collation says which texts a server treats as equal, by the weight that it gives each character.
type Collation struct {
	// Levels are the letter, then perhaps its accent and its case. A binary collation has none.
	Levels []Weights
	// PadSpace means that trailing spaces do not count.
	PadSpace bool
}

// PageSize is the number of code points in a page of Weights.
const PageSize = 256

// Weights are those of one level.
type Weights struct {
	Pages map[rune]*[PageSize]string // by code point / PageSize
	// Others is the weight of every character on no page. If it is empty, those all differ.
	Others string
}

func (w *Weights) appendWeight(dst []byte, r rune) []byte {
	if page := w.Pages[r/PageSize]; page != nil {
		return append(dst, page[r%PageSize]...)
	}
	if w.Others != "" {
		return append(dst, w.Others...)
	}
	return utf8.AppendRune(append(dst, 0xff, 0xff), r)
}

// AppendKey adds bytes that are the same for two texts exactly if the texts are equal.
func (c *Collation) AppendKey(dst, text []byte) []byte {
	if len(c.Levels) == 0 {
		if c.PadSpace {
			text = bytes.TrimRight(text, " ")
		}
		return append(dst, text...)
	}
	for i := range c.Levels {
		level, end := &c.Levels[i], len(dst)
		space := level.Pages[0][' ']
		for _, r := range string(text) {
			before := len(dst)
			dst = level.appendWeight(dst, r)
			// Padding is recognised by weight: other characters may have the weight of a space, or none.
			if weight := dst[before:]; len(weight) > 0 && (!c.PadSpace || string(weight) != space) {
				end = len(dst)
			}
		}
		dst = append(dst[:end], 0, 0)
	}
	return dst
}
