// Package copies_test runs the pipeline's snapshots against real servers, whose own queries are the oracle.
package copies_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/testing/testserver"
)

const patience = time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// bank is a database in which every transaction also records what it then saw.
type bank struct {
	*testing.T
	db      *sql.DB
	server  testserver.Database
	url     string
	folder  string
	written atomic.Int64
	random  *rand.Rand
	logger  *slog.Logger
}

func newBank(t *testing.T, server testserver.Database) *bank {
	name := must(server.Create())
	b := &bank{T: t, db: must(server.Open(name)), server: server, url: server.URL(name), folder: t.TempDir(), random: rand.New(rand.NewPCG(1, 2))}
	t.Cleanup(func() { b.db.Close() })
	b.exec(`create table accounts (id int primary key, balance int, fee int);
		create table entries (account int, amount int);
		create table audits (id int primary key, account int, balance int, fee int, total int);
		insert into accounts values (0, 0, 0), (1, 0, 0), (2, 0, 0)`)
	return b
}

func (b *bank) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bank) exec(statements string) {
	b.Helper()
	_, err := b.db.Exec(statements)
	b.check(err)
}

func (b *bank) write() error {
	_, err := b.db.Exec(fmt.Sprintf(`begin;
		update accounts set balance = balance + 1, fee = fee + 2 where id = %[2]d;
		insert into entries values (%[2]d, %[3]d); delete from entries where account = %[2]d and amount = %[4]d;
		insert into audits select %[1]d, id, balance, fee, (select coalesce(sum(amount), 0) from entries where account = %[2]d) from accounts where id = %[2]d;
		commit`, b.written.Load()+1, b.random.IntN(3), b.random.IntN(5), b.random.IntN(40)))
	b.written.Add(1)
	return err
}

// keepWriting writes until stop is called.
func (b *bank) keepWriting() (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ctx.Err() == nil {
			if err := b.write(); err != nil {
				b.Error(err)
				return
			}
			time.Sleep(time.Millisecond)
		}
	})
	stop = func() { cancel(); writer.Wait() }
	b.Cleanup(stop)
	return stop
}

func (b *bank) await(what string, holds func() bool) {
	b.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("waited in vain for %s", what)
		}
	}
}

func (b *bank) awaitWrites() int64 {
	b.Helper()
	enough := b.written.Load() + 30
	b.await("more writes", func() bool { return b.written.Load() >= enough })
	return enough
}

const lookups = `with: {a: {row: accounts, where: it.id == new.account}, e: {rows: entries, where: it.account == new.account}}, `

// The versions of the rule. Each needs more than the one before.
var versions = []struct{ with, agrees string }{
	{"", "true"},
	{lookups, "a.balance == new.balance && sum(e, .amount) == new.total"},
	{lookups, "a.balance == new.balance && sum(e, .amount) == new.total && a.fee == new.fee"},
}

func (b *bank) configure(version int) {
	b.check(os.WriteFile(filepath.Join(b.folder, "ecad.yaml"), fmt.Appendf(nil, `
version: 1
source: {url: %q, name: n%x}
sinks: {out: {file: {path: out}}}
rules: {name: audit, on: {table: audits}, %sdo: {sink: out, data: {id: new.id, version: %d, agrees: '%s'}}}`,
		b.url, b.url[max(0, len(b.url)-28):], versions[version].with, version, versions[version].agrees), 0o600))
}

func (b *bank) with(options daemon.Options, do func(*daemon.Daemon) error) error {
	options.Log = b.logger
	options.Load = func(string) (*config.Config, config.Errors) {
		return config.Load(filepath.Join(b.folder, "ecad.yaml"), nil)
	}
	settings, mistakes := options.Load("")
	b.check(mistakes.Err())
	p := must(daemon.Open(settings, options))
	defer func() { b.check(p.Close()) }()
	return do(p)
}

func (b *bank) setup() error {
	return b.with(daemon.Options{}, func(p *daemon.Daemon) error {
		_, err := p.Rollout.Setup(b.Context())
		return err
	})
}

func (b *bank) catchUp(options daemon.Options) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), patience)
	defer cancel()
	options.UntilCaughtUp = true
	b.check(b.with(options, func(p *daemon.Daemon) error { return p.Run(ctx) }))
}

// running calls a function beside a daemon.
func (b *bank) running(do func(*daemon.Daemon)) {
	b.Helper()
	b.check(b.with(daemon.Options{}, func(p *daemon.Daemon) (err error) {
		ctx, cancel := context.WithCancel(b.Context())
		ended := make(chan error, 1)
		go func() { ended <- p.Run(ctx) }()
		defer func() { cancel(); err = <-ended }()
		b.await("the stream", p.Ready)
		do(p)
		return nil
	}))
}

type audit struct {
	ID, Version int64
	Agrees      bool
}

// audits returns the first delivery of each.
func (b *bank) audits() (audits []audit) {
	content, _ := os.ReadFile(filepath.Join(b.folder, "out"))
	seen := map[string]bool{}
	for line := range bytes.Lines(content) {
		var action struct {
			ID   string
			Data audit
		}
		if json.Unmarshal(line, &action) == nil && !seen[action.ID] {
			seen[action.ID], audits = true, append(audits, action.Data)
		}
	}
	return audits
}

func (b *bank) awaitAudit(id int64) {
	b.Helper()
	b.await("an audit", func() bool { audits := b.audits(); return len(audits) > 0 && audits[len(audits)-1].ID >= id })
}

// verify wants every audit from some id on, in order and agreeing. It returns each version's first id.
func (b *bank) verify(atLeastFrom int64) map[int64]int64 {
	b.Helper()
	audits, firsts := b.audits(), map[int64]int64{}
	if len(audits) == 0 || audits[0].ID > atLeastFrom || audits[len(audits)-1].ID != b.written.Load() {
		b.Fatalf("want audits from %d to %d, got %v", atLeastFrom, b.written.Load(), audits)
	}
	for i, a := range audits {
		if !a.Agrees || i > 0 && (a.ID != audits[i-1].ID+1 || a.Version < audits[i-1].Version) {
			b.Fatalf("audit %+v after %+v", a, audits[max(i-1, 0)])
		}
		if firsts[a.Version] == 0 {
			firsts[a.Version] = a.ID
		}
	}
	return firsts
}
