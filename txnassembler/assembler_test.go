package txnassembler

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"ecad/change"
	"ecad/internal/scratch"
	"ecad/replication"
)

func shapeOf(name string) *change.Table {
	return &change.Table{
		TableName: change.TableName{Schema: "shop", Name: name},
		Columns:   []change.Column{{Name: "id"}, {Name: "secret"}},
		Key:       []int{0},
	}
}

func insertOf(shape *change.Table, id, secret string) *replication.Event {
	row := change.Row{Table: shape, Data: change.AppendCell(change.AppendCell(nil, []byte(id)), []byte(secret))}
	return &replication.Event{Kind: replication.Write, Change: change.Change{Op: change.Insert, Table: shape, New: row}}
}

var kinds = map[string]replication.EventKind{
	"message": replication.Message, "savepoint": replication.Savepoint, "to": replication.RollbackTo,
	"commit": replication.Commit, "rollback": replication.Rollback, "progress": replication.Progress,
	"prepare": replication.Prepare, "xa-commit": replication.CommitPrepared, "xa-rollback": replication.RollbackPrepared,
}

// play adds events written as kind:name, or table:id for an insert. It returns each transaction as its writes
// (table:id@place) and messages in brackets.
func play(a *Assembler, script string) (string, error) {
	var result string
	for word := range strings.FieldsSeq(script) {
		verb, name, _ := strings.Cut(word, ":")
		event := &replication.Event{Kind: kinds[verb], Name: name, Payload: []byte("!")}
		if event.Kind == 0 {
			event = insertOf(shapeOf(verb), name, "hunter2")
		}
		txn, err := a.Add(event)
		if err != nil {
			return result, err
		}
		if txn == nil {
			continue
		}
		var parts []string
		err = txn.Each(func(c *change.Change) error {
			parts = append(parts, fmt.Sprintf("%s:%s@%d", c.Table.Name, c.New.Cell(0), c.Place))
			return nil
		})
		for _, message := range txn.Messages {
			parts = append(parts, message.Name+string(message.Payload))
		}
		result += fmt.Sprint(parts)
		if err != nil {
			return result, err
		}
		if err := a.Done(txn); err != nil {
			return result, err
		}
	}
	return result, nil
}

func expect(t *testing.T, a *Assembler, script, want string) {
	t.Helper()
	if got, err := play(a, script); got != want || err != nil {
		t.Errorf("%s:\n got %s, %v\nwant %s", script, got, err, want)
	}
}

func TestTranscripts(t *testing.T) {
	for _, limit := range []int{1, 200, 0} {
		files, store := &scratch.Memory{}, memoryStore{}
		a := New(Options{Scratch: files, Prepared: store, MemoryLimit: limit})
		for _, c := range [][2]string{
			{"t:1 u:2 t:3 message:m commit t:4 commit progress commit", "[t:1@0 u:2@0 t:3@1 m!][t:4@0][]"},
			{"t:1 message:m rollback t:2 commit", "[t:2@0]"},
			{"t:1 message:m savepoint:a t:2 u:3 message:n to:a t:4 u:5 commit", "[t:1@0 t:4@1 u:5@0 m!]"},
			{"savepoint:a t:1 savepoint:b t:2 to:b t:3 to:a t:4 to:a t:5 commit", "[t:5@0]"},
			{"savepoint:a t:1 savepoint:a t:2 savepoint:b savepoint:c t:3 to:a commit", "[t:1@0]"},
			{"t:1 savepoint:é t:2 savepoint:e t:3 to:é commit", "[t:1@0]"},
			{"a:1 b:1 c:1 d:1 e:1 f:1 g:1 h:1 i:1 savepoint:s i:2 to:s i:3 commit", "[a:1@0 b:1@0 c:1@0 d:1@0 e:1@0 f:1@0 g:1@0 h:1@0 i:1@0 i:3@1]"},
			{"a:1 b:1 c:1 d:1 e:1 f:1 g:1 h:1 i:1 commit", "[a:1@0 b:1@0 c:1@0 d:1@0 e:1@0 f:1@0 g:1@0 h:1@0 i:1@0]"},
			{"t:1 u:2 message:m prepare:x t:3 prepare:y t:4 commit xa-commit:y xa-commit:x", "[t:4@0][t:3@0][t:1@0 u:2@0 m!]"},
			{"t:1 savepoint:a t:2 to:a prepare:x xa-commit:x t:3 prepare:x xa-commit:x", "[t:1@0][t:3@0]"},
			{"t:1 prepare:x xa-rollback:x xa-rollback:never-seen", ""},
			{"prepare:empty xa-commit:empty", "[]"},
			{"t:1 prepare:again t:2 prepare:again xa-commit:again", "[t:2@0]"},
		} {
			expect(t, a, c[0], c[1])
		}
		a.Close()
		if len(files.Contents()) > 0 || len(store) > 0 {
			t.Errorf("limit %d: %d files and %d prepared transactions are left", limit, len(files.Contents()), len(store))
		}
	}
}

func TestResetForgetsOnlyTheOpenTransaction(t *testing.T) {
	a := New(Options{})
	expect(t, a, "t:1 prepare:x t:2 message:m", "")
	open := a.InTransaction()
	a.Reset()
	if !open || a.InTransaction() {
		t.Errorf("InTransaction was %v, then %v", open, a.InTransaction())
	}
	expect(t, a, "t:3 commit xa-commit:x", "[t:3@0][t:1@0]")
}

func TestAFailedTransactionCannotCommit(t *testing.T) {
	diskFull := errors.New("disk full")
	for script, want := range map[string]string{
		"t:1 to:a":                          `savepoint "a"`,
		"savepoint:a commit to:a":           `savepoint "a"`,
		"savepoint:a savepoint:b to:a to:b": `savepoint "b"`,
		"t:1 progress":                      "without ending",
		"t:1 xa-commit:x":                   "without ending",
		"t:1 t:2 t:3 t:4 t:5 t:6 t:7 t:8 t:9 t:10 t:11 t:12 t:13": "disk full",
	} {
		a := New(Options{Scratch: &scratch.Memory{Fault: func() error { return diskFull }}, MemoryLimit: 1000})
		_, first := play(a, script)
		if got, err := play(a, "commit"); got != "" || err == nil || !errors.Is(err, first) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v, after %v", script, got, err, first)
		}
		a.Reset()
		expect(t, a, "t:1 commit", "[t:1@0]")
	}
}

func TestMalformedEventsAreErrors(t *testing.T) {
	halfUpdate := insertOf(shapeOf("t"), "1", "")
	halfUpdate.Change.Op = change.Update
	for _, event := range []*replication.Event{{}, {Kind: replication.Write}, halfUpdate} {
		if _, err := New(Options{}).Add(event); err == nil {
			t.Errorf("%+v passed", event)
		}
	}
}
