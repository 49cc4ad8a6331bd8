package plan

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/sqlaction"
	"ecad/replication"
)

// Known is what a data_dir knows of the tables.
type Known struct {
	// Shapes are those that the rules were bound to before.
	Shapes []*change.Table
	// Rules is the Remembered text of those rules.
	Rules []byte
	// IsUpgrade means that the last start was by a release that let new mistakes of the schema pass. Its config need
	// not be the one in Rules, if that was waiting for copies, and must start all the same.
	IsUpgrade bool
	// Selections are the wildcards that were in force last, and Matches their tables. One that has been dropped stays in
	// the plan, since the log may still hold changes to it, until it is in Gone.
	Selections    config.Selections
	Matches, Gone map[change.TableName]Match
	// Starred is that of the last Plan.
	Starred []change.TableName
	// TakesNew says which of the tables that have come to match may be watched.
	TakesNew Admission
}

// Admission says which tables a plan takes in.
type Admission uint8

// The choices.
const (
	// Prepared takes a new table if the server is set up to log it.
	Prepared Admission = iota
	// Unprepared also takes one that needs ecad setup, which is about to follow.
	Unprepared
	// OfAnyOwner also takes any table that only another role can set up, for a script that such a role will run.
	OfAnyOwner
	// None takes no new table.
	None
)

// Match is a table that a wildcard matches.
type Match struct {
	// ID tells it from an earlier table of the same name. It is 0 where the database has no such ids.
	ID uint32 `json:"id,omitempty"`
	// New means that it has come to match a wildcard that was in force already, and that the rules have not been shown
	// its rows yet.
	New bool `json:"new,omitempty"`
}

// IDOf returns a table's Match.ID.
func IDOf(shape *change.Table) uint32 {
	if shape.Numbering == nil {
		return 0
	}
	return shape.Numbering.Table
}

// Candidates picks from a database's tables those that the selections match.
func Candidates(selections config.Selections, tables []change.TableName) []change.TableName {
	return slices.DeleteFunc(slices.Clone(tables), func(name change.TableName) bool { return !IsCandidate(selections, name) })
}

// IsCandidate reports whether the selections match a table that is not ecad's own.
func IsCandidate(selections config.Selections, name change.TableName) bool {
	return name.Name != sqlaction.AppliedTable && selections.Matches(name)
}

// findMatches fills in Matches and LeftOut, and adds the matches' shapes. It needs Selections and Schema.Names.
func (p *Plan) findMatches(ctx context.Context, source replication.Source) error {
	candidates, err := source.Describe(ctx, Candidates(p.Selections, p.Schema.Names))
	if err != nil {
		return fmt.Errorf("reading the schema: %w", err)
	}
	p.Matches = map[change.TableName]Match{}
	candidates = slices.DeleteFunc(candidates, func(shape *change.Table) bool {
		starred := slices.Contains(p.Starred, shape.TableName)
		if starred {
			p.leaveOut(&replication.Problem{Table: shape.TableName, Cause: "its name is that of a wildcard", Remedy: "rename it"})
		}
		return starred
	})
	for _, shape := range candidates {
		match, known := p.known.Matches[shape.TableName]
		if !known || match.ID != IDOf(shape) {
			match = Match{ID: IDOf(shape), New: p.known.Selections.Matches(shape.TableName)}
		}
		if !match.New || p.known.TakesNew != None {
			p.Matches[shape.TableName] = match
		}
	}
	if err := p.leaveOutUnwatchable(ctx, source, candidates); err != nil {
		return err
	}
	described := byName(p.Described)
	for _, shape := range candidates {
		if _, watchable := p.Matches[shape.TableName]; watchable && described[shape.TableName] == nil {
			p.Described = append(p.Described, shape)
		}
	}
	p.Shapes = slices.Clone(p.Described)
	p.keepAbsent()
	return nil
}

// keepAbsent adds the known matches that the catalog lacks, or that can be watched no longer.
func (p *Plan) keepAbsent() {
	present, remembered := byName(p.Shapes), byName(p.known.Shapes)
	for name, match := range p.known.Matches {
		_, found := p.Matches[name]
		_, gone := p.known.Gone[name]
		if found || gone || !p.Selections.Matches(name) {
			continue
		}
		// A new table that the last plan had may have replaced one whose changes are still to be read.
		if match.New && remembered[name] == nil && (p.known.TakesNew == None || slices.Contains(p.LeftOutTables(), name)) {
			continue
		}
		if slices.Contains(p.unwatchable, name) {
			match.ID = 0 // its writes are no longer logged, so should it come back, it is a new table
		}
		p.Matches[name], p.absent = match, append(p.absent, name)
		switch {
		case present[name] != nil:
		case remembered[name] != nil:
			p.Shapes = append(p.Shapes, remembered[name])
		default: // it was made and dropped before ecad could look; its rows bring their shape
			p.Shapes = append(p.Shapes, &change.Table{TableName: name})
		}
	}
}

// leaveOutUnwatchable keeps a table that is watched already and only needs ecad setup, as for a new partition. That
// stops ecad, as for any other table, since leaving it out would lose changes that can still be had.
func (p *Plan) leaveOutUnwatchable(ctx context.Context, source replication.Source, candidates []*change.Table) error {
	settings := p.Config.ResolveTables(p.Schema.Default, byName(candidates))
	var names []change.TableName
	for _, shape := range candidates {
		if _, matches := p.Matches[shape.TableName]; !matches {
			continue
		}
		if problem := unfitSettings(shape, settings[shape.TableName]); problem != nil {
			p.leaveOut(problem)
		} else {
			names = append(names, shape.TableName)
		}
	}
	if names == nil {
		return nil
	}
	problems, err := p.needs(names).Provisioner(source).Check(ctx, names)
	for _, problem := range problems { // the Blocking ones come first
		match, found := p.Matches[problem.Table]
		isNew := match.New || problem.Withdrawn
		watched := !isNew && p.known.Matches[problem.Table] == match && p.known.Selections.Matches(problem.Table)
		switch {
		case !found:
		case problem.Severity == replication.Blocking && !problem.NeedsOwner:
			p.leaveOut(problem)
			p.unwatchable = append(p.unwatchable, problem.Table)
		case problem.Severity == replication.Blocking && !watched && p.known.TakesNew != OfAnyOwner,
			problem.Severity == replication.NeedsSetup && isNew && p.known.TakesNew == Prepared:
			p.leaveOut(problem)
		}
	}
	return err
}

func unfitSettings(shape *change.Table, settings config.Table) *replication.Problem {
	key := config.Values(settings.Key)
	for _, column := range key {
		if shape.ColumnIndex(column) < 0 {
			return &replication.Problem{Table: shape.TableName, Cause: fmt.Sprintf("it has no column %q for its key", column), Remedy: "give it a key of its own under tables"}
		}
	}
	for _, index := range shape.Key {
		if len(settings.Key) == 0 {
			key = append(key, shape.Columns[index].Name)
		}
	}
	for _, column := range config.Values(settings.Redact) {
		if slices.Contains(key, column) {
			return &replication.Problem{Table: shape.TableName, Cause: fmt.Sprintf("its key, which actions carry, has the redacted column %q", column), Remedy: "give it another key under tables"}
		}
	}
	return nil
}

func (p *Plan) leaveOut(problem *replication.Problem) {
	delete(p.Matches, problem.Table)
	p.LeftOut = append(p.LeftOut, &replication.Problem{
		Severity: replication.Warning, Table: problem.Table,
		Cause:  fmt.Sprintf("a wildcard matches %s, but it is not watched: %s", problem.Table, problem.Cause),
		Remedy: problem.Remedy + "\n  or add it to the rule's except",
	})
}

// LeftOutTables lists those of LeftOut.
func (p *Plan) LeftOutTables() (names []change.TableName) {
	for _, problem := range p.LeftOut {
		names = append(names, problem.Table)
	}
	return names
}

// HasNewTables reports whether any of the Matches is New.
func (p *Plan) HasNewTables() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.Matches)), func(match Match) bool { return match.New })
}

// Absent lists the matches that are watched only for what the log may still hold of them.
func (p *Plan) Absent() []change.TableName { return p.absent }

// Gone returns those that the plan was told to let go, if they were still absent.
func (p *Plan) Gone() map[change.TableName]Match { return p.known.Gone }

// Forgets reports whether a table that was matched before is no concern of this plan, nor of one that it stands in for.
func (p *Plan) Forgets(table change.TableName) bool {
	_, matches := p.Matches[table]
	_, gone := p.known.Gone[table]
	return !matches && (gone || !p.Selections.Matches(table) || slices.Contains(p.LeftOutTables(), table))
}

// Covers reports whether the plan will do in place of a later one of the same config.
func (p *Plan) Covers(later *Plan) bool {
	return maps.EqualFunc(p.Matches, later.Matches, func(a, b Match) bool { return a.ID == b.ID }) &&
		reflect.DeepEqual(p.LeftOut, later.LeftOut) && len(Union(p.Present, later.Present)) == len(p.Present)
}
