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
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/tablecopy"
)

// Channel is one compiled channel. It is for one goroutine, but for the methods that say otherwise.
type Channel struct {
	rule   *runtime.Rule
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
	hook          *runtime.Hook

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

// compiler is a channel with what only its compilation needs.
type compiler struct {
	*Channel
	scope  *compile.Scope
	copies *tablecopy.Set
}

// Compile adds the config's channels to the runtime.
func Compile(c *compile.Compiler, rt *runtime.Runtime, copies *tablecopy.Set) Set {
	set := Set{}
	for i := range c.Config.Channels {
		set.compile(c.NewScope(), rt, copies, &c.Config.Channels[i])
	}
	return set
}

func (set Set) compile(scope *compile.Scope, rt *runtime.Runtime, copies *tablecopy.Set, source *config.Channel) {
	rule := rt.NewRule(source.Name.Value, source.At, 0, true, scope.Names)
	rule.Kind = "channel"
	if len(source.From) == 0 || len(source.From) > mostRelations {
		return // refused already
	}
	before := len(scope.Mistakes)
	c := compiler{&Channel{rule: rule, source: source}, scope, copies}
	set[rule.Name] = c.Channel
	c.declare()
	where := scope.Condition("where", source.Where)
	c.data.compile(c)
	c.subscriptions.claim(c.Channel, scope.Config)
	c.kept.claim(c.Channel)
	c.ledger.claim(rule)
	c.compileTable()
	c.splitWhere(where)
	if len(scope.Mistakes) > before {
		return
	}
	c.hook = rule.NewHook(runtime.AfterRows, c.settle)
	if source.Every != nil {
		c.compileRepetitive()
	} else {
		c.compileContinuous()
	}
	rt.OnStart(c.start)
}

// declare adds the names that the channel's expressions see.
func (c compiler) declare() {
	c.rule.Context.Bind(&eval.Occurrence{})
	c.needs = map[expr.Slot]needs{}
	if txn, _ := expr.Compile("txn", c.scope.Symbols); txn != nil {
		c.needs[txn.Uses()[0].Slot] = needs{moment: true}
	}
	for i, entry := range c.source.From {
		r := &relation{name: entry.Name, copy: c.copies.Copy(c.scope.Compiler, entry.Value)}
		r.slot = c.scope.Symbols.Declare(r.name, r.copy.Type())
		r.copy.ReadsIn(c.scope.Names, r.slot)
		// Rows that share a key are told apart by the copy's other columns, which must not depend on what the rules read.
		if !r.copy.Unique() || c.source.Data == nil {
			r.copy.ReadsAll()
		}
		c.from, c.needs[r.slot] = append(c.from, r), needs{relations: 1 << i}
	}
	c.params.infer(c)
	c.params.slot = c.scope.Symbols.Declare("params", c.params.recordType())
	c.needs[c.params.slot] = needs{relations: c.paramsBit()}
	c.lookups = lookup.Compile(c.scope, c.copies, lookup.Owner{Kind: "channel", Name: c.rule.Name}, c.source.With)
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

func (c compiler) splitWhere(where *expr.Program) {
	if where == nil {
		return
	}
	if all := c.needsOf(where); c.source.Every == nil && (all.moment || all.asks) {
		c.scope.Mistakes.Add(c.source.Where.At,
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
