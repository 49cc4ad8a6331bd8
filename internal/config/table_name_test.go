package config

import (
	"testing"

	"ecad/change"
)

func TestNamesWithDots(t *testing.T) {
	dottedSchema, dottedTable := change.TableName{Schema: "acme.com", Name: "seats"}, change.TableName{Schema: "acme", Name: "com.seats"}
	exists := &change.Table{}
	one, both := map[change.TableName]*change.Table{dottedSchema: exists}, map[change.TableName]*change.Table{dottedSchema: exists, dottedTable: exists}
	if got := FindTable("acme.com.seats", "public", one); got != dottedSchema {
		t.Errorf("with one such table: %#v", got)
	}
	if got := FindTable("acme.com.seats", "public", both); got != dottedTable {
		t.Errorf("with both: %#v", got)
	}
	for _, name := range []change.TableName{dottedSchema, dottedTable, {Schema: "public", Name: "a.b"}, {Schema: "public", Name: "a"}} {
		if written := WrittenName(name, "public"); FindTable(written, "public", both) != name {
			t.Errorf("%s does not read back as %#v", written, name)
		}
	}
}
