package api

import (
	"encoding/json"
	"fmt"
	"strings"

	"ecad/internal/monitor"
)

func activityIsRight(s *shop) {
	s.exec("insert into orders values (1, 1, 'unwatched')")
	s.await("the first transaction", func(status monitor.Status) bool { return status.Source.Transactions == 1 })
	page := fetch[monitor.ActivityPage](s, "/v1/feed")
	if len(page.Entries) > 0 {
		s.t.Errorf("it recorded while nobody looked: %+v", page.Entries[0])
	}
	// next runs statements, and returns the JSON of the entries that follow, which must hold the parts.
	next := func(statements string, count int, parts ...string) string {
		s.t.Helper()
		path := fmt.Sprint("/v1/feed?after=", page.Next)
		s.exec(statements)
		must(s.t, s.daemon.Await(statements, func() bool { page = fetch[monitor.ActivityPage](s, path); return len(page.Entries) >= count }))
		text, err := json.Marshal(page.Entries)
		must(s.t, err)
		for _, part := range parts {
			if !strings.Contains(string(text), part) || len(page.Entries) != count {
				s.t.Errorf("want %d entries with %s, got %.3000s", count, part, text)
			}
		}
		return string(text)
	}
	if text := next("insert into orders values (2, 1, 'passing', 'secret'); update orders set items = 5, note = 'kept' where id = 2", 1, `"writes":2`,
		`"changes":[{"op":"insert","schema":"public","table":"orders","key":{"id":2},"old":null,"new":{"id":2,"items":5,"note":"kept"},"changed":[]}]`,
		`{"rule":"ratio","sink":"out","key":"2","data":{"ratio":2,"note":"kept"}}`); strings.Contains(text, "card") {
		s.t.Errorf("a redacted column is in %s", text)
	}
	next("insert into orders values (3, 1); delete from orders where id = 3", 1, `"writes":2,"changes":[],"more_changes":false,"actions":[]`)
	next("insert into payments values (2)", 2, `"kind":"timer"`, `{"rule":"settled","emit":"ping"}`, `"data":"pong"`)
	if text := next("insert into orders select g, 1, repeat('é', 5000) from generate_series(100, 599) g", 1,
		`"more_changes":true`, `"more_actions":491`, `é… (10000 bytes)`); len(text) > 32<<10 {
		s.t.Errorf("the entry has %d bytes", len(text))
	}

	path, recorded, skipped, sampled := fmt.Sprint("/v1/feed?after=", page.Next), 0, uint64(0), false
	before := fetch[monitor.Status](s, "/v1/status").Source.Transactions
	written, load := 3000, make(chan error, 1)
	go func() { // the activity must be looked at meanwhile
		_, err := s.db.Exec("do $$ begin for i in 1..3000 loop set local synchronous_commit = off; update orders set items = i + 1 where id = 1; commit; end loop; end $$")
		load <- err
	}()
	// Each transaction is either recorded or counted by the next that is.
	must(s.t, s.daemon.Await("all transactions to be accounted for", func() bool {
		page = fetch[monitor.ActivityPage](s, path)
		path, sampled = fmt.Sprint("/v1/feed?after=", page.Next), sampled || page.Sampled
		for _, entry := range page.Entries {
			recorded, skipped = recorded+1, skipped+entry.Skipped
		}
		if recorded+int(skipped) == written {
			return true
		}
		if len(page.Entries) == 0 && !page.Sampled && fetch[monitor.Status](s, "/v1/status").Source.Transactions == before+uint64(written) {
			s.exec("update orders set items = items + 1 where id = 1")
			written++
		}
		return false
	}))
	must(s.t, <-load)
	if !sampled || skipped == 0 {
		s.t.Errorf("under load it recorded %d and skipped %d, and sampled is %v", recorded, skipped, sampled)
	}

	s.command("reload")
	if entries := fetch[monitor.ActivityPage](s, "/v1/feed").Entries; len(entries) > 0 {
		s.t.Errorf("%d entries from before a reload, which may redact them, are still shown", len(entries))
	}
}

func waitingIsRight(s *shop) {
	s.exec("insert into orders values (41, 1), (42, 2)")
	s.exec("insert into payments values (41)")
	s.await("both transactions", func(status monitor.Status) bool { return status.Source.Transactions == 2 })
	ask := func(when string) {
		for words, want := range map[string]string{
			"unpaid --key 42": "no payment", "unpaid": `"id":42`, "unpaid --key 41": "waiting for nothing on the key 41",
			"totals --json": `"data":{"items":3}`, "mine --json": `"waiting":[]`,
		} {
			if got := s.command("status --rule " + words); !strings.Contains(got, want) {
				s.t.Errorf("%s, status --rule %s: want %q in\n%s", when, words, want, got)
			}
		}
	}
	ask("beside the daemon")
	for words, want := range map[string]string{"--key 42": "--rule NAME", "--rule unpayd": "unpaid"} {
		refused, err := s.Try(strings.Fields("status " + words)...)
		must(s.t, err)
		if refused.ExitStatus() == 0 || !strings.Contains(refused.Log(), want) {
			s.t.Errorf("status %s: got exit %d: %s", words, refused.ExitStatus(), refused.Log())
		}
	}

	must(s.t, s.daemon.Stop())
	must(s.t, s.SetBody(strings.Replace(shopConfig, "by: new.id", "by: new.items", 1)))
	s.proxy.Close()
	ask("without the daemon and the database, after an edit that would discard the match")
	if status, err := s.Status(); err != nil || status.Rules[1].Holding["open_matches"] != 1 {
		s.t.Errorf("asking has changed the store: %+v, %v", status.Rules, err)
	}
}
