package mysql

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// origin is the source of one sequence of transaction numbers: a server and a tag on MySQL, a domain on MariaDB.
type origin struct {
	uuid   [16]byte
	tag    string
	domain uint32
}

// span is a range of an origin's transactions. On MariaDB it starts at 0, and server is the one that wrote the last of them.
type span struct {
	origin
	first, last uint64
	server      uint32
}

func compareSpans(a, b span) int {
	return cmp.Or(bytes.Compare(a.uuid[:], b.uuid[:]), cmp.Compare(a.tag, b.tag), cmp.Compare(a.domain, b.domain), cmp.Compare(a.first, b.first))
}

// gtidSet is immutable. The next transaction nearly always extends the same span as the last did, so that span's end is
// kept in tipLast, and adding one copies no spans.
type gtidSet struct {
	mariaDB bool
	spans   []span // in order, and apart from each other
	tip     int    // if tipLast is not 0, it overrides spans[tip].last
	tipLast uint64
}

var errBadGTIDs = errors.New("not a set of GTIDs")

func parseGTIDs(text string, mariaDB bool) (gtidSet, error) {
	var spans []span
	text = strings.Join(strings.Fields(text), "")
	if mariaDB {
		for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
			id, err := gomysql.ParseMariadbGTID(part)
			if err != nil {
				return gtidSet{}, errBadGTIDs
			}
			spans = append(spans, span{origin: origin{domain: id.DomainID}, last: id.SequenceNumber, server: id.ServerID})
		}
		return newGTIDSet(spans, true), nil
	}
	set, err := gomysql.ParseMysqlGTIDSet(text)
	if err != nil {
		return gtidSet{}, errBadGTIDs
	}
	return fromLibrary(*set.(*gomysql.MysqlGTIDSet)), nil
}

func fromLibrary(set gomysql.MysqlGTIDSet) gtidSet {
	var spans []span
	for uuid, tags := range set {
		for tag, intervals := range tags {
			for _, interval := range intervals {
				spans = append(spans, span{origin: origin{uuid: uuid, tag: tag.String()}, first: uint64(interval.Start), last: uint64(interval.Stop - 1)})
			}
		}
	}
	return newGTIDSet(spans, false)
}

func (g gtidSet) toLibrary() *gomysql.MysqlGTIDSet {
	set := gomysql.NewMysqlGTIDSet()
	for _, s := range g.copySpans() {
		if set[s.uuid] == nil {
			set[s.uuid] = map[gomysql.Tag]gomysql.IntervalSlice{}
		}
		tag := gomysql.NewTag(s.tag)
		set[s.uuid][tag] = append(set[s.uuid][tag], gomysql.Interval{Start: int64(s.first), Stop: int64(s.last) + 1})
	}
	return &set
}

// newGTIDSet sorts and joins the spans, which it keeps.
func newGTIDSet(spans []span, mariaDB bool) gtidSet {
	slices.SortFunc(spans, compareSpans)
	joined := spans[:0]
	for _, s := range spans {
		if n := len(joined) - 1; n < 0 || joined[n].origin != s.origin || s.first > 0 && s.first-1 > joined[n].last {
			joined = append(joined, s)
		} else if s.last > joined[n].last {
			joined[n].last, joined[n].server = s.last, s.server
		}
	}
	return gtidSet{mariaDB: mariaDB, spans: joined}
}

func (g *gtidSet) last(index int) uint64 {
	if index == g.tip && g.tipLast != 0 {
		return g.tipLast
	}
	return g.spans[index].last
}

func (g gtidSet) copySpans() []span {
	spans := append(make([]span, 0, len(g.spans)+1), g.spans...)
	if g.tipLast != 0 {
		spans[g.tip].last = g.tipLast
	}
	return spans
}

// with returns the set after one more transaction.
func (g gtidSet) with(id *span) gtidSet {
	if g.tipLast != 0 {
		tip := &g.spans[g.tip]
		touchesNext := g.tip+1 < len(g.spans) && g.spans[g.tip+1].origin == id.origin && g.spans[g.tip+1].first == id.last+1
		if tip.origin == id.origin && tip.server == id.server && (g.mariaDB || id.last == g.tipLast+1) && !touchesNext {
			g.tipLast = id.last
			return g
		}
	}
	spans := g.copySpans()
	if g.mariaDB { // a domain's place is its latest transaction, even if the number went back
		spans = slices.DeleteFunc(spans, func(s span) bool { return s.origin == id.origin })
	}
	g = newGTIDSet(append(spans, *id), g.mariaDB)
	g.tip = slices.IndexFunc(g.spans, func(s span) bool { return s.origin == id.origin && s.last >= id.last })
	g.tipLast = g.spans[g.tip].last
	return g
}

func (g *gtidSet) contains(other *gtidSet) bool {
	at := 0
	for i := range other.spans {
		wanted := &other.spans[i]
		for at < len(g.spans) && (g.spans[at].origin != wanted.origin || g.last(at) < other.last(i)) {
			at++
		}
		if at == len(g.spans) || g.spans[at].first > wanted.first {
			return false
		}
	}
	return true
}

func (g gtidSet) union(other gtidSet) gtidSet {
	return newGTIDSet(append(g.copySpans(), other.copySpans()...), g.mariaDB)
}

// minus is for MySQL's sets only.
func (g gtidSet) minus(other gtidSet) gtidSet {
	var left []span
	cuts := other.copySpans()
	for _, s := range g.copySpans() {
		for _, cut := range cuts {
			if cut.origin != s.origin || cut.last < s.first || cut.first > s.last {
				continue
			}
			if cut.first > s.first {
				left = append(left, span{origin: s.origin, first: s.first, last: cut.first - 1})
			}
			s.first = cut.last + 1
		}
		if s.first <= s.last {
			left = append(left, s)
		}
	}
	return newGTIDSet(left, false)
}

func (g gtidSet) String() string {
	if !g.mariaDB {
		return g.toLibrary().String()
	}
	var parts []string
	for _, s := range g.copySpans() {
		parts = append(parts, s.lastGTID(true))
	}
	return strings.Join(parts, ",")
}

// lastGTID spells the span's last transaction.
func (s *span) lastGTID(mariaDB bool) string {
	text := make([]byte, 0, 96)
	if mariaDB {
		text = append(strconv.AppendUint(text, uint64(s.domain), 10), '-')
		text = append(strconv.AppendUint(text, uint64(s.server), 10), '-')
	} else {
		text = hex.AppendEncode(text, s.uuid[:4])
		for i := 4; i < 10; i += 2 {
			text = hex.AppendEncode(append(text, '-'), s.uuid[i:i+2])
		}
		text = append(hex.AppendEncode(append(text, '-'), s.uuid[10:]), ':')
		if s.tag != "" {
			text = append(append(text, s.tag...), ':')
		}
	}
	return string(strconv.AppendUint(text, s.last, 10))
}
