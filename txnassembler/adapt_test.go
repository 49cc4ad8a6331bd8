package txnassembler

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"ecad/change"
	"ecad/internal/scratch"
	"ecad/replication"
)

var redactSecret = map[change.TableName]TableSettings{shapeOf("t").TableName: {Redact: []string{"secret", "dropped"}}}

func commitOne(t *testing.T, a *Assembler, events ...*replication.Event) change.Change {
	t.Helper()
	var txn *Transaction
	var err error
	for _, event := range events {
		if txn, err = a.Add(event); err != nil {
			t.Fatal(err)
		}
	}
	write, err := txn.At(0)
	if err != nil {
		t.Fatal(err)
	}
	return write
}

func TestKeyOverride(t *testing.T) {
	a, source := New(Options{}), shapeOf("t")
	for _, c := range []struct {
		key  []string
		want []int
	}{
		{[]string{"secret", "id"}, []int{1, 0}},
		{[]string{"secret", "missing"}, []int{0}},
		{nil, []int{0}},
	} {
		a.SetTables(map[change.TableName]TableSettings{source.TableName: {Key: c.key}})
		write := commitOne(t, a, insertOf(source, "1", ""), &replication.Event{Kind: replication.Commit})
		if !slices.Equal(write.Table.Key, c.want) || write.New.Table != write.Table || a.AdaptTable(source) != write.Table {
			t.Errorf("key %q gave %+v", c.key, write.Table)
		}
	}
	if !reflect.DeepEqual(source, shapeOf("t")) {
		t.Error("the source's shape was altered")
	}
}

func TestRedactionKeepsOnlyWhetherAValueChanged(t *testing.T) {
	a, source := New(Options{Tables: redactSecret}), shapeOf("t")
	update := insertOf(source, "1", "hunter3")
	update.Change.Op, update.Change.Old = change.Update, insertOf(source, "1", "hunter2").Change.New
	write := commitOne(t, a, update, &replication.Event{Kind: replication.Commit})
	if bytes.Contains(slices.Concat(write.Old.Data, write.New.Data), []byte("hunter")) || !write.Table.Columns[1].Redacted {
		t.Errorf("not redacted: %+v", write)
	}
	if changed := write.AppendChanged(nil); !slices.Equal(changed, []int{1}) || string(write.New.Cell(0)) != "1" {
		t.Errorf("changed is %v in %q", changed, write.New.Data)
	}
	for _, row := range []change.Row{update.Change.New, write.New} {
		if got := New(Options{Tables: redactSecret}).Adapt(row); !reflect.DeepEqual(got, write.New) {
			t.Errorf("Adapt gave %q, the stream %q", got.Data, write.New.Data)
		}
	}
	if null := a.Adapt(change.Row{Table: source, Data: []byte{0, 0}}); null.Cell(1) != nil || source.Columns[1].Redacted {
		t.Errorf("NULL became %q, or the source's shape was altered", null.Data)
	}
}

func TestRedactedValuesReachNoDisk(t *testing.T) {
	files, store := &scratch.Memory{}, memoryStore{}
	a := New(Options{Tables: redactSecret, Scratch: files, Prepared: store, MemoryLimit: 1})
	expect(t, a, "t:visible prepare:x t:visible t:2", "")
	for _, stored := range [][]byte{files.Contents()[0], store["x"][0]} {
		if !bytes.Contains(stored, []byte("visible")) || bytes.Contains(stored, []byte("hunter2")) {
			t.Errorf("stored %q", stored)
		}
	}
}

func TestRedactionAddedAfterPrepareApplies(t *testing.T) {
	a := New(Options{})
	expect(t, a, "t:1 prepare:x", "")
	a.SetTables(redactSecret)
	if write := commitOne(t, a, &replication.Event{Kind: replication.CommitPrepared, Name: "x"}); bytes.Contains(write.New.Data, []byte("hunter2")) {
		t.Error("not redacted")
	}
}

func TestAdaptingIsConcurrentAndItsCacheBounded(t *testing.T) {
	a := New(Options{Tables: redactSecret})
	var snapshot sync.WaitGroup
	snapshot.Go(func() {
		for range maxCachedShapes {
			a.Adapt(insertOf(shapeOf("t"), "1", "x").Change.New)
		}
	})
	for range maxCachedShapes {
		expect(t, a, "t:1 commit", "[t:1@0]")
	}
	snapshot.Wait()
	if len(a.adapter.shapes) > maxCachedShapes {
		t.Errorf("%d shapes are cached", len(a.adapter.shapes))
	}
}

func TestRedactionFollowsARename(t *testing.T) {
	a := New(Options{Tables: redactSecret})
	for _, step := range [][2]string{
		{"id note secret v", "secret"}, {"id pw v", "pw"},
		{"id secret v", "secret"}, {"id pw v", "pw"}, {"", ""}, {"added id pw v", "pw"}, {"added id hash v w", "hash"},
		{"added id v w", ""}, {"added id nick v w", ""},
	} {
		shape := &change.Table{TableName: shapeOf("t").TableName}
		for name := range strings.FieldsSeq(step[0]) {
			shape.Columns = append(shape.Columns, change.Column{Name: name})
		}
		var got string
		for _, column := range a.AdaptTable(shape).Columns {
			if column.Redacted {
				got += column.Name
			}
		}
		if got != step[1] {
			t.Errorf("%s: redacted %q, want %q", step[0], got, step[1])
		}
	}
}
