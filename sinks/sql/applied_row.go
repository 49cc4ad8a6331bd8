package sql

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ecad/change"
	"ecad/internal/exactlyonce"
	"ecad/sinks"
)

// appliedRow is a sink's row in ecad_applied. Later releases must read it.
type appliedRow struct {
	exactlyonce.Progress     // its Version serves for compare-and-set
	depth                int // of the group in a cascade of rules and their writes; see max_cascade
	// replaced holds, by table, the ID of the group that replaced it last.
	replaced map[string]uint64
}

// The history is stored in the column "replaced", as a map key: historyPrefix and then its JSON. Every release
// preserves that map's keys, and adding a column would need a privilege that the sink's user may lack.
const historyPrefix = "history:"

// appliedColumns follow the key, which is source and sink. The types are Postgres's, then MySQL's.
var appliedColumns = []struct{ name, postgres, mysql string }{
	{"version", "bigint", "bigint"},
	{"depth", "integer", "integer"},
	{"store", "text", "varchar(64)"},
	{"sequence", "bigint", "bigint"},
	{"action", "text", "varchar(64)"},
	{"position", "text", "mediumtext"},
	{"ordinal", "bigint", "bigint"},
	{"clock", "bigint", "bigint"},
	{"cursor_store", "text", "varchar(64)"},
	{"cursor_sequence", "bigint", "bigint"},
	{"replaced", "text", "mediumtext"},
}

func (a *appliedRow) values() []change.Value {
	entries := map[string]uint64{}
	maps.Copy(entries, a.replaced)
	// Neither can fail: both hold only strings and numbers.
	if history, _ := json.Marshal(a.History); string(history) != "{}" {
		entries[historyPrefix+string(history)] = 0
	}
	replaced, _ := json.Marshal(entries)
	number, text, c := change.IntValue, change.TextValue, &a.Cursor
	return []change.Value{
		number(a.Version), number(int64(a.depth)), text(a.Store), number(int64(a.Sequence)), text(a.Action),
		text(c.Position), number(c.Ordinal), number(c.Clock), text(c.Store), number(int64(c.Sequence)), text(string(replaced)),
	}
}

func parseApplied(cells []string) (a appliedRow, err error) {
	number := func(at int) int64 {
		n, bad := strconv.ParseInt(cells[at], 10, 64)
		err = errors.Join(err, bad)
		return n
	}
	a.Version, a.depth, a.Store, a.Sequence, a.Action = number(0), int(number(1)), cells[2], uint64(number(3)), cells[4]
	a.Cursor = exactlyonce.Cursor{Position: cells[5], Ordinal: number(6), Clock: number(7), Store: cells[8], Sequence: uint64(number(9))}
	err = errors.Join(err, json.Unmarshal([]byte(cells[10]), &a.replaced))
	for key := range a.replaced {
		if history, found := strings.CutPrefix(key, historyPrefix); found {
			err = errors.Join(err, json.Unmarshal([]byte(history), &a.History))
			delete(a.replaced, key)
		}
	}
	if err != nil {
		return a, refuse("its row is damaged: %w", err)
	}
	return a, nil
}

func appliedNames() (names []string) {
	for _, c := range appliedColumns {
		names = append(names, c.name)
	}
	return names
}

// ownRow is the WHERE clause for the sink's row, with placeholders numbered from first.
func (s *Sink) ownRow(first int) string {
	d := s.dialect
	return fmt.Sprintf(" WHERE %s = %s AND sink = %s", d.quote("source"), d.placeholder(first), d.placeholder(first+1))
}

// maxRowName is the length of the column "sink" on MySQL.
const maxRowName = 200

// rowName returns the column "sink" for the shard of an index. No sink's own name has a #.
func (s *Sink) rowName(index int) string {
	if index == 0 {
		return s.name
	}
	suffix := "#" + strconv.Itoa(index)
	if len(s.name)+len(suffix) > maxRowName {
		return fmt.Sprintf("#%x%s", sha256.Sum256([]byte(s.name)), suffix)
	}
	return s.name + suffix
}

func (s *Sink) key(index int) []change.Value {
	return []change.Value{change.TextValue(s.source), change.TextValue(s.rowName(index))}
}

// updateApplied returns an UPDATE whose arguments are the new values, the key and the old version.
func (s *Sink) updateApplied() string {
	d, settings := s.dialect, appliedNames()
	for i, name := range settings {
		settings[i] = d.quote(name) + " = " + d.placeholder(i+1)
	}
	return "UPDATE " + d.quoteTable(s.AppliedTable()) + " SET " + strings.Join(settings, ", ") +
		s.ownRow(len(settings)+1) + " AND version = " + d.placeholder(len(settings)+3)
}

// findApplied returns the row of the shard of an index.
func (s *Sink) findApplied(ctx context.Context, c connection, index int) (row appliedRow, found bool, err error) {
	d := s.dialect
	rows, err := c.query(ctx, "SELECT "+d.quoteAll(appliedNames())+" FROM "+d.quoteTable(s.AppliedTable())+s.ownRow(1), s.source, s.rowName(index))
	if err != nil || len(rows) == 0 {
		return row, false, err
	}
	row, err = parseApplied(rows[0])
	return row, true, err
}

// readApplied is findApplied, but adds a row that is missing.
func (s *Sink) readApplied(ctx context.Context, c connection, index int) (appliedRow, error) {
	row, found, err := s.findApplied(ctx, c, index)
	if err != nil || found {
		return row, err
	}
	d := s.dialect
	t := table{name: s.AppliedTable(), dialect: d, keys: [][]string{{"source", "sink"}}}
	names := slices.Concat(t.keys[0], appliedNames())
	for _, name := range names {
		t.columns = append(t.columns, column{name: name})
	}
	insert, _, err := t.insert("", names, nil)
	if err == nil {
		err = transact(ctx, c, func() error {
			return c.send(ctx, insert+d.pick(" ON CONFLICT DO NOTHING", " ON DUPLICATE KEY UPDATE sink = sink"), append(s.key(index), row.values()...))
		})
	}
	return row, err
}

func transact(ctx context.Context, c connection, send func() error) error {
	c.begin()
	if err := send(); err != nil {
		return err
	}
	if err := c.commit(ctx, true); err != nil {
		return err
	}
	return c.flush(ctx)
}

func (s *Sink) explainAppliedError(err error) error {
	if exactlyonce.FaultOf(err) == sinks.Transient {
		return err
	}
	return held(fmt.Errorf("%s: %w", s.AppliedTable(), err), "the sink needs a database that can be written, and SELECT, INSERT and UPDATE on that table; ecad setup --dry-run prints its definition")
}
