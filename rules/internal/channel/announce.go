package channel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/eval"
)

// mostIDs is how many subscriptions one action names.
const mostIDs = 1000

// kind is what has become of a result.
type kind uint8

const (
	added kind = iota
	updated
	removed
	current
	failed
	kinds
)

var kindNames = [kinds]string{"added", "updated", "removed", "current", "failed"}

// news is what some subscribers are told of one combination of rows. For a failure, the text is the cause.
type news struct {
	kind   kind
	text   string
	broker int
	repeat int // counts from 0 among the results of rows that share their keys
}

// post gathers the subscribers of one combination of rows, by their news.
type post struct {
	combination, partition string
	initial                bool
	bundles                []bundle
	places                 map[news]int // used once there are several
	data, identity, params []byte
}

type bundle struct {
	news
	ids [][]byte
}

// judge says what an entry means to its subscribers, if anything.
func (c *Channel) judge(e *entry, initial bool) (_ news, tell bool) {
	what, side := updated, e.after
	switch {
	case e.after.state == undecided:
		return news{kind: failed, text: e.after.text}, true
	case e.before == e.after && e.after.state != unreadable, !e.before.exists() && !e.after.exists():
		return news{}, false
	case c.source.Every != nil:
		what = current
	case !e.before.exists():
		what = added
	case !e.after.exists():
		what, side = removed, e.before
	}
	tell = initial || c.notify[what]
	if side.state == unreadable {
		what = failed
	}
	return news{kind: what, text: side.text}, tell
}

// announce turns the ledger into actions for those on a roster.
func (c *Channel) announce(to *roster, initial bool) {
	p := &c.post
	p.initial = initial
	last, repeat := "", 0
	paired := pairing{visit: func(e *entry) {
		told, tell := c.judge(e, initial)
		if !tell {
			return
		}
		if e.key[:e.rowsAt] != last {
			last, repeat = e.key[:e.rowsAt], 0
		}
		told.repeat = repeat
		repeat++
		if combination := e.key[:e.paramsAt]; combination != p.combination || len(p.bundles) == 0 {
			c.sendBundles()
			p.combination, p.partition = combination, e.partition
		}
		p.params = append(p.params[:0], e.key[e.paramsAt:e.rowsAt]...)
		to.with(p.params, func(m member) bool {
			if told.kind != failed {
				told.broker = m.broker
			}
			p.add(told, m.id)
			return true
		})
	}}
	c.ledger.drain(paired.add)
	paired.flush()
	c.sendBundles()
	c.partition.combination = "" // equal keys may be spelt in two ways
}

func (p *post) add(told news, id []byte) {
	at := len(p.bundles) - 1
	if at < 0 || p.bundles[at].news != told {
		at = p.place(told)
	}
	p.bundles[at].ids = append(p.bundles[at].ids, id)
}

func (p *post) place(told news) int {
	if len(p.bundles) == 1 {
		p.places = map[news]int{p.bundles[0].news: 0}
	}
	at, known := p.places[told]
	if known {
		return at
	}
	at = len(p.bundles)
	if at > 0 {
		p.places[told] = at
	}
	p.bundles = slices.Grow(p.bundles, 1)[:at+1]
	p.bundles[at] = bundle{told, p.bundles[at].ids[:0]}
	return at
}

func (c *Channel) sendBundles() {
	p := &c.post
	for i := range p.bundles {
		b := &p.bundles[i]
		slices.SortFunc(b.ids, bytes.Compare)
		for ids := range slices.Chunk(b.ids, mostIDs) {
			c.send(b.news, ids)
		}
		clear(b.ids)
		if cap(b.ids) > mostIDs {
			b.ids = nil
		}
	}
	p.bundles, p.places = p.bundles[:0], nil
	if cap(p.bundles) > keptEntries {
		p.bundles = nil
	}
}

func (c *Channel) send(told news, ids [][]byte) {
	p := &c.post
	if told.kind == failed {
		c.fail(ids, errors.New(told.text))
		return
	}
	p.data = append(append(append(p.data[:0], `{"change":"`...), kindNames[told.kind]...), `","result":`...)
	p.data = append(appendIDs(append(p.data, told.text...), ids), '}')
	// But for repeats, a subscription hears once of a combination in a moment, so the first id tells this action from all others.
	p.identity = codec.AppendBytes(codec.AppendString(append(p.identity[:0], byte(told.kind)), p.combination), ids[0])
	if told.repeat > 0 {
		p.identity = binary.AppendUvarint(p.identity, uint64(told.repeat))
	}
	if p.initial && c.table != nil { // two readings of the table may come at one reading of the clock
		p.identity = append(binary.AppendUvarint(p.identity, c.table.reading.Epoch), c.table.reading.Terms...)
	}
	sequence, err := c.rule.Send(c.subscriptions.brokers[told.broker], p.identity, []byte(p.partition), p.data)
	if err != nil {
		c.fail(ids, err)
	} else if told.broker == 0 || c.kept.forBrokers {
		c.kept.add(sequence, told, p.partition, ids)
	}
}

func appendIDs(dst []byte, ids [][]byte) []byte {
	dst, separator := append(dst, `,"subscriptions":`...), byte('[')
	for _, id := range ids {
		dst, separator = change.AppendJSONString(append(dst, separator), unsafe.String(unsafe.SliceData(id), len(id))), ','
	}
	return append(dst, ']')
}

func (c *Channel) fail(ids [][]byte, cause error) {
	data, _ := change.ParseJSON(append(appendIDs(change.AppendJSONString([]byte(`{"key":`), c.post.partition), ids), '}')) // it is well formed
	c.rule.Fail(&eval.Occurrence{Data: data}, cause)
}
