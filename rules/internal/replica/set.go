package replica

import (
	"cmp"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/core"
)

// Set is the copies of one Runtime.
type Set struct {
	Copies []*Copy
	// Searches lists, for people, how the config's questions are answered.
	Searches []Search

	runtime *core.Runtime
}

// Search says how one question is answered.
type Search struct {
	At    config.Place
	Asker string // such as "rule placed, with customer"
	Table string // with its schema; or else "the subscriptions"
	How   string
}

// Of returns the runtime's copies. They are open by the time that a later OnStart runs.
func Of(rt *core.Runtime) *Set {
	return core.Shared(rt, func() *Set {
		s := &Set{runtime: rt}
		rt.OnStart(s.start)
		rt.OnFlush(s.flush)
		return s
	})
}

// Copy returns a table's copy, and has one kept.
func (s *Set) Copy(written config.Located[string]) *Copy {
	rt := s.runtime
	name, shape := rt.Table(written)
	if known := s.find(name); known != nil {
		return known
	}
	c := &Copy{Name: name, Shape: shape, At: written.At, runtime: rt}
	for _, entry := range rt.Config.Tables {
		if config.TableName(entry.Name, rt.Schema.Default) == name {
			c.key, c.redact = config.Values(entry.Value.Key), config.Values(entry.Value.Redact)
		}
	}
	if c.unique = len(c.key) == 0 && shape != nil && len(shape.Key) > 0; c.unique {
		for _, at := range shape.Key {
			c.key = append(c.key, shape.Columns[at].Name)
		}
	}
	rt.Mirror(name, c.mirror)
	s.Copies = append(s.Copies, c)
	return c
}

// Report lists a finder for ecad check, and warns if it scans.
func (s *Set) Report(at config.Place, asker string, f *Finder) {
	s.Searches = append(s.Searches, Search{at, asker, f.copy.Name.String(), f.String()})
	if f.Scans() {
		s.runtime.Warnings.Add(at, "%s: no index fits, so each search scans %s; if that is large, have where compare one of its columns with ==, in, <, > or a distance, joined by &&",
			asker, f.copy.Name)
	}
}

func (s *Set) find(name change.TableName) *Copy {
	if at := slices.IndexFunc(s.Copies, func(c *Copy) bool { return c.Name == name }); at >= 0 {
		return s.Copies[at]
	}
	return nil
}

func (s *Set) start() {
	rt := s.runtime
	memory := &budget{limit: cmp.Or(rt.CopyCacheBytes, defaultCacheBytes)}
	for _, r := range records(rt.State) {
		if c := s.find(r.name()); r.Stage == active && c == nil {
			r.drop(rt.State)
		} else if r.Stage == active {
			c.open(r, memory)
		}
	}
	for _, c := range s.Copies {
		if c.table == nil {
			rt.State.Fail(fmt.Errorf("there is no copy of %s; take it with: ecad setup", c.Name))
			c.open(&record{layout: *c.need()}, memory)
		}
	}
	rt.TooEarly = s.tooEarly
	if s.Stale() && rt.OnStaleCopy != nil {
		rt.OnStaleCopy()
	}
	// Small tables first, so that one large table does not crowd them out.
	for _, c := range slices.SortedStableFunc(slices.Values(s.Copies), func(a, b *Copy) int { return cmp.Compare(a.Len(), b.Len()) }) {
		if len(c.finders)+len(c.listeners) > 0 {
			c.warm()
		}
	}
}

// tooEarly takes itself away once the log has passed every snapshot.
func (s *Set) tooEarly() (early bool) {
	ahead := false
	for _, c := range s.Copies {
		if c.table.includes(s.runtime.Moment.End) {
			ahead, early = true, early || c.table.Awaited
		}
	}
	if !ahead {
		s.runtime.TooEarly = nil
	}
	return early
}

func (s *Set) flush() {
	for _, c := range s.Copies {
		if c.table.dirty {
			c.rows.Store(c.table.Rows)
			c.table.flush()
		}
	}
}

// Rows returns the number of rows at the last flush. Any goroutine may call it.
func (c *Copy) Rows() int64 { return c.rows.Load() }

// Stale reports whether a started copy should be taken anew.
func (s *Set) Stale() bool {
	return slices.ContainsFunc(s.Copies, func(c *Copy) bool { return c.table.Stale != "" })
}
