// Package channel evaluates standing queries for their subscribers.
//
// A result is one row of each from table, with one set of parameters, for which where holds. The current results are
// not stored. Instead, the copies apply a transaction one change at a time. Just before and just after each change, the
// channel joins the changed row to the other tables and to the subscriptions' distinct parameters. The diff
// collects the first "before" and the last "after" of each result, and at the end of the cycle the subscribers are
// notified of the differences. A channel with lookups joins before and after the whole transaction: see touchedRows.
package channel

import (
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/tablecopy"
)

// Channel is one compiled channel. It belongs to one goroutine, unless a method says otherwise.
type Channel struct {
	rule   *runtime.Rule
	source *config.Channel
	params parameters
	// from holds the tables, in the order of their bits in a relations set.
	from    []*relation
	lookups []*lookup.Lookup
	deps    map[expr.Slot]deps
	where   []conjunct
	data    renderer
	notify  [kinds]bool

	fromOrders []*joinOrder // by index in from; nil if no join starts from that table
	// paramsOrder starts from one set of parameters.
	paramsOrder *joinOrder

	subscriptions subscriptions
	table         *subscriptionTable // may be nil
	results       resultStore
	scratch       scratch
	diff          sorter[difference]
	touched       touchedRows
	answers       answerCache
	hook          *runtime.Hook

	// The walk in progress.
	phase        phase
	boundParams  []byte // a reference
	paramsPinned bool   // they were bound before their stage
	combination  []byte // the identities of the bound rows
	wholeRows    []byte // the combination's rows whose key is set in the config, and so may not be unique
	key          []byte
	added        difference
	partition    struct{ combination, text string }
}

// relation is one name under from, and the row that is bound to it now.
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

// compiler is a channel that is being compiled.
type compiler struct {
	*Channel
	scope  *compile.Scope
	copies *tablecopy.Set
}

// Compile adds the config's channels to the runtime.
func Compile(c *compile.Compiler, rt *runtime.Runtime, copies *tablecopy.Set) Set {
	set, shared := Set{}, &workspace{runtime: rt}
	for i := range c.Config.Channels {
		set.compile(c.NewScope(), shared, copies, &c.Config.Channels[i])
	}
	return set
}

func (set Set) compile(scope *compile.Scope, shared *workspace, copies *tablecopy.Set, source *config.Channel) {
	rt := shared.runtime
	rule := rt.NewRule(source.Name.Value, source.At, 0, true, scope.Names)
	rule.Kind = "channel"
	if len(source.From) == 0 || len(source.From) > maxRelations {
		return // the config is refused already
	}
	before := len(scope.Mistakes)
	c := compiler{&Channel{rule: rule, source: source}, scope, copies}
	set[rule.Name] = c.Channel
	c.scratch.workspace = shared
	c.declare()
	where := scope.Condition("where", source.Where)
	c.data.compile(c)
	c.subscriptions.claim(c.Channel, scope.Config)
	c.results.claim(c.Channel)
	c.scratch.space = rule.Space(keyspace.Claim{Name: "channel/ledger/" + rule.Name, Fingerprint: "1"})
	c.diff, c.answers.channel = sorter[difference]{format: diffFormat, scratch: &c.scratch}, c.Channel
	c.touched.rows = sorter[touchedRow]{format: c.touched.format(), scratch: &c.scratch}
	c.compileTable()
	c.splitWhere(where)
	if len(scope.Mistakes) > before {
		return
	}
	c.hook = rule.NewHook(runtime.AfterRows, c.endCycle)
	if source.Every != nil {
		c.compileRepetitive()
	} else {
		c.compileContinuous()
	}
	rt.OnStart(c.start)
	rt.OnPrune(c.prune)
}

// declare adds the names that the channel's expressions see.
func (c compiler) declare() {
	c.rule.Context.Bind(&eval.Occurrence{})
	c.deps = map[expr.Slot]deps{}
	if txn, _ := expr.Compile("txn", c.scope.Symbols); txn != nil {
		c.deps[txn.Uses()[0].Slot] = deps{cycle: true}
	}
	for i, entry := range c.source.From {
		r := &relation{name: entry.Name, copy: c.copies.Copy(c.scope.Compiler, entry.Value)}
		r.slot = c.scope.Symbols.Declare(r.name, r.copy.Type())
		r.copy.ReadsIn(c.scope.Names, r.slot)
		// Rows that share a key are distinguished by their other columns. Copy them all, so that a result's identity
		// does not depend on which columns the rules read.
		if !r.copy.Unique() || c.source.Data == nil {
			r.copy.ReadsAll()
		}
		c.from, c.deps[r.slot] = append(c.from, r), deps{relations: 1 << i}
	}
	c.params.infer(c)
	c.params.slot = c.scope.Symbols.Declare("params", c.params.recordType())
	c.deps[c.params.slot] = deps{relations: c.paramsBit()}
	c.lookups = lookup.Compile(c.scope, c.copies, lookup.Owner{Kind: "channel", Name: c.rule.Name}, c.source.With)
	for i, l := range c.lookups {
		own := c.depsOf(l.Programs...)
		own.external = own.external || l.External
		if l.Copy != nil {
			own.lookups = append(own.lookups, i)
		}
		c.deps[l.Slot] = own
	}
}

// deps lists what a value depends on, directly or through lookups.
type deps struct {
	relations relations
	lookups   []int // the row and rows lookups, by index
	cycle     bool  // its value may differ in each cycle, as txn does
	external  bool  // it reads a query or a get
}

func (c *Channel) depsOf(programs ...*expr.Program) (all deps) {
	for _, program := range programs {
		if program == nil {
			continue
		}
		for _, use := range program.Uses() {
			one := c.deps[use.Slot]
			all = deps{all.relations | one.relations, append(all.lookups, one.lookups...), all.cycle || one.cycle, all.external || one.external}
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
	if all := c.depsOf(where); c.source.Every == nil && (all.cycle || all.external) {
		c.scope.Mistakes.Add(c.source.Where.At,
			"where reads txn, a query or a get, so results would come and go without a change in the log; use them in data, or make the channel repetitive with every")
	}
	for _, part := range where.Conjuncts() {
		c.where = append(c.where, conjunct{program: part, deps: c.depsOf(part).relations})
	}
}

func (c *Channel) start() {
	c.results.start()
	c.table.start()
	c.subscriptions.load()
}

// endCycle notifies the members of the cycle's changes. It then activates the subscriptions that the cycle added, after
// sending them their initial results.
func (c *Channel) endCycle() {
	s := &c.subscriptions
	defer c.scratch.clear()
	defer c.data.endCycle()
	c.joinAfter()
	c.notifyMembers(&s.members, false)
	if s.pending.Len() == 0 {
		return
	}
	if c.source.Initial && !c.rule.Paused() {
		c.walk(after, nil, func() { s.pending.eachParams(c.joinParams) })
		c.notifyMembers(&s.pending, true)
	}
	s.activatePending()
}
