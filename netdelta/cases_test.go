package netdelta

import (
	"strings"
	"testing"

	"ecad/change"
)

var netEffectCases = []struct{ name, script, want string }{
	{"an insert", "insert t 1,a", "insert t 1,a @0"},
	{"an update", "update t 1,a 1,b", "update t 1,a 1,b @0"},
	{"an update to the same", "update t 1,a 1,a", ""},
	{"a delete", "delete t 1,a", "delete t 1,a @0"},
	{"insert, then updates", "insert t 1,a; update t 1,a 1,b; update t 1,b 1,c", "insert t 1,c @0"},
	{"insert, then delete", "insert t 1,a; update t 1,a 1,b; delete t 1,b", ""},
	{"updates", "update t 1,a 1,b; update t 1,b 1,c", "update t 1,a 1,c @0"},
	{"updates that come back", "update t 1,a 1,b; update t 1,b 1,a", ""},
	{"updates, then delete", "update t 1,a 1,b; delete t 1,b", "delete t 1,a @0"},
	{"delete, then insert", "delete t 1,a; insert t 1,b", "update t 1,a 1,b @0"},
	{"delete, then the same again", "delete t 1,a; insert t 1,a", ""},
	{"a changed key", "update t 1,a 2,a", "delete t 1,a @0; insert t 2,a @0"},
	{"a key changed twice", "update t 1,a 2,a; update t 2,a 3,a", "delete t 1,a @0; insert t 3,a @1"},
	{"a key changed and back", "update t 1,a 2,a; update t 2,a 1,b", "update t 1,a 1,b @0"},
	{"a changed key, then an update", "update t 1,a 2,a; update t 2,a 2,b", "delete t 1,a @0; insert t 2,b @0"},
	{"a rollback", "insert t 1,a; rollback", ""},
	{"a savepoint", "insert t 1,a; savepoint s; update t 1,a 1,b; insert t 2,a; rollback-to s; insert t 3,a", "insert t 1,a @0; insert t 3,a @1"},

	{"order of the first write", "update t 2,a 2,b; insert u 2,a; insert t 1,a; update t 2,b 2,c", "update t 2,a 2,c @0; insert u 2,a @0; insert t 1,a @1"},
	{"a first write that cancelled", "insert t 1,a; insert t 2,a; delete t 1,a; insert t 1,b", "insert t 1,b @0; insert t 2,a @1"},
	{"a first write that changed nothing", "update t 1,a 1,a; insert t 2,a; update t 1,a 1,b", "update t 1,a 1,b @0; insert t 2,a @1"},
	{"null is not empty", "update t 1,~ 1,; insert t ~,a; insert t ,b; update t ~,a ~,c", "update t 1,~ 1, @0; insert t ~,c @1; insert t ,b @2"},
	{"keys do not run together", "shape t *x *y; delete t ab,c; insert t a,bc", "delete t ab,c @0; insert t a,bc @1"},
	{"long keys", "delete t 0123456789abcdef1,a; insert t 0123456789abcdef2,a; insert t 0123456789abcdef1,b",
		"update t 0123456789abcdef1,a 0123456789abcdef1,b @0; insert t 0123456789abcdef2,a @1"},
	{"a deferrable key is swapped", "update t 1,a 2,a; update t 2,b 1,b", "update t 1,a 1,b @0; update t 2,b 2,a @0"},
	{"a deferrable key is shifted", "update t 1,a 2,a; update t 2,b 3,b", "delete t 1,a @0; update t 2,b 2,a @0; insert t 3,b @1"},
	{"a key that is not unique", "insert t 1,a; insert t 1,a; insert t 1,b", "insert t 1,a @0; insert t 1,a @1; insert t 1,b @2"},
	{"updates under a shared key", "insert t 1,x; update t 1,a 1,b; update t 1,c 1,d", "insert t 1,x @0; update t 1,a 1,b @1; update t 1,c 1,d @2"},

	{"unlogged: insert, change, delete", "shape t *!id a; insert t 1,a; delete t 1,x", ""},
	{"unlogged: insert, change, update", "shape t *!id a; insert t 1,a; update t 1,x 1,y", "insert t 1,y @0"},
	{"unlogged: between two updates", "shape t *!id a; update t 1,a 1,b; update t 1,x 1,y", "update t 1,a 1,y @0"},
	{"unlogged: updates that come back", "shape t *!id a; update t 1,a 1,b; update t 1,x 1,a", ""},
	{"unlogged: update, change, delete", "shape t *!id a; update t 1,a 1,b; delete t 1,x", "delete t 1,a @0"},
	{"unlogged: the changed row is put back", "shape t *!id a; insert t 1,a; delete t 1,x; insert t 1,x", "insert t 1,x @0"},
	{"unlogged: a delete between two inserts", "shape t *!id a; insert t 1,a; insert t 1,b", "insert t 1,b @0"},
	{"unlogged: before the key changes", "shape t *!id a; insert t 1,a; update t 1,x 2,x", "insert t 2,x @1"},
	{"unlogged: with a new column", "shape t *!id a; insert t 1,a; shape t *!id a b; delete t 1,x,5", ""},
	{"unlogged: under a configured key", "shape t !id *k a; insert t 1,k,a; delete t 2,k,b; delete t 1,k,x", "delete t 2,k,b @0"},
	{"a key that stops being enforced", "shape t *!id a; insert t 2,a; shape t *id a; insert t 1,b; delete t 1,a", "insert t 2,a @0; update t 1,a 1,b @1"},

	{"no key: an update", "update bag a b", "delete bag a @0; insert bag b @0"},
	{"no key: an update to the same", "update bag a a; insert bag b", "insert bag b @1"},
	{"no key: one for one", "delete bag a; insert bag a; insert bag a; insert bag a", "insert bag a @1; insert bag a @2"},
	{"no key: the earliest stays", "insert bag a; insert bag b; delete bag a; insert bag a", "insert bag a @0; insert bag b @1"},
	{"no key: places differ", "update bag a b; insert bag a; insert bag a", "insert bag b @0; insert bag a @1"},

	{"a truncate", "truncate t", "truncate t @0"},
	{"a truncate discards", "update t 1,a 1,b; insert u 1,a; truncate t; insert t 1,a", "insert u 1,a @0; truncate t @1; insert t 1,a @2"},
	{"two truncates", "truncate t; insert t 1,a; insert t 2,a; truncate t; insert t 2,b", "truncate t @3; insert t 2,b @4"},
	{"a truncate rolled back", "insert t 1,a; savepoint s; truncate t; rollback-to s; insert t 2,a", "insert t 1,a @0; insert t 2,a @1"},

	{"the same shape again", "insert t 1,a; shape t *id a; delete t 1,a", ""},
	{"insert, add a column, update", "insert t 1,a; shape t *id a b; update t 1,a,5 1,b,5", "insert t 1,b,5 @0"},
	{"insert, add a column, touch", "insert t 1,a; shape t *id a b; update t 1,a,5 1,a,5", "insert t 1,a,5 @0"},
	{"insert, add a column, delete", "insert t 1,a; shape t *id a b; delete t 1,a,~", ""},
	{"insert, drop a column, update", "shape t x *id a; insert t x,1,a; shape t *id a; update t 1,a 1,b", "insert t 1,b @0"},
	{"insert, change a type, update", "insert t 1,07; shape t *id #a; update t 1,7 1,8", "insert t 1,8 @0"},
	{"cancelled on both sides", "insert t 1,a; delete t 1,a; shape t *id a b; insert t 1,a,5; delete t 1,a,5", ""},
	{"absent is not null", "delete t 1,a; shape t *id a b; insert t 1,a,~", "update t 1,a 1,a,~ @0"},
	{"only the new column differs", "update t 1,a 1,b; shape t *id a b; update t 1,b,~ 1,a,7", "update t 1,a 1,a,7 @0"},
	{"only a dropped column differs", "shape t *id a b; update t 1,a,x 1,b,x; shape t *id a; update t 1,b 1,a", ""},
	{"no key: add a column", "insert bag a; insert bag a; shape bag a b; update bag a,~ a,1", "insert bag a @1; insert bag a,1 @2"},
	{"no key: the new column counts", "insert bag z; shape bag a b; insert bag a,1; delete bag a,2", "insert bag z @0; insert bag a,1 @1; delete bag a,2 @2"},
	{"no key: the closest shape matches", "insert bag a; shape bag a b; insert bag a,1; shape bag a b c; delete bag a,1,0", "insert bag a @0"},
	{"a key is added", "insert bag a; shape bag a *id; update bag a,1 b,1; update bag c,2 d,2", "insert bag b,1 @1; update bag c,2 d,2 @2"},
	{"the key is replaced", "insert t 1,a; shape t id *a; update t 1,a 2,a; update t 3,b 4,b", "insert t 2,a @0; update t 3,b 4,b @2"},
	{"the new key is a new column", "insert t 1,a; shape t id a *k; update t 1,a,9 1,b,9", "insert t 1,b,9 @0"},
}

func TestNetEffect(t *testing.T) {
	for _, limit := range memoryLimits {
		stages := newStages(limit)
		for _, c := range netEffectCases {
			got := strings.Join(describeAll(netOf(stages.steps(t, parseEvents(t, c.script)))), "; ")
			if got != c.want {
				t.Errorf("%s, at limit %d:\n got %s\nwant %s", c.name, limit, got, c.want)
			}
		}
	}
}

func TestCombine(t *testing.T) {
	for script, want := range map[string]string{
		"insert t 1,a; update t 1,a 1,b":                "insert t 1,b @3",
		"insert t 1,a; delete t 1,a":                    "",
		"update t 1,a 1,b; update t 1,b 1,c":            "update t 1,a 1,c @3",
		"update t 1,a 1,b; update t 1,b 1,a":            "",
		"update t 1,a 1,b; delete t 1,b":                "delete t 1,a @3",
		"delete t 1,a; insert t 1,b":                    "update t 1,a 1,b @3",
		"delete t 1,a; insert t 1,a":                    "",
		"delete t 1,a; shape t *id a b; insert t 1,a,~": "update t 1,a 1,a,~ @3",
		"insert t 1,a; truncate t":                      "truncate t @0",
		"truncate t; insert t 1,a":                      "insert t 1,a @0",
	} {
		events := parseEvents(t, script)
		earlier, got := events[0].Change, ""
		earlier.Place = 3
		if net, ok := Combine(earlier, events[1].Change); ok {
			got = describe(net)
			if net.Op != change.Truncate && net.Table != net.Row().Table {
				t.Errorf("%s: the change has not the shape of its row", script)
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}
