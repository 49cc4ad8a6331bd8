package provision

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"time"

	"ecad/change"
	"ecad/internal/authoring/ddl"
	"ecad/internal/config"
	"ecad/internal/delivery"
	"ecad/internal/feeds"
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
	// HasHeldSinks means that some of the warnings are of sinks that cannot deliver.
	HasHeldSinks bool
	// HasHeldFeeds means the same of feeds that cannot be read.
	HasHeldFeeds bool
	// Plan may be nil if there are mistakes.
	Plan *plan.Plan
	// DependsOnState means that the live schema was read, and that only it shows any Mistakes. The stored state then
	// decides whether a start is refused: see ApplyVerdict.
	DependsOnState bool
}

// addHeldSink adds a warning, since ecad starts all the same, and queues the sink's actions.
func (r *Report) addHeldSink(problem *replication.Problem) {
	problem.Severity, r.HasHeldSinks = replication.Warning, true
	r.AddProblem(problem)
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

// Check looks at a config, its database and its sinks. It changes nothing. mistakes are those that reading the config found.
func Check(ctx context.Context, settings *config.Config, mistakes config.Errors, log *slog.Logger) Report {
	report, source, opened := openForCheck(settings, mistakes, log)
	defer opened.Close()
	isWellFormed, isBound := len(report.Mistakes) == 0, false
	if source != nil {
		defer source.Close()
		isBound, isWellFormed = report.bindLive(ctx, source, settings, isWellFormed)
	} else {
		report.bindOffline(settings)
	}
	unreadable := len(report.Problems)
	checkSQL(ctx, settings, &report)
	if !isWellFormed {
		report.Problems, report.DependsOnState = report.Problems[:unreadable], false
		return report
	}
	if isBound || unreadable > 0 {
		problems, err := report.Plan.Needs().Provisioner(source).Check(ctx, report.Tables)
		if _, blocking := SortProblems(problems); blocking != nil {
			report.Problems = report.Problems[unreadable:] // they say more than the failure to read the schema
		} else if err != nil && unreadable == 0 {
			problems = append(problems, AsProblem(err))
		}
		report.Problems = slices.Concat(problems, report.Plan.LeftOut, report.Problems)
	}
	checkTopics(ctx, settings, source, &report)
	for _, problem := range feeds.Check(ctx, settings) {
		report.HasHeldFeeds = true
		report.AddProblem(problem)
	}
	for _, name := range settings.Sinks.Names() {
		probing, cancel := context.WithTimeout(ctx, ProbeTimeout)
		if err := opened[name].Probe(probing); err != nil {
			report.addHeldSink(&replication.Problem{
				Cause: fmt.Sprintf("sink %s: %v", name, err), Remedy: "correct the sink's settings, or start the receiver if it is down; meanwhile its actions would be queued",
			})
		}
		cancel()
	}
	return report
}

// CheckOffline is Check without a connection. Without a saved schema, it takes every table and column to exist.
func CheckOffline(settings *config.Config, mistakes config.Errors, saved *ddl.Schema, log *slog.Logger) Report {
	report, source, opened := openForCheck(settings, mistakes, log)
	defer opened.Close()
	if source != nil {
		defer source.Close()
	}
	if saved == nil {
		report.bindOffline(settings)
	} else {
		report.bindTo(plan.Saved(settings, saved.Default, saved.Shapes(), saved.PassedOver()))
		report.Searches = report.Plan.Searches()
	}
	report.Tables = report.Plan.Engine.Watched()
	return report
}

// note adds an error's mistakes, and reports whether it is of that kind.
func (r *Report) note(err error) bool {
	more, isConfig := errors.AsType[config.Errors](err)
	r.Mistakes, _ = errors.AsType[config.Errors](append(r.Mistakes, more...).Err())
	return isConfig
}

// openForCheck makes the source and the sinks, which connects to nothing. The source is nil if its URL has a mistake.
func openForCheck(settings *config.Config, mistakes config.Errors, log *slog.Logger) (report Report, source replication.Source, opened delivery.Sinks) {
	opened, report.Mistakes = delivery.OpenSinks(settings)
	report.Mistakes = append(report.Mistakes, feeds.Mistakes(settings)...)
	if settings.Cluster != nil && len(settings.Cluster.Kafka.Brokers) > 0 {
		if client, err := OpenClusterKafka(settings, kafkaclient.Options{}); !report.note(err) {
			client.Close()
		}
	}
	if settings.Source.URL.At.Line > 0 {
		var err error
		source, err = OpenSource(settings, log)
		report.note(err)
	}
	// A stand-in need not be a valid key, and certificates are secrets too.
	report.Mistakes = slices.DeleteFunc(report.Mistakes, func(mistake config.Error) bool {
		return settings.HasStandIn(mistake.At) || settings.AllowsStandIns() && strings.Contains(mistake.Message, syscall.ENOENT.Error())
	})
	report.note(mistakes)
	return report, source, opened
}

// bindLive falls back to an offline check if the schema cannot be read. isWellFormed means that the config has no
// mistakes but those that the schema shows.
func (r *Report) bindLive(ctx context.Context, source replication.Source, settings *config.Config, wasWellFormed bool) (isBound, isWellFormed bool) {
	bound, err := plan.Live(ctx, source, settings)
	if err == nil {
		r.Plan, r.Doubts, r.Tables, r.Searches, r.DependsOnState = bound, bound.Engine.Warnings(), bound.Present, bound.Searches(), true
		return true, wasWellFormed
	}
	if r.DependsOnState = r.note(err); r.DependsOnState {
		_, own := plan.Offline(settings, source.DefaultSchema())
		return false, wasWellFormed && len(own) == 0
	}
	r.Problems = append(r.Problems, AsProblem(err))
	r.bindOffline(settings)
	return false, len(r.Mistakes) == 0
}

func (r *Report) bindOffline(settings *config.Config) {
	r.bindTo(plan.Offline(settings, settings.Source.URL.Value.DefaultSchema()))
}

// bindTo takes a mistake in an expression for a doubt, if a stand-in in that may be the cause.
func (r *Report) bindTo(bound *plan.Plan, mistakes config.Errors) {
	r.Plan, r.Doubts = bound, bound.Engine.Warnings()
	for _, mistake := range mistakes {
		if bound.Config.HasStandIn(mistake.At) && !strings.HasPrefix(mistake.Message, "unknown ") {
			r.Doubts.Add(mistake.At, "with 1 for each variable that is not set: %s", mistake.Message)
		} else {
			r.Mistakes = append(r.Mistakes, mistake)
		}
	}
	r.note(nil)
}

// AllMistakes adds to those found in reading a config the ones that only its schema shows.
func AllMistakes(ctx context.Context, settings *config.Config, mistakes config.Errors, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, schemaTimeout)
	defer cancel()
	return Check(ctx, settings, mistakes, log).Mistakes.Err()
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
