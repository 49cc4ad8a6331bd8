package main

import (
	"strings"
	"testing"

	"ecad/internal/testing/testserver"
)

func TestTheDemos(t *testing.T) {
	for _, c := range []struct {
		dialect       testserver.Dialect
		example, want string
	}{
		{testserver.PostgresDialect, "", `{"id":7,"rise":100,"level":"high"}`},
		{testserver.MySQLDialect, "", `"new":{"id":1,"status":"paid","total":42.50}`},
		{testserver.PostgresDialect, "emergency", `"shelters":["School","Stadium"]`},
		{testserver.PostgresDialect, "sensors", `"room":"pharmacy"`},
		{testserver.PostgresDialect, "failover", `{"order":2,"email":"two@example.com"}`},
		{testserver.PostgresDialect, "shards", `{"device":4}`},
	} {
		t.Run(string(c.dialect)+" "+c.example, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			if err := run(t.Context(), &out, c.dialect, c.example); err != nil || !strings.Contains(out.String(), c.want) {
				t.Errorf("want %s; got %v after:\n%s", c.want, err, out.String())
			}
		})
	}
}
