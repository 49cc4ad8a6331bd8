package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"ecad/change"
	"ecad/internal/plan"
	"ecad/rules"
)

func TestWildcardWarnings(t *testing.T) {
	var shapes []*change.Table
	for _, schema := range []string{"tenant_1", "tenant_2"} {
		for _, table := range []*change.Table{shape("users", []int{0}, "id", "secret"), shape("admins", []int{0}, "id", "Secret"), shape("sessions", []int{0}, "id", "note")} {
			table.Schema = schema
			shapes = append(shapes, table)
		}
	}
	const tenants = `table: "tenant_*.*"`
	for _, c := range []struct{ on, tables, want string }{
		{tenants + `, except: "*.sessions"`, `"*.*": {redact: [secret, Secret]}`, ""},
		{`table: "*"`, "", `"*" matches no table; a name without a schema is of the schema public alone: did you mean "*.*"?`},
		{`table: "tenant_*"`, "", `did you mean "tenant_*.*"?`},
		{`table: "tenant_.*"`, "", `no regular expression: did you mean "tenant_*.*"?`},
		{`table: 'tenant_.*\.users'`, "", `no regular expression: did you mean "tenant_*.users"?`},
		{`table: "Tenant_*.*"`, "", `case differ: did you mean "tenant_*.*"?`},
		{`transaction: "shop_*"`, "", `"shop_*" matches no table yet`},
		{`table: "shop_*", except: shop_log`, `"shop_*": {redact: secret}`, `"shop_*" matches no table yet`},
		{tenants + `, except: "*.*"`, "", "except leaves out every table"},
		{tenants + `, except: "*.sesions"`, "", `did you mean "*.sessions"?`},
		{tenants + `, except: tenant_1.users_2024`, "", "leaves out no table (a partition"},
		{tenants + `, except: sessions`, "", "tenant_1.sessions is still watched"},
		{tenants, `"*": {redact: secret}`, `"*" matches no watched table, so it redacts nothing; a name without a schema is of the schema public alone: did you mean "*.*"?`},
		{`table: "*.users"`, `"*.sessions": {old_rows: none}`, "so its settings do nothing"},
		{tenants, `"*.*": {redact: secret}`, `the column "Secret" of tenant_1.admins and 1 more is not redacted`},
		{tenants, `"*.*": {redact: secret, reveal: Secret}`, ""},
		{tenants, `"*.*": {redact: card}`, `has a column "card" to redact`},
	} {
		settings, _, mistakes := parse(fmt.Sprintf("tables: {%s}\nrules: [{name: r, on: {%s}, do: {sink: out}}]", c.tables, c.on))
		engine, more := rules.Compile(settings, plan.Schema(settings, "public", shapes))
		if err := append(mistakes, more...).Err(); err != nil {
			t.Fatal(err)
		}
		if got := engine.Warnings(); len(got) != min(len(c.want), 1) || !strings.Contains(got.Error(), c.want) {
			t.Errorf("%s with %s:\n got %v\nwant %s", c.on, c.tables, got, c.want)
		}
		if offline, _ := plan.Offline(settings, "public"); len(offline.Engine.Warnings()) > 0 {
			t.Errorf("%s with %s, offline: %v", c.on, c.tables, offline.Engine.Warnings())
		}
	}
}
