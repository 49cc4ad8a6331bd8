package spill

import (
	"bytes"
	"fmt"
	"slices"
	"sort"

	"ecad/change"
	"ecad/internal/codec"
)

const (
	// pageSize trades the cost of reading one change against the size of the index, which takes 1.5 MB for each GB spilled.
	pageSize = 16 << 10
	// changeSize is what a change.Change takes beside its rows.
	changeSize = 88
)

// Log is a list of changes. The older ones are in a file and the newer ones, always including the last, in
// memory: so a single huge row is never copied. Row bytes that it hands out are never overwritten.
type Log struct {
	limit     int
	tail      []change.Change
	tailBytes int

	file    bufferedFile
	shapes  codec.Shapes
	pages   []page
	spilled int // how many changes are in pages
	cached  cachedPage
}

// page is a range of the file. Its changes end where the next page's begin; any further ones in its bytes were removed by Cut.
type page struct {
	first  int
	offset int64
	size   int
}

// cachedPage lets At go on from where it stopped.
type cachedPage struct {
	page   page
	data   []byte
	next   int
	unread codec.Reader
}

// NewLog returns a log that holds about limit bytes in memory, or everything if scratch is nil.
func NewLog(scratch Scratch, limit int) *Log {
	return &Log{limit: spillPoint(scratch, limit), file: bufferedFile{scratch: scratch}}
}

// Len returns the number of changes.
func (l *Log) Len() int { return l.spilled + len(l.tail) }

func footprint(c *change.Change) int { return changeSize + len(c.Old.Data) + len(c.New.Data) }

// Append adds a well-formed change.
func (l *Log) Append(c *change.Change) error {
	if l.tailBytes > l.limit {
		if err := l.spillTail(); err != nil {
			return err
		}
	}
	l.tail = append(l.tail, *c)
	l.tailBytes += footprint(c)
	return nil
}

func (l *Log) spillTail() error {
	var head []byte
	open := page{first: l.spilled, offset: l.file.size()}
	for i := range l.tail {
		c := &l.tail[i]
		if open.size > 0 && open.size+footprint(c) > pageSize {
			l.pages = append(l.pages, open)
			open = page{first: l.spilled + i, offset: l.file.size()}
		}
		head = l.shapes.AppendHead(head[:0], c)
		l.file.append(head)
		l.file.append(c.Old.Data)
		l.file.append(c.New.Data)
		open.size += len(head) + len(c.Old.Data) + len(c.New.Data)
	}
	l.pages = append(l.pages, open)
	l.spilled += len(l.tail)
	l.cutTail(0)
	return l.file.flush()
}

func (l *Log) cutTail(length int) {
	if length == 0 {
		l.tailBytes = 0
	} else {
		for i := length; i < len(l.tail); i++ {
			l.tailBytes -= footprint(&l.tail[i])
		}
	}
	clear(l.tail[length:])
	l.tail = l.tail[:length]
}

// Cut keeps the first length changes. Cutting to none removes the file.
func (l *Log) Cut(length int) {
	l.cutTail(max(0, length-l.spilled))
	switch {
	case length >= l.spilled:
	case length == 0:
		l.file.close()
		l.shapes, l.pages, l.spilled, l.cached = codec.Shapes{}, nil, 0, cachedPage{}
	default:
		l.pages, l.spilled = l.pages[:l.pageOf(length-1)+1], length
	}
}

func (l *Log) pageOf(index int) int {
	return sort.Search(len(l.pages), func(i int) bool { return l.pages[i].first > index }) - 1
}

// Each visits the changes from that index on, until visit fails. visit must not alter or keep its argument.
func (l *Log) Each(from int, visit func(*change.Change) error) error {
	if from < l.spilled {
		if err := l.eachSpilled(from, visit); err != nil {
			return err
		}
	}
	for i := max(0, from-l.spilled); i < len(l.tail); i++ {
		if err := visit(&l.tail[i]); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) eachSpilled(from int, visit func(*change.Change) error) error {
	var c change.Change
	for p := l.pageOf(from); p < len(l.pages); p++ {
		page, end := l.pages[p], l.spilled
		if p+1 < len(l.pages) {
			end = l.pages[p+1].first
		}
		data := make([]byte, page.size)
		if err := l.file.read(data, page.offset); err != nil {
			return err
		}
		reader := codec.NewReader(data)
		for index := page.first; index < end; index++ {
			if err := l.decode(reader, &c); err != nil {
				return err
			}
			if index < from {
				continue
			}
			if err := visit(&c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Log) decode(reader *codec.Reader, c *change.Change) error {
	reader.NumberedChange(c, l.shapes.List())
	if reader.Err() != nil {
		return fmt.Errorf("read a large transaction from its temporary file: %w", reader.Err())
	}
	return nil
}

// At returns the change at an index below Len.
func (l *Log) At(index int) (change.Change, error) {
	if index >= l.spilled {
		return l.tail[index-l.spilled], nil
	}
	page, cached := l.pages[l.pageOf(index)], &l.cached
	if page != cached.page {
		*cached = cachedPage{data: slices.Grow(cached.data[:0], page.size)[:page.size]}
		if err := l.file.read(cached.data, page.offset); err != nil {
			return change.Change{}, err
		}
	}
	if page != cached.page || index < cached.next {
		cached.page, cached.next, cached.unread = page, page.first, *codec.NewReader(cached.data)
	}
	var c change.Change
	for ; cached.next <= index; cached.next++ {
		if err := l.decode(&cached.unread, &c); err != nil {
			return change.Change{}, err
		}
	}
	if page.size > pageSize {
		*cached = cachedPage{} // the page holds only this change, so the caller gets the buffer itself
	} else {
		c.Old.Data, c.New.Data = bytes.Clone(c.Old.Data), bytes.Clone(c.New.Data)
	}
	return c, nil
}
