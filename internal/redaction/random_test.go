package redaction

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/replication"
)

var users = change.TableName{Schema: "s", Name: "users"}

// schema is a table after some migrations.
type schema struct {
	columns []change.NumberedColumn
	last    int
	change  []replication.ColumnChange // that led here
	written bool                       // the log has rows of this shape
	secrets []int                      // the numbers of the columns that were written as password
}

// shape describes the table, with the numbers of a catalog if there is one.
func (s schema) shape(catalog *schema, logged bool) *change.Table {
	shape := &change.Table{TableName: users, Key: []int{0}}
	for _, column := range s.columns {
		shape.Columns = append(shape.Columns, change.Column{Name: column.Name})
	}
	if catalog != nil {
		shape.Numbering = &change.Numbering{Table: 7, Last: catalog.last, Columns: catalog.columns, Logged: logged}
		shape.Numbering.Newer = slices.ContainsFunc(catalog.columns, func(c change.NumberedColumn) bool { return !slices.Contains(s.columns, c) })
	}
	return shape
}

func (s schema) migrated(random *rand.Rand, version uint32, reorders bool) schema {
	s.columns, s.written = slices.Clone(s.columns), random.IntN(2) == 0
	free := missing(strings.Fields("password a b c d e"), namesOf(s.shape(nil, false)))
	pick := func() int { return 1 + random.IntN(max(1, len(s.columns)-1)) }
	choice, i, j := random.IntN(5), pick(), pick()
	switch {
	case len(s.columns) < 3 || choice == 0 && len(s.columns) < 6:
		s.last++
		s.columns = append(s.columns, change.NumberedColumn{Number: s.last, Name: free[random.IntN(2)], Version: version})
		s.change = []replication.ColumnChange{{To: s.columns[len(s.columns)-1].Name}}
	case choice <= 1:
		s.change = []replication.ColumnChange{{From: s.columns[i].Name}}
		s.columns = slices.Delete(s.columns, i, i+1)
	case choice == 2:
		s.change = []replication.ColumnChange{{From: s.columns[i].Name, To: free[0]}}
		s.columns[i].Name, s.columns[i].Version = free[0], version
	default:
		a, b := &s.columns[i], &s.columns[j]
		a.Version, b.Version = version, version
		if choice == 4 && reorders {
			s.change = []replication.ColumnChange{{From: a.Name, To: a.Name}, {From: b.Name, To: b.Name}}
			*a, *b = *b, *a
		} else {
			s.change = []replication.ColumnChange{{From: a.Name, To: b.Name}, {From: b.Name, To: a.Name}}
			a.Name, b.Name = b.Name, a.Name
		}
	}
	for _, column := range s.columns {
		if s.written && column.Name == "password" {
			s.secrets = merged(s.secrets, []int{column.Number})
		}
	}
	return s
}

func restarted(t *testing.T, tracker *Tracker) *Tracker {
	var saved Saved
	stored, err := json.Marshal(tracker.Saved())
	if err == nil {
		err = json.Unmarshal(stored, &saved)
	}
	if err != nil {
		t.Fatal(err)
	}
	return New(saved)
}

// The reader lags by a random number of migrations, and is now and then restarted.
func TestRandomMigrations(t *testing.T) {
	var plain, shown int
	for seed := range uint64(3000) {
		random, numbered := rand.New(rand.NewPCG(seed, 0)), seed%2 == 0
		history := []schema{{last: 3, secrets: []int{2}, columns: []change.NumberedColumn{{Number: 1, Name: "id"}, {Number: 2, Name: "password"}, {Number: 3, Name: "a"}}}}
		for version := range uint32(10) {
			history = append(history, history[version].migrated(random, version+1, !numbered))
		}
		tracker, head, boundAt := New(Saved{}), 0, 0
		catalog := func() *schema {
			if numbered {
				return &history[head]
			}
			return nil
		}
		for at, now := range history {
			if at > 0 && (at > head || random.IntN(4) == 0) {
				head = min(max(head, at)+random.IntN(2)*random.IntN(4), len(history)-1)
			}
			if at == 0 || random.IntN(4) == 0 {
				tracker, boundAt = restarted(t, tracker), head
				tracker.Bind(redactPassword, []*change.Table{history[head].shape(catalog(), false)})
			}
			if !numbered {
				tracker.Alter(users, &replication.Alteration{Columns: now.change})
			}
			if now.written {
				redacted, _ := tracker.Meet(now.shape(catalog(), true))
				for _, column := range now.columns[1:] {
					isShown := !slices.Contains(redacted, column.Name)
					if !slices.Contains(now.secrets, column.Number) {
						plain++
						if isShown {
							shown++
						}
					} else if isShown {
						t.Fatalf("seed %d: %s is shown after step %d, with the catalog at %d, of %+v", seed, column.Name, at, head, history)
					}
				}
			}
			tracker.Keep()
			if at == boundAt {
				tracker.Settle()
			}
		}
	}
	t.Logf("%d of %d columns without secrets were shown", shown, plain)
	if shown < plain*2/3 {
		t.Error("too many were withheld")
	}
}
