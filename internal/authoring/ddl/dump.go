package ddl

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/sqlaction"
	"ecad/internal/sqltoken"
)

// Schema is the tables that some SQL makes.
type Schema struct {
	// Default is the schema of a table that the config names without one.
	Default string
	IsMySQL bool
	Tables  []*Table // in the order in which they are made
}

// Shapes lists the tables' shapes.
func (s *Schema) Shapes() (shapes []*change.Table) {
	for _, t := range s.Tables {
		shapes = append(shapes, t.Table)
	}
	return shapes
}

// PassedOver has the tables that no wildcard matches.
func (s *Schema) PassedOver() map[change.TableName]bool {
	passed := map[change.TableName]bool{}
	for _, t := range s.Tables {
		passed[t.TableName] = t.IsPartition || t.Name == sqlaction.AppliedTable
	}
	return passed
}

// ApplyTo tells a config that knows nothing of its source's URL which kind of database that is.
func (s *Schema) ApplyTo(settings *config.Config) {
	if s.IsMySQL {
		settings.AssumeMySQL(s.Default)
	}
}

// Script is SQL, with the place at which it begins.
type Script struct {
	At  config.Place
	SQL string
}

var definition = regexp.MustCompile(`(?i)\b(create|alter|drop)\s+(\w+\s+){0,2}(table|type|domain|index)\s`)

// literals finds the comments and strings in a list of columns, which may say anything.
var literals = regexp.MustCompile(`--.*|'[^']*'`)

// IsScript tells statements from a path, and from a list of columns.
func IsScript(text string) bool { return definition.MatchString(literals.ReplaceAllString(text, "")) }

// ReadFile returns a file's script. Its error is config.Errors.
func ReadFile(path string) (Script, error) {
	at := config.Place{File: path, Line: 1, Column: 1}
	content, err := os.ReadFile(path)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return Script{}, config.Errors{{At: at, Message: fmt.Sprintf("cannot read the schema: %v", cause.Err)}}
	}
	sql := config.Text(content)
	if strings.HasPrefix(sql, "PGDMP") || !definition.MatchString(sql) {
		return Script{}, config.Errors{{At: at, Message: "this is no plain SQL with CREATE TABLE in it; write it with pg_dump --schema-only, or mysqldump --no-data"}}
	}
	return Script{at, sql}, nil
}

var (
	// Only MySQL has these at the start of a line, or after CREATE TABLE.
	mysqlMarks = regexp.MustCompile("(?im)^(/\\*M?!|\\s*\\) *ENGINE *=|\\s*CREATE TABLE (IF NOT EXISTS )?`)")
	// MariaDB has no type JSON, and so dumps a check in its place.
	mariaDBMarks    = regexp.MustCompile("(?m)^-- Server version.*MariaDB|^/\\*M!|^  `.*` longtext .*CHECK \\(json_valid\\(")
	postgresVersion = regexp.MustCompile(`(?m)^-- Dumped from database version (\d+)`)
)

// Read runs scripts, as pg_dump, mysqldump and mariadb-dump write them. It passes over all that makes no table, key or
// type. Where the source's URL is a stand-in, the scripts say which database it is. defaultSchema may be empty.
func Read(url config.DatabaseURL, defaultSchema string, scripts ...Script) (*Schema, config.Errors) {
	r := &reader{tables: map[change.TableName]*draft{}, places: map[*draft]config.Place{}, composites: map[change.TableName][]tokens{}}
	r.dialect = &dialect{isMySQL: !url.IsPostgres(), sendsStored: true, types: map[change.TableName]columnType{}}
	for _, script := range scripts {
		if isMySQL := mysqlMarks.MatchString(script.SQL) && !postgresVersion.MatchString(script.SQL); url.IsStandIn() {
			r.isMySQL = r.isMySQL || isMySQL
		} else if isMySQL && !r.isMySQL || r.isMySQL && postgresVersion.MatchString(script.SQL) {
			return nil, config.Errors{{At: script.At, Message: "this is a dump of another kind of database than source.url names; correct one of the two"}}
		}
		r.isMariaDB = r.isMariaDB || mariaDBMarks.MatchString(script.SQL)
		if match := postgresVersion.FindStringSubmatch(script.SQL); match != nil {
			major, _ := strconv.Atoi(match[1])
			r.sendsStored = major >= 18
		}
	}
	if r.defaultSchema = defaultSchema; defaultSchema == "" && (!r.isMySQL || url.HasDatabase()) {
		r.defaultSchema = url.DefaultSchema()
	}
	for _, script := range scripts {
		r.schema = cmp.Or(r.defaultSchema, unknownDatabase)
		r.run(script)
	}
	schema := &Schema{Default: cmp.Or(r.defaultSchema, unknownDatabase), IsMySQL: r.isMySQL}
	for _, t := range r.order {
		if r.tables[t.name] != t {
			continue
		}
		if done, err := t.finish(); err != nil {
			r.mistakes.Add(r.places[t], "in the table %s, %v", t.name, err)
		} else {
			schema.Tables = append(schema.Tables, done)
		}
	}
	return schema, r.mistakes
}

// unknownDatabase stands for MySQL's, if neither the URL nor a USE names it.
const unknownDatabase = "public"

// reader holds what the statements so far have made.
type reader struct {
	*dialect
	defaultSchema string
	tables        map[change.TableName]*draft
	order         []*draft // also those that were dropped
	places        map[*draft]config.Place
	composites    map[change.TableName][]tokens // their fields
	mistakes      config.Errors
}

// endOfCopy ends the rows that follow COPY … FROM stdin.
var endOfCopy = regexp.MustCompile(`(?m)^\\\.$`)

func (r *reader) run(script Script) {
	s := sqltoken.Scanner{Rest: script.SQL, Dialect: sqltoken.Dialect{Postgres: !r.isMySQL, MariaDB: true, Script: true}}
	at, counted, delimiter := script.At, script.SQL, ";"
	for s.SkipBlanks(); s.Rest != ""; s.SkipBlanks() {
		at.Line, counted = at.Line+strings.Count(counted[:len(counted)-len(s.Rest)], "\n"), s.Rest
		if ahead := s; r.isMySQL && ahead.Next().Is("delimiter") {
			line, rest, _ := strings.Cut(ahead.Rest, "\n")
			s.Rest, delimiter = rest, cmp.Or(strings.TrimSpace(line), ";")
			continue
		}
		statement := takeStatement(&s, delimiter)
		if s.Unclosed {
			r.mistakes.Add(at, "a quote in this statement is never closed; was the dump cut short?")
		} else if statement.startsWith("copy") && statement.has("from", "stdin") {
			if end := endOfCopy.FindStringIndex(s.Rest); end != nil {
				s.Rest = s.Rest[end[1]:]
			} else {
				r.mistakes.Add(at, `the rows of this COPY do not end with \.; was the dump cut short?`)
				return
			}
		} else if err := r.execute(statement, at); err != nil {
			r.mistakes.Add(at, "%v", err)
		}
	}
}

// takeStatement keeps only the first word of an insert, which may be most of the file.
func takeStatement(s *sqltoken.Scanner, delimiter string) (statement tokens) {
	for s.SkipBlanks(); s.Rest != ""; s.SkipBlanks() {
		if rest, ends := strings.CutPrefix(s.Rest, delimiter); ends {
			s.Rest = rest
			break
		}
		token := s.Next()
		if !statement.at(0).Is("insert", "replace") {
			statement = append(statement, token)
		}
		if token.Kind == sqltoken.Word && strings.HasSuffix(token.Text, delimiter) { // as in END$$
			break
		}
	}
	return statement
}
