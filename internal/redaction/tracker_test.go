package redaction

import (
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/replication"
)

var redactPassword = map[change.TableName]Settings{users: {Redact: []string{"password"}}}

func shapeOf(columns string) *change.Table {
	shape := &change.Table{TableName: users, Key: []int{0}}
	for name := range strings.FieldsSeq(columns) {
		shape.Columns = append(shape.Columns, change.Column{Name: name})
	}
	return shape
}

func settled(saved Saved, columns string) *Tracker {
	tracker := New(saved)
	tracker.Bind(redactPassword, []*change.Table{shapeOf(columns)})
	tracker.Settle()
	return tracker
}

func wantRedacted(t *testing.T, tracker *Tracker, columns, want string) {
	t.Helper()
	redacted, _ := tracker.Meet(shapeOf(columns))
	if got := strings.Join(common(strings.Fields(columns), redacted), " "); got != want {
		t.Errorf("of %q, %q are redacted, want %q", columns, got, want)
	}
}

func TestShapesAloneGiveSuspects(t *testing.T) {
	for columns, want := range map[string]string{
		"id password city nick": "password",
		"id password town":      "password",
		"id pw city":            "pw",
		"id old city password":  "old city password",
		"id city password":      "city password",
	} {
		wantRedacted(t, settled(Saved{}, "id password city"), columns, want)
	}
}

func TestAGapMakesSuspectsOfNewColumns(t *testing.T) {
	tracker := settled(Saved{}, "id password city")
	tracker.LoseTrack()
	wantRedacted(t, tracker, "id password city old", "password old")
}

func TestAnOlderReleasesShapesAreAStart(t *testing.T) {
	saved := Assume(redactPassword, []*change.Table{shapeOf("id city password")})
	wantRedacted(t, settled(saved, "id city old password"), "id city old password", "old password")
}

func TestAStatementThatIsReadTwiceCountsOnce(t *testing.T) {
	tracker := settled(Saved{}, "id password a b")
	tracker.Alter(users, &replication.Alteration{Columns: []replication.ColumnChange{{From: "PASSWORD", To: "old"}}})
	tracker.Keep()
	for range 2 {
		tracker.Revert()
		tracker.Alter(users, &replication.Alteration{Columns: []replication.ColumnChange{{From: "old", To: "a"}, {From: "a", To: "old"}}})
	}
	wantRedacted(t, tracker, "id a old b", "a")
}

func TestANewRedactionCoversItsEarlierName(t *testing.T) {
	tracker := New(Saved{})
	tracker.Bind(redactPassword, []*change.Table{shapeOf("id password city")})
	wantRedacted(t, tracker, "id pw city", "pw")
	tracker.Keep()
	if got := tracker.Withheld([]change.TableName{users}); !slices.Equal(got, []Withheld{{users, "pw", "password", true}}) {
		t.Errorf("withheld: %+v", got)
	}
}
