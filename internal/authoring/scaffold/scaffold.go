// Package scaffold writes a first config for an existing database.
package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/provision"
	"ecad/internal/suggest"
	"ecad/replication"
)

const (
	// Setup alters each watched table, so the user must ask for more.
	maxWatched = 3
	// maxTried bounds the search for tables that can be watched.
	maxTried = 25
	maxNames = 9
)

var (
	bookkeeping  = regexp.MustCompile(`(?i)migration|^flyway_|^databasechangelog|^alembic_|^ar_internal_|^goose_|^ecad_|^spatial_ref_sys$`)
	secretColumn = regexp.MustCompile(`(?i)passw(or)?d|secret|(^|_)(token|api_?key|private_?key)($|_)`)
)

// UnknownTable is the error for a table that was asked for, and is not there.
type UnknownTable struct{ error }

// Starter is a config, and what its user must know.
type Starter struct {
	Config  []byte
	Watched []string
	Others  int // tables that are not watched
	Secrets []Secret
	// Problems stand between the database and ecad setup, or are warnings.
	Problems []*replication.Problem
}

// Draft reads a database's schema, and changes nothing. Without wanted tables it picks a few.
func Draft(ctx context.Context, address config.DatabaseURL, wanted []string, log *slog.Logger) (*Starter, error) {
	source, name, err := openUnused(ctx, address, log)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	all, err := source.Tables(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the tables: %w", err)
	}
	d := draft{source: source, name: name, isPostgres: address.IsPostgres(), all: all}
	if len(wanted) > 0 {
		err = d.take(ctx, wanted)
	} else {
		err = d.pick(ctx)
	}
	if err != nil {
		return nil, err
	}
	problems, err := source.Check(ctx, d.watchedNames())
	if err != nil {
		return nil, err
	}
	s := &Starter{Others: len(all) - len(d.watched), Problems: slices.DeleteFunc(problems, isForSetup)}
	for _, table := range d.watchedNames() {
		s.Watched = append(s.Watched, d.written(table))
	}
	d.url, s.Secrets = withoutSecrets(address)
	s.Config = d.text()
	return s, nil
}

func isForSetup(p *replication.Problem) bool { return p.Severity == replication.NeedsSetup }

// openUnused finds a source.name without a slot, so that setup cannot take over another ecad's.
func openUnused(ctx context.Context, address config.DatabaseURL, log *slog.Logger) (source replication.Source, name string, err error) {
	for try := 1; try <= maxNames; try++ {
		name = "ecad"
		if try > 1 {
			name = fmt.Sprint("ecad_", try)
		}
		var settings config.Config
		settings.Source.URL.Value, settings.Source.Name.Value = address, name
		if source, err = provision.OpenSource(&settings, log); err != nil {
			if mistakes, ok := errors.AsType[config.Errors](err); ok {
				err = errors.New(mistakes[0].Message) // there is no file to point into
			}
			return nil, "", err
		}
		if _, err = source.Tables(ctx); err != nil {
			source.Close()
			return nil, "", fmt.Errorf("reading the schema of %s: %w", address, err)
		}
		if kept, err := source.Kept(ctx); kept == nil && err == nil {
			return source, name, nil
		}
		source.Close()
	}
	return nil, "", fmt.Errorf("the server has the slots ecad to ecad_%d already; remove one with ecad teardown, or copy a config and give it another source.name", maxNames)
}

type draft struct {
	source     replication.Source
	url, name  string
	isPostgres bool
	all        []change.TableName
	watched    []*change.Table
}

func (d *draft) written(table change.TableName) string {
	return config.WrittenName(table, d.source.DefaultSchema())
}

func (d *draft) watchedNames() (names []change.TableName) {
	for _, table := range d.watched {
		names = append(names, table.TableName)
	}
	return names
}

func (d *draft) take(ctx context.Context, wanted []string) error {
	for _, written := range wanted {
		shapes, err := d.source.Describe(ctx, config.TableNames(written, d.source.DefaultSchema()))
		if err != nil {
			return err
		} else if len(shapes) == 0 {
			var valid []string
			for _, table := range d.all {
				valid = append(valid, d.written(table))
			}
			return UnknownTable{fmt.Errorf("unknown table %q%s", written, suggest.Hint(written, valid))}
		} else if !slices.Contains(d.watchedNames(), shapes[0].TableName) {
			d.watched = append(d.watched, shapes[0])
		}
	}
	return nil
}

// pick prefers the application's own tables, in the default schema and with a key, that nothing blocks.
func (d *draft) pick(ctx context.Context) error {
	candidates := slices.DeleteFunc(slices.Clone(d.all), func(table change.TableName) bool {
		// On MySQL another schema is another database, which the URL did not ask for.
		elsewhere := !d.isPostgres && d.source.DefaultSchema() != "" && table.Schema != d.source.DefaultSchema()
		return elsewhere || bookkeeping.MatchString(table.Name)
	})
	last := func(is bool) int { return map[bool]int{true: 1}[is] }
	slices.SortStableFunc(candidates, func(a, b change.TableName) int {
		return last(a.Schema != d.source.DefaultSchema()) - last(b.Schema != d.source.DefaultSchema())
	})
	candidates = candidates[:min(len(candidates), maxTried)]
	shapes, err := d.source.Describe(ctx, candidates)
	if err != nil {
		return err
	}
	if len(shapes) == 0 {
		return errors.New("this user sees no table to watch; create one, see that the URL names the right database, or name one with --table")
	}
	slices.SortFunc(shapes, func(a, b *change.Table) int {
		return cmp.Or(last(len(a.Key) == 0)-last(len(b.Key) == 0), slices.Index(candidates, a.TableName)-slices.Index(candidates, b.TableName))
	})
	ofServer, err := d.blockers(ctx, nil)
	for i := 0; i < len(shapes) && len(d.watched) < maxWatched && err == nil; i++ {
		var count int
		count, err = d.blockers(ctx, append(d.watchedNames(), shapes[i].TableName))
		if count <= ofServer {
			d.watched = append(d.watched, shapes[i])
		}
	}
	if d.watched == nil { // its problems will say what to do
		d.watched = shapes[:1]
	}
	return err
}

func (d *draft) blockers(ctx context.Context, tables []change.TableName) (count int, err error) {
	problems, err := d.source.Check(ctx, tables)
	for _, problem := range problems {
		if problem.Severity == replication.Blocking {
			count++
		}
	}
	return count, err
}
