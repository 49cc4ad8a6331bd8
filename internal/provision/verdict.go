package provision

import (
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/replication"
	"ecad/rules"
)

// Verdict is what a start or a reload would make of a config, given the state that is stored now.
type Verdict struct {
	// Mistakes are what it would refuse, and Doubts what it would warn of.
	Mistakes, Doubts config.Errors
	Problems         []*replication.Problem
	// These are nil if the config could not be bound.
	Tables   []change.TableName
	Searches []rules.Search
	// Source is the SourceOf the daemon that judged, or empty if the config did not load there.
	Source string
}

// SourceOf tells one source from another, and holds no credentials.
func SourceOf(settings *config.Config) string {
	return settings.Source.Name.Value + " " + settings.Source.URL.Value.String()
}

// ApplyVerdict lets a verdict overrule what was found without the state. A rule that has run before may start although a
// column or a table that it needs has gone, so such a mistake becomes a doubt.
func (r *Report) ApplyVerdict(v Verdict) {
	r.Doubts = v.Doubts
	for _, mistake := range r.Mistakes {
		if !slices.ContainsFunc(v.Mistakes, func(refused config.Error) bool { return refused.Message == mistake.Message }) {
			r.Doubts.Add(mistake.At, "%s (ecad runs all the same, but firings that need this fail)", mistake.Message)
		}
	}
	r.Mistakes, r.Tables, r.Searches = v.Mistakes, v.Tables, v.Searches
	for _, problem := range v.Problems {
		r.AddProblem(problem)
	}
}
