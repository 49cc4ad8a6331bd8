package daemon

import (
	"context"
	"errors"
	"testing"

	"ecad/internal/store"
)

func bare(t *testing.T) *Daemon {
	t.Helper()
	data, err := store.InMemory(store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = data.Close() })
	return &Daemon{turn: make(chan struct{}, 1), evaluation: evaluation{writer: data.Writer()}}
}

func TestACancelledCommandNeverRuns(t *testing.T) {
	p := bare(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 100 {
		if err := p.inTurn(ctx, func() error { return nil }); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestABrokenTurnStopsAllCommits(t *testing.T) {
	for name, breaks := range map[string]func(*Daemon){
		"panic":  func(*Daemon) { panic("halfway") },
		"damage": func(p *Daemon) { p.writer.Fail(errors.New("damaged")) },
	} {
		p := bare(t)
		func() {
			defer func() { _ = recover() }()
			_ = p.inTurn(t.Context(), func() error { breaks(p); return nil })
		}()
		if err := p.inTurn(t.Context(), func() error { return nil }); !needsPerson(err) {
			t.Errorf("after a %s, the next turn gave %v", name, err)
		}
	}
}
