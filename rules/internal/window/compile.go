// Package window builds the trigger of a rule that has a window.
//
// Rules with one input, grouping and advance are the members of a share. The share cuts time, or the count of rows,
// into slices, and keeps a partial aggregate for each group and slice. A member closes its windows by merging
// ranges of those. A window with size: all is a standing aggregate instead, which follows a table's copy.
package window

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/core"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/window/cache"
)

// limits bound memory. No result depends on them.
var limits = struct{ cacheBytes, sortBytes, leaders, spareLeaders, changedGroups int }{
	cacheBytes: 128 << 20, sortBytes: 8 << 20, leaders: 4096, spareLeaders: 8, changedGroups: 1 << 16,
}

// windows is all of one Runtime's.
type windows struct {
	pool   *cache.Pool
	shares []*share
	byKey  map[string]*share
}

func windowsOf(rt *core.Runtime) *windows {
	return core.Shared(rt, func() *windows {
		all := &windows{byKey: map[string]*share{}}
		rt.OnStart(func() {
			all.pool.Limit = cmp.Or(rt.CacheBytes, limits.cacheBytes)
			for _, s := range all.shares {
				s.open()
			}
		})
		all.pool = cache.NewPool(rt)
		return all
	})
}

// Compile makes the rule's trigger, and declares its names. The rule's condition is then the window's having.
// Once the rule's lookups are compiled, pass them to watch.
func Compile(rule *core.Rule, source *config.Rule) (watch func([]*lookup.Lookup)) {
	rule.WhenKey = "having"
	switch size, advance := source.Window.Extents(); {
	case size.Unit == config.AllRows && len(source.On.Table) > 0:
		return compileStanding(rule, source).watch
	case size.Count == 0 || advance.Count == 0 && advance.Unit != config.EachTransaction:
		compileOutput(rule, source, compileInput(rule.Runtime, source, false)) // refused already, but it may have more mistakes
	default:
		compileMember(rule, source, size, advance)
	}
	return func([]*lookup.Lookup) {}
}

// Finish must follow the last Compile.
func Finish(rt *core.Runtime) {
	for _, s := range windowsOf(rt).shares {
		s.finish()
	}
}

// shareFor returns the share that a rule joins, and what its members have in common.
func shareFor(rule *core.Rule, source *config.Rule, size, advance config.Extent) (*share, string) {
	rt := rule.Runtime
	all := windowsOf(rt)
	s := &share{
		input: compileInput(rt, source, false), runtime: rt, pool: all.pool,
		trailing: advance.Unit == config.EachTransaction, advance: max(1, advance.Count),
	}
	key := fmt.Sprint(s.selector.Fingerprint(), s.fingerprint(), "\x00", advance.Count)
	if size.Unit == config.Rows {
		// Each rule counts rows from its own start, and not while paused, so two rules' slices need not agree.
		s.axis, key = rowAxis, key+"\x00"+rule.Name
	} else if source.Window.Time != nil {
		s.axis = eventAxis
	}
	if all.byKey[key] == nil {
		all.byKey[key], all.shares = s, append(all.shares, s)
	}
	return all.byKey[key], key
}

func compileMember(rule *core.Rule, source *config.Rule, size, advance config.Extent) {
	w := source.Window
	s, key := shareFor(rule, source, size, advance)
	m := &member{
		output: compileOutput(rule, source, s.input), share: s, size: size.Count,
		lateness: w.Grace().Microseconds(), idle: time.Duration(w.Idle.Value).Microseconds(),
		progress: progress{closed: distantPast, seen: [...]int64{clockAxis: distantFuture, eventAxis: distantPast, rowAxis: 0}[s.axis]},
	}
	m.timed, m.closes = s.axis != rowAxis, !s.trailing
	s.claim(m, "window-input/"+digest(key))
	var kept []string
	for i, call := range m.calls {
		var sources []*column
		for _, wanted := range columnsOf(&call, m.labels[i]) {
			sources, kept = append(sources, s.column(m, wanted)), append(kept, wanted.key)
		}
		m.sources = append(m.sources, sources)
	}
	slices.Sort(kept)
	fingerprint := fmt.Sprintf("%q %d %q", key, m.size, slices.Compact(kept))
	m.space = rule.Space(core.SpaceClaim{Name: "window/" + rule.Name, Fingerprint: fingerprint, Pending: true})
	m.space.OnTimer, m.openWindows, m.touched = m.onTimer, m.space.Gauge("open_windows"), m.sorter(0)
	if s.trailing {
		rule.Kind, m.hook = "trailing", rule.NewHook(core.AfterRows, m.fireTouched)
		rule.Expired, m.touched.timed = m.emptied, s.axis == eventAxis
	} else {
		rule.Kind, m.hook = "window", rule.NewHook(core.Between, m.closeDue)
	}
	if s.selector.Event == "" && s.selector.Ops.Has(change.Insert) {
		rule.Backfills, rule.OnBackfill = s.selector.Tables, func(o *core.Occurrence) {
			if !rule.Paused() {
				s.take(o, m)
			}
		}
	}
	if s.axis == clockAxis && m.idle > 0 {
		rule.Runtime.Warnings.Add(w.Idle.At, "without time, windows close on the clock anyway; idle closes them early, and makes the rest of their events dead letters")
	}
	rule.Inspectors = append(rule.Inspectors, m.inspect)
	rule.Runtime.OnStart(m.start)
}
