package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// filesHolding names the files under a folder that hold a text.
func filesHolding(t *testing.T, dir, text string) (names []string) {
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte(text)) {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func TestRedactedValuesAppearNowhere(t *testing.T) {
	on(t, allKinds, func(t *testing.T, k *kind) {
		hidden, shown := rand.Text(), rand.Text()
		values := strings.NewReplacer("HIDDEN", hidden, "SHOWN", shown).Replace
		webhook := startWebhook(t)
		webhook.Always(unavailable)
		f := prepared(t, k.shared(t), values(`create table users (id int primary key, name text, password text);
			create table logins (name text, password text);
			insert into users values (1, 'SHOWN', 'HIDDEN')`), outSink+fmt.Sprintf(`  hook: {webhook: {url: %q}, retain: 1h}
tables:
  users: {redact: password}
  logins: {redact: password}
rules:
  - {name: changed, on: {table: users, op: update}, do: {sink: out, data: changed}}
  - {name: rows, on: {table: [users, logins]}, do: {sink: hook}}
  - {name: writes, on: {table: users, net: false}, do: {sink: hook}}
  - {name: whole, on: {transaction: [users, logins]}, do: {sink: hook}}
  - {name: waits, on: {table: users}, debounce: 1h, do: {sink: hook}}
  - {name: fails, on: {table: users}, when: row.id / 0 > 1, do: {sink: hook}}`, webhook.URL()))
		daemon := f.start("--log-level debug")
		f.call("backfill rows")
		f.exec(values("insert into users values (2, 'SHOWN', 'HIDDEN'); insert into logins values ('SHOWN', 'HIDDEN')"))
		if k != postgres { // a prepared transaction's rows wait in data_dir
			held, err := f.db.Conn(t.Context())
			must(t, err)
			defer held.Close()
			_, err = held.ExecContext(t.Context(), values("xa start 'r'; insert into users values (3, 'SHOWN', 'HIDDEN'); xa end 'r'; xa prepare 'r'"))
			must(t, err)
			defer func() { _, _ = held.ExecContext(t.Context(), "xa rollback 'r'") }()
		}
		f.exec(values("update users set password = 'HIDDEN2' where id = 1"))
		f.await(daemon, `changed:["password"]`)
		f.awaitClock(daemon, time.Now())

		said := f.call("dlq list --json") + f.call(fmt.Sprint("dlq show ", f.letters()[0].ID)) + f.call("status --json")
		daemon.Kill() // so that all it wrote is still in Pebble's log, which is not compressed
		if len(filesHolding(t, f.DataDir(), shown)) == 0 || !strings.Contains(said, shown) {
			t.Fatal("the search finds not even the column that is not redacted")
		}
		if names := filesHolding(t, f.Dir, hidden); names != nil {
			t.Errorf("the value is in %s", names)
		}
		webhook.Respond(nil)
		f.catchUp()
		for _, request := range webhook.Requests() {
			said += string(request.Body)
		}
		said += daemon.Log() + daemon.Output()
		if strings.Contains(said, hidden) {
			t.Errorf("the value is in the output:\n%s", said)
		}
	})
}
