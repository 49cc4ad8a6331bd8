package provision

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/replication"
	"ecad/sinks"
	"ecad/sinks/sql"
)

// otherDatabaseTimeout is how long a start waits for a sql sink that has a URL of its own.
const otherDatabaseTimeout = 3 * time.Second

// sqlSink is one of a config's.
type sqlSink struct {
	*sql.Sink
	name     string
	isSource bool // by its URL; under another it may be too
}

// sqlSinks leaves out those with a mistake.
func sqlSinks(settings *config.Config) (all []sqlSink) {
	for _, entry := range settings.SQLSinks() {
		if sink, err := sql.New(settings.Source.Name.Value, entry.Name, entry.Value); err == nil {
			all = append(all, sqlSink{sink, entry.Name, entry.Value.URL.Value == settings.Source.URL.Value})
		}
	}
	return all
}

func (s sqlSink) problem(severity replication.Severity, err error, remedy string) *replication.Problem {
	return &replication.Problem{Severity: severity, Cause: fmt.Sprintf("sink %s: %v", s.name, err), Remedy: remedy}
}

// setup returns a warning for a database that is not the source's, since a sink that is down holds back no other.
func (s sqlSink) setup(ctx context.Context, dryRun bool) (statements []string, warning *replication.Problem, err error) {
	if !s.isSource {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, otherDatabaseTimeout)
		defer cancel()
	}
	statements, err = s.Setup(ctx, dryRun)
	switch failure, refused := errors.AsType[*sinks.Failure](err); {
	case err == nil:
		return statements, nil, nil
	case !s.isSource:
		return nil, s.problem(replication.Warning, err, "put the sink right; meanwhile its actions are queued"), nil
	case refused && failure.Fault != sinks.Transient:
		return nil, nil, s.problem(replication.Blocking, err, "have an administrator run what ecad setup --dry-run prints, and grant those privileges")
	}
	return nil, nil, fmt.Errorf("sink %s: %w", s.name, err)
}

// SetupSQL creates the sql sinks' ecad_applied. Without all, it does so only where the source may have to watch one
// and does not yet; the other sinks do it as they connect. It returns the config bound anew if that may have changed.
func SetupSQL(ctx context.Context, source replication.Source, bound *plan.Plan, all, dryRun bool) (_ *plan.Plan, result SetupResult, err error) {
	unwatched := false
	for _, sink := range sqlSinks(bound.Config) {
		applied := sink.AppliedTable()
		mayNeedWatching := slices.Contains(bound.Engine.Named(), applied) && !slices.Contains(bound.Present, applied)
		if !all && !mayNeedWatching {
			continue
		}
		statements, warning, err := sink.setup(ctx, dryRun)
		if err != nil {
			return bound, result, err
		} else if warning != nil {
			result.Warnings = append(result.Warnings, warning)
		}
		if len(statements) > 0 && !slices.Contains(result.Statements, statements[0]) {
			result.Statements = append(result.Statements, statements...)
		}
		unwatched = unwatched || mayNeedWatching && warning == nil
	}
	if unwatched && !dryRun {
		bound, err = bound.Rebind(ctx, source)
	}
	return bound, result, err
}

// publishApplied returns what a dry run of the source cannot know, since the table is not there yet.
func publishApplied(bound *plan.Plan) []string {
	for _, sink := range sqlSinks(bound.Config) {
		if source := bound.Config.Source; sink.isSource && source.URL.Value.IsPostgres() && !slices.Contains(bound.Present, sink.AppliedTable()) {
			return []string{fmt.Sprintf("ALTER PUBLICATION %q ADD TABLE ONLY %s", source.Name.Value, sink.AppliedTable())}
		}
	}
	return nil
}

// checkSQL adds what the sql sinks' databases say of their actions. Their probes report those that do not answer.
func checkSQL(ctx context.Context, settings *config.Config, report *Report) {
	for _, sink := range sqlSinks(settings) {
		probing, cancel := context.WithTimeout(ctx, ProbeTimeout)
		more, err := sink.Inspect(probing, settings)
		var missing []string
		if err == nil {
			missing, err = sink.Setup(probing, true)
		}
		report.Mistakes = append(report.Mistakes, settings.Secrets().ConcealIn(more)...)
		if missing != nil {
			report.AddProblem(sink.problem(replication.NeedsSetup, fmt.Errorf("the table %s does not exist", sink.AppliedTable()), "run ecad setup"))
		} else if err != nil && sink.Probe(probing) == nil {
			problem := sink.problem(replication.Blocking, err, "grant the sink's user what its actions need")
			if sink.isSource && !slices.Contains(report.Tables, sink.AppliedTable()) { // a start would set it up, and fail
				report.AddProblem(problem)
			} else {
				report.addHeldSink(problem)
			}
		}
		cancel()
	}
	report.Mistakes, _ = errors.AsType[config.Errors](report.Mistakes.Err())
}

// NewSQLMistakes returns what the sql sinks' databases refuse in a config's actions, and not in the rules that ran last.
func NewSQLMistakes(ctx context.Context, settings *config.Config, known plan.Known) config.Errors {
	if known.ExcusesAll(settings) { // so there is no need to connect
		return nil
	}
	find := func(c *config.Config) config.Errors { return sqlMistakes(ctx, c) }
	return known.NewMistakes(settings, find(settings), find)
}

// sqlMistakes passes over a sink that is down, since that holds back no start.
func sqlMistakes(ctx context.Context, settings *config.Config) (mistakes config.Errors) {
	for _, sink := range sqlSinks(settings) {
		probing, cancel := context.WithTimeout(ctx, otherDatabaseTimeout)
		more, _ := sink.Inspect(probing, settings)
		mistakes = append(mistakes, more...)
		cancel()
	}
	return settings.Secrets().ConcealIn(mistakes)
}

// teardownSQL goes on past a sink that is gone, lest that keep a slot on the source.
func teardownSQL(ctx context.Context, settings *config.Config, dryRun bool, log *slog.Logger) (all []string) {
	for _, sink := range sqlSinks(settings) {
		statements, err := sink.Teardown(ctx, dryRun)
		if err != nil {
			log.Warn("this ecad's rows are left in a sink's ecad_applied; delete them by hand", "sink", sink.name, "error", err.Error())
		} else if len(statements) > 0 && !slices.Contains(all, statements[0]) {
			all = append(all, statements...)
		}
	}
	return all
}
