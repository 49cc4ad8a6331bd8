package postgres

import (
	"testing"

	"github.com/jackc/pglogrepl"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/internal/sourcetest"
)

// wantSlotGap checks that Verify and Stream both refuse, and that once the gap is accepted all is well.
func wantSlotGap(f *fixture, from change.Position, words ...string) {
	f.T.Helper()
	words = append(words, "slot", f.Name)
	f.WantGap(f.Source.Verify(f.Context(), from), words...)
	f.WantGap(f.Stream(from, "t").Failure(), words...)
	r := f.Open(replication.StreamRequest{From: from, Tables: f.Tables("t"), AcceptGap: acceptAll})
	r.Confirm(from)
	if first := r.Next(); first.Kind != replication.Progress {
		f.T.Errorf("began with %v", first)
	}
	r.CatchUp()
	_ = r.Stop()
	f.Exec(`insert into t values (100, 'after')`)
	f.Stream(r.At, "t").Expect(`insert t {"id":100,"v":"after"}`, "commit")
}

func TestSlotGaps(t *testing.T) {
	const drop, create = `select pg_drop_replication_slot(current_database())`, `select pg_create_logical_replication_slot(current_database(), 'pgoutput')`
	for name, c := range map[string]struct {
		meddling []string
		words    string
	}{
		"dropped":   {[]string{drop}, "no longer exists"},
		"recreated": {[]string{drop, create}, "recreated"},
		"advanced":  {[]string{`select pg_replication_slot_advance(current_database(), pg_current_wal_lsn())`}, "advanced"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, simpleTable)
			start := f.Setup("t")
			f.Exec(`insert into t values (1, 'lost')`)
			f.Eventually("the slot is free", func() bool { return slotField(f, "active") == "false" })
			f.Exec(c.meddling...)
			wantSlotGap(f, start, c.words)
		})
	}
}

func TestPositionsFromAnotherHistory(t *testing.T) {
	for words, forge := range map[string]func(*position){
		"system id":       func(p *position) { p.system-- },
		"not in the past": func(p *position) { p.timeline++ },
		"log ends at":     func(p *position) { p.lsn += 1 << 40 },
	} {
		f := newFixture(t, simpleTable)
		from := f.Setup("t").(position)
		forge(&from)
		wantSlotGap(f, from, words)
	}
}

func TestInvalidatedSlot(t *testing.T) {
	t.Parallel()
	f := sourcetest.New(t, ownServer(t, "max_slot_wal_keep_size=1MB"), watchful, simpleTable)
	start := f.Setup("t")
	f.Eventually("the slot is lost", func() bool {
		f.Exec(`select pg_logical_emit_message(false, 'filler', '')`, `select pg_switch_wal()`, `checkpoint`)
		return slotField(f, "wal_status") == "lost"
	})
	wantSlotGap(f, start, "max_slot_wal_keep_size")
}

func TestPromotionIsAGapOnlyPastTheFork(t *testing.T) {
	t.Parallel()
	server := ownServer(t)
	f := sourcetest.New(t, server, watchful, simpleTable)
	f.DB.SetMaxIdleConns(0)
	start := f.Setup("t")
	f.Exec(`insert into t values (1, 'a')`)
	f.Must(server.Stop())
	f.Must(server.WriteFile("standby.signal", nil))
	f.Must(server.Start())
	wantFinding(f, check(f, "t"), replication.Blocking, "standby")
	f.Exec(`select pg_promote()`, `insert into t values (2, 'b')`)

	r := f.Stream(start, "t")
	r.Expect(`insert t {"id":1,"v":"a"}`, "commit", `insert t {"id":2,"v":"b"}`, "commit")
	_ = r.Stop()
	beyond := r.At.(position)
	if beyond.timeline != 2 || f.Head().(position).timeline != 2 {
		t.Fatalf("on timeline %d", beyond.timeline)
	}
	beyond.timeline = 1
	wantSlotGap(f, beyond, "timeline 1")
}

func TestPositionTokens(t *testing.T) {
	const stored = "pg1:7412345678901234567:3:1016B3748:16B0000"
	parsed, err := (&source{}).ParsePosition(stored)
	want := position{history: history{system: 7412345678901234567, timeline: 3}, lsn: 0x1016B3748, lapsesKnownTo: 0x16B0000}
	if err != nil || parsed != want || parsed.String() != "1/16B3748" || string(appendLSN(nil, want.lsn)) != "1/16B3748" {
		t.Errorf("got %#v, %v", parsed, err)
	}
	if _, err := (&source{}).ParsePosition(stored + ":1"); err == nil {
		t.Error("a token with a tail passed")
	}
}

func TestHeadStepsBackOverPageHeaders(t *testing.T) {
	const page, segment = 8192, 16 << 20
	for next, want := range map[pglogrepl.LSN]pglogrepl.LSN{page + 24: page, page + 40: page + 40, segment + 40: segment, segment + 48: segment + 48} {
		if got := lastRecordEnd(next, page, segment); got != want {
			t.Errorf("%s: got %s", next, got)
		}
	}
}
