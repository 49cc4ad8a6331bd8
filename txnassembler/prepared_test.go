package txnassembler

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/scratch"
	"ecad/replication"
)

// reusingStore overwrites each chunk after its visit, as a store's iterator may.
type reusingStore struct{ memoryStore }

func (s reusingStore) ReadChunks(name string, visit func([]byte) error) error {
	return s.memoryStore.ReadChunks(name, func(chunk []byte) error {
		chunk = bytes.Clone(chunk)
		defer clear(chunk)
		return visit(chunk)
	})
}

var largeID = strings.Repeat("x", chunkSize/2)

func prepareLarge(t *testing.T) memoryStore {
	store := memoryStore{}
	a := New(Options{Prepared: store, Scratch: &scratch.Memory{}, MemoryLimit: 1})
	expect(t, a, strings.Repeat("t:"+largeID+" ", 5)+"u:1 message:m prepare:x", "")
	if len(store["x"]) != 3 {
		t.Fatalf("%d chunks", len(store["x"]))
	}
	return store
}

func TestPreparedSurvivesRestartsUntilDone(t *testing.T) {
	store := reusingStore{prepareLarge(t)}
	commit := &replication.Event{Kind: replication.CommitPrepared, Name: "x", Commit: change.Commit{ID: "7"}}
	if txn, err := New(Options{Prepared: store}).Add(commit); err != nil || txn.Len() != 6 || txn.Commit.ID != "7" {
		t.Fatalf("got %+v, %v", txn, err)
	}
	got, err := play(New(Options{Prepared: store}), "xa-commit:x")
	got = strings.ReplaceAll(got, largeID, "L")
	if got != "[t:L@0 t:L@1 t:L@2 t:L@3 t:L@4 u:1@0 m!]" || err != nil {
		t.Errorf("got %.200s, %v", got, err)
	}
	if len(store.memoryStore) > 0 {
		t.Error("Done left it in the store")
	}
}

func TestAMissingChunkIsAnError(t *testing.T) {
	chunks := prepareLarge(t)["x"]
	for missing := range chunks {
		store := memoryStore{"x": slices.Delete(slices.Clone(chunks), missing, missing+1)}
		if _, err := play(New(Options{Prepared: store}), "xa-commit:x"); !errors.Is(err, codec.ErrCorrupt) {
			t.Errorf("without chunk %d: %v", missing, err)
		}
	}
}

func TestAnUnknownPreparedTransactionIsReportedAndStopsNothing(t *testing.T) {
	a := New(Options{})
	if _, err := play(a, "xa-commit:old"); !errors.Is(err, ErrUnknownPrepared) || !strings.Contains(err.Error(), "old") {
		t.Errorf("got %v", err)
	}
	expect(t, a, "t:1 commit", "[t:1@0]")
}

type failingStore struct {
	memoryStore
	err error
}

func (s failingStore) PutChunk(string, int, []byte) error          { return s.err }
func (s failingStore) ReadChunks(string, func([]byte) error) error { return s.err }

func TestStoreFailuresAreErrors(t *testing.T) {
	store := failingStore{err: errors.New("disk full")}
	for _, script := range []string{"t:1 prepare:x", "xa-commit:x"} {
		if _, err := play(New(Options{Prepared: store}), script); !errors.Is(err, store.err) {
			t.Errorf("%s: got %v", script, err)
		}
	}
}

// storedChunk is in users' data_dir. If a test fails on it, change the code.
const storedChunk = "\x00" + "\x01\x04shop\x01t\x02\x02id\x00\x00\x00\x06secret\x00\x00\x00\x01\x00\x00" +
	"\x02\x01\x00\x01\x00\x01\x00\x0a\x021\x08hunter2" + "\x03\x01m\x01!" + "\x04"

func TestStoredChunkIsStillRead(t *testing.T) {
	expect(t, New(Options{Prepared: memoryStore{"x": {[]byte(storedChunk)}}}), "xa-commit:x", "[t:1@0 m!]")
}

func FuzzChunk(f *testing.F) {
	f.Add([]byte(storedChunk))
	f.Fuzz(func(t *testing.T, chunk []byte) {
		a := New(Options{Prepared: memoryStore{"x": {chunk}}, Tables: redactSecret, Scratch: &scratch.Memory{}, MemoryLimit: 1})
		if _, err := play(a, "xa-commit:x"); err != nil && !errors.Is(err, codec.ErrCorrupt) {
			t.Error(err)
		}
	})
}
