package plan

import (
	"strings"
	"testing"

	"ecad/change"
	"ecad/txnassembler"
)

func TestRedactionInDoubt(t *testing.T) {
	users := change.TableName{Schema: "public", Name: "users"}
	shapes := func(columns string) []*change.Table {
		shape := &change.Table{TableName: users}
		for name := range strings.FieldsSeq(columns) {
			shape.Columns = append(shape.Columns, change.Column{Name: name})
		}
		return []*change.Table{shape}
	}
	tables := map[change.TableName]txnassembler.TableSettings{users: {Redact: []string{"password"}}}
	for columns, want := range map[string]bool{"id pw": true, "id": false, "id password nick": false} {
		if got := redactionInDoubt(tables, shapes(columns), shapes("id password")) != nil; got != want {
			t.Errorf("%s: got %v", columns, got)
		}
	}
}
