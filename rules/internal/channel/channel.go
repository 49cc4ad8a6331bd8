// Package channel evaluates standing queries for their subscribers.
//
// Results are not stored. The copies take a transaction one change at a time, and around each the channel joins the
// changed row to the other tables and to the subscriptions' distinct parameters. A ledger keeps each result as it was
// first found and as it was last left, which is how it was before the transaction and how it is after it.
package channel

import (
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/core"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/tablecopy"
)

// Channel is one compiled channel. It is for one goroutine, but for the methods that say otherwise.
type Channel struct {
	rule   *core.Rule
	source *config.Channel
	params parameters
	// from holds the tables. In a set of relations, the parameters follow them, and then a lookup's changed row.
	from    []*relation
	lookups []*lookup.Lookup
	needs   map[expr.Slot]needs
	where   []test
	data    renderer
	notify  [kinds]bool

	fromRoutes []*route // by relation; nil where the channel never starts from it
	// paramsRoute finds the results of some parameters.
	paramsRoute *route

	subscriptions subscriptions
	table         *subscriptionTable // may be nil
	kept          kept
	ledger        ledger
	post          post
	asked         askedOnce
	hook          *core.Hook

	// The walk in progress.
	phase       phase
	boundParams []byte
	combination []byte
	keySharers  []byte // the combination's rows whose key is only configured, and so may repeat
	key         []byte
	partition   struct{ combination, text string }
}

// relation is one name under from, and the row that it stands for now.
type relation struct {
	name    string
	slot    expr.Slot
	copy    *tablecopy.Copy
	recency *recency // may be nil

	row change.Row
	// ordinal tells equal rows of a table without a key apart.
	ordinal int
}

// Set is the channels of one Runtime, by name.
type Set map[string]*Channel

// Of returns the runtime's channels.
func Of(rt *core.Runtime) Set { return *core.Shared(rt, func() *Set { return &Set{} }) }

// Compile adds the config's channels to the runtime.
func Compile(rt *core.Runtime) {
	set := Of(rt)
	for i := range rt.Config.Channels {
		set.compile(rt, &rt.Config.Channels[i])
	}
}

func (set Set) compile(rt *core.Runtime, source *config.Channel) {
	rule := rt.NewRule(source.Name.Value, source.At, 0, true)
	rule.Kind = "channel"
	if len(source.From) == 0 || len(source.From) > mostRelations {
		return // refused already
	}
	before := len(rt.Mistakes)
	c := &Channel{rule: rule, source: source}
	set[rule.Name] = c
	c.declare()
	where := rule.Context.Condition("where", source.Where)
	c.data.compile(c)
	c.subscriptions.claim(c)
	c.kept.claim(c)
	c.ledger.claim(rule)
	c.compileTable()
	c.splitWhere(where)
	if len(rt.Mistakes) > before {
		return
	}
	c.hook = rule.NewHook(core.AfterRows, c.settle)
	if source.Every != nil {
		c.compileRepetitive()
	} else {
		c.compileContinuous()
	}
	rt.OnStart(c.start)
}

// declare adds the names that the channel's expressions see.
func (c *Channel) declare() {
	context, copies := c.rule.Context, tablecopy.Of(c.rule.Runtime)
	context.Bind(&core.Occurrence{})
	c.needs = map[expr.Slot]needs{}
	if txn, _ := expr.Compile("txn", context.Scope); txn != nil {
		c.needs[txn.Uses()[0].Slot] = needs{moment: true}
	}
	for i, entry := range c.source.From {
		r := &relation{name: entry.Name, copy: copies.Copy(entry.Value)}
		r.slot = context.Scope.Declare(r.name, r.copy.Type())
		r.copy.ReadsIn(context, r.slot)
		// Rows that share a key are told apart by the copy's other columns, which must not depend on what the rules read.
		if !r.copy.Unique() || c.source.Data == nil {
			r.copy.ReadsAll()
		}
		c.from, c.needs[r.slot] = append(c.from, r), needs{relations: 1 << i}
	}
	c.params.infer(c)
	c.params.slot = context.Scope.Declare("params", c.params.recordType())
	c.needs[c.params.slot] = needs{relations: c.paramsBit()}
	c.lookups = lookup.Compile(context, lookup.Owner{Kind: "channel", Name: c.rule.Name}, c.source.With)
	for i, l := range c.lookups {
		own := c.needsOf(l.Programs...)
		own.asks = own.asks || l.Asks
		if l.Copy != nil {
			own.lookups = append(own.lookups, i)
		}
		c.needs[l.Slot] = own
	}
}

// needs is what a value depends on, also through lookups.
type needs struct {
	relations    relations
	lookups      []int // those of tables
	moment, asks bool
}

func (c *Channel) needsOf(programs ...*expr.Program) (all needs) {
	for _, program := range programs {
		if program == nil {
			continue
		}
		for _, use := range program.Uses() {
			one := c.needs[use.Slot]
			all = needs{all.relations | one.relations, append(all.lookups, one.lookups...), all.moment || one.moment, all.asks || one.asks}
		}
	}
	slices.Sort(all.lookups)
	all.lookups = slices.Compact(all.lookups)
	return all
}

func (c *Channel) splitWhere(where *expr.Program) {
	if where == nil {
		return
	}
	if all := c.needsOf(where); c.source.Every == nil && (all.moment || all.asks) {
		c.rule.Runtime.Mistakes.Add(c.source.Where.At,
			"where reads txn, a query or a get, so results would come and go without a change in the log; use them in data, or make the channel repetitive with every")
	}
	for _, part := range where.Conjuncts() {
		c.where = append(c.where, test{program: part, needs: c.needsOf(part).relations})
	}
}

func (c *Channel) start() {
	c.kept.start()
	c.table.start()
	c.subscriptions.load()
}

// settle ends a moment: first for those who subscribed before it, then for those who came with it.
func (c *Channel) settle() {
	s := &c.subscriptions
	c.announce(&s.members, false)
	if s.newcomers.len == 0 {
		return
	}
	if c.source.Initial && !c.rule.Paused() {
		c.walk(after, nil, func() { s.newcomers.eachParams(c.joinParams) })
		c.announce(&s.newcomers, true)
	}
	s.admitNewcomers()
}
