package mysql

import (
	"math/rand/v2"
	"testing"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

func TestGTIDSetsAgreeWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		ours, theirs := []gtidSet{{}}, []gomysql.GTIDSet{gtidSet{}.toLibrary()}
		var id span
		for step := range 40 {
			id.last++
			if step == 0 || random.IntN(3) == 0 {
				id = span{origin: origin{uuid: [16]byte{byte(random.IntN(2))}, tag: []string{"", "a"}[random.IntN(2)]}, last: 1 + random.Uint64N(12)}
			}
			id.first = id.last
			base := max(0, step-random.IntN(2))
			next := theirs[base].Clone()
			if err := next.Update(id.lastGTID(false)); err != nil {
				t.Fatal(err)
			}
			ours, theirs = append(ours, ours[base].with(&id)), append(theirs, next)
		}
		for i, a := range ours {
			j := random.IntN(len(ours))
			b, rest := ours[j], a.minus(ours[j])
			if a.String() != theirs[i].String() || a.contains(&b) != theirs[i].Contain(theirs[j]) {
				t.Fatalf("%v should be %v, also against %v", a, theirs[i], b)
			}
			if rest.union(b).String() != a.union(b).String() || b.minus(rest).String() != b.String() {
				t.Fatalf("%v minus %v is not %v", a, b, rest)
			}
		}
	}
}

// Stores hold these tokens: every release must read them.
var storedTokens = map[string]string{
	"binlog;;11111111-2222-3333-4444-555555555555;5000000000;a;b.000012":                     "a;b.000012:5000000000",
	"mysql-gtid;11111111-2222-3333-4444-555555555555:1-5:7:tag:1-2;server;157;binlog.000002": "11111111-2222-3333-4444-555555555555:1-5:7:tag:1-2",
	"mariadb-gtid;0-1-42,7-3-1;1;157;binlog.000002":                                          "0-1-42,7-3-1",
	"mariadb-gtid;;1;325;binlog.000001":                                                      "binlog.000001:325",
}

func TestStoredTokens(t *testing.T) {
	for token, want := range storedTokens {
		if at, err := new(source).ParsePosition(token); err != nil || at.String() != want || at.Token() != token {
			t.Errorf("%s: got %v, %v", token, at, err)
		}
	}
}

func FuzzParsePosition(f *testing.F) {
	for token := range storedTokens {
		f.Add(token)
	}
	f.Fuzz(func(t *testing.T, token string) {
		at, err := new(source).ParsePosition(token)
		if err != nil {
			return
		}
		if again, err := new(source).ParsePosition(at.Token()); err != nil || !again.Reached(at) || !at.Reached(again) {
			t.Fatalf("%s came back as %v, %v", at.Token(), again, err)
		}
	})
}
