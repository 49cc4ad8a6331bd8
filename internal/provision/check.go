package provision

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/delivery"
	"ecad/internal/kafkaclient"
	"ecad/internal/plan"
	"ecad/internal/remedy"
	"ecad/replication"
	"ecad/rules"
)

const (
	// ProbeTimeout bounds each look at a server.
	ProbeTimeout = 10 * time.Second
	// schemaTimeout is how long a config that is wrong anyway waits for the schema, to report the rest too.
	schemaTimeout = 3 * time.Second
)

// Report is the outcome of a check.
type Report struct {
	// Mistakes are the config's, and Doubts what it allows but probably does not mean.
	Mistakes, Doubts config.Errors
	// Problems are the database's and the sinks'.
	Problems []*replication.Problem
	Tables   []change.TableName // watched
	Searches []rules.Search
	// Plan may be nil if there are mistakes. Bound means that it was bound to the live schema.
	Plan  *plan.Plan
	Bound bool
}

// AddProblem adds a problem, unless the report has one with the same cause.
func (r *Report) AddProblem(problem *replication.Problem) {
	if !slices.ContainsFunc(r.Problems, func(known *replication.Problem) bool { return known.Cause == problem.Cause }) {
		r.Problems = append(r.Problems, problem)
	}
}

// RuleOutSetup drops the problems whose remedy is ecad setup, once another is known that would stop setup too.
func (r *Report) RuleOutSetup() {
	r.Problems = slices.DeleteFunc(r.Problems, func(p *replication.Problem) bool { return p.Severity == replication.NeedsSetup })
}

// Check looks at a config, and unless offline at its database and sinks. It changes nothing. mistakes are those
// that reading the config found.
func Check(ctx context.Context, settings *config.Config, mistakes config.Errors, offline bool, log *slog.Logger) Report {
	report, source, opened := bindForCheck(ctx, settings, mistakes, offline, log)
	defer opened.Close()
	if source != nil {
		defer source.Close()
	}
	var sqlProblems []*replication.Problem
	if !offline {
		report.Mistakes, sqlProblems = checkSQL(ctx, settings, report.Mistakes)
	}
	if offline || len(report.Mistakes) > 0 {
		return report
	}
	problems, err := report.Plan.Needs().Provisioner(source).Check(ctx, report.Tables)
	if _, blocking := SortProblems(problems); blocking != nil {
		report.Problems = nil // they say more than the failure to read the schema
	}
	if err != nil && len(report.Problems) == 0 {
		problems = append(problems, AsProblem(err))
	}
	report.Problems = slices.Concat(report.Problems, problems, report.Plan.LeftOut, sqlProblems, checkTopics(ctx, settings, source))
	for _, name := range settings.Sinks.Names() {
		probing, cancel := context.WithTimeout(ctx, ProbeTimeout)
		if err := opened[name].Probe(probing); err != nil {
			report.Problems = append(report.Problems, &replication.Problem{
				Cause: fmt.Sprintf("sink %s: %v", name, err), Remedy: "correct the sink's settings, or start the receiver if it is down; meanwhile its actions would be queued",
			})
		}
		cancel()
	}
	return report
}

// bindForCheck falls back to an offline check if the schema cannot be read.
func bindForCheck(ctx context.Context, settings *config.Config, mistakes config.Errors, offline bool, log *slog.Logger) (report Report, source replication.Source, opened delivery.Sinks) {
	opened, report.Mistakes = delivery.OpenSinks(settings)
	note := func(err error) bool {
		more, isConfig := errors.AsType[config.Errors](err)
		report.Mistakes = append(report.Mistakes, more...)
		return isConfig
	}
	note(mistakes)
	defer func() { report.Mistakes, _ = errors.AsType[config.Errors](report.Mistakes.Err()) }()
	if settings.Cluster != nil && len(settings.Cluster.Kafka.Brokers) > 0 {
		if client, err := OpenClusterKafka(settings, kafkaclient.Options{}); !note(err) {
			client.Close()
		}
	}
	defaultSchema := "public"
	if settings.Source.URL.At.Line > 0 {
		var err error
		if source, err = OpenSource(settings, log); !note(err) {
			defaultSchema = source.DefaultSchema()
		}
	}
	if source != nil && !offline {
		bound, err := plan.Live(ctx, source, settings)
		report.Plan, report.Bound = bound, err == nil
		if report.Bound {
			report.Doubts, report.Tables, report.Searches = bound.Engine.Warnings(), bound.Present, bound.Searches()
		}
		if err == nil || note(err) {
			return report, source, opened
		}
		report.Problems = append(report.Problems, AsProblem(err))
	}
	unbound, more := plan.Offline(settings, defaultSchema)
	note(more)
	report.Plan, report.Doubts = unbound, unbound.Engine.Warnings()
	if offline {
		report.Tables = unbound.Engine.Watched()
	}
	return report, source, opened
}

// AllMistakes adds to those found in reading a config the ones that only its schema shows.
func AllMistakes(ctx context.Context, settings *config.Config, mistakes config.Errors, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, schemaTimeout)
	defer cancel()
	return Check(ctx, settings, mistakes, false, log).Mistakes.Err()
}

// AsProblem gives an error of the source a remedy, if it has none.
func AsProblem(err error) *replication.Problem {
	if problem, ok := errors.AsType[*replication.Problem](err); ok {
		return problem
	}
	if known, ok := errors.AsType[*remedy.Error](err); ok {
		return &replication.Problem{Cause: known.Cause.Error(), Remedy: known.Remedy}
	}
	return &replication.Problem{Cause: err.Error(), Remedy: "see that the database is up and that source.url is right"}
}
