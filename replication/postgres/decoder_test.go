package postgres

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"ecad/change"
	"ecad/replication"
)

var sampleColumns = []struct {
	oid  uint32
	text string
}{
	{pgtype.Int8OID, "123456789"}, {pgtype.Int4OID, "42"}, {pgtype.NumericOID, "1234.50"}, {pgtype.Float8OID, "0.25"}, {pgtype.BoolOID, "t"},
	{pgtype.TimestamptzOID, "2026-03-01 09:30:00.123456+00"}, {pgtype.UUIDOID, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
	{pgtype.JSONBOID, `{"a": 1, "b": "two"}`}, {pgtype.TextArrayOID, `{red,"light blue"}`}, {pgtype.TextOID, strings.Repeat("x", 80)},
}

var bigEndian = binary.BigEndian

func sampleMessages() (relation, begin, insert, update, commit []byte) {
	relation = append([]byte("R\x00\x00\x00\x01public\x00t\x00f\x00"), byte(len(sampleColumns)))
	tuple := []byte{0, byte(len(sampleColumns))}
	for i, column := range sampleColumns {
		relation = bigEndian.AppendUint32(bigEndian.AppendUint32(fmt.Appendf(relation, "\x01c%d\x00", i), column.oid), 0)
		tuple = append(bigEndian.AppendUint32(append(tuple, 't'), uint32(len(column.text))), column.text...)
	}
	lsn := bigEndian.AppendUint64(nil, 1<<40)
	return relation, slices.Concat([]byte("B"), lsn, zeros[:], []byte{0, 0, 0, 7}),
		slices.Concat([]byte("I\x00\x00\x00\x01N"), tuple), slices.Concat([]byte("U\x00\x00\x00\x01O"), tuple, []byte("N"), tuple),
		slices.Concat([]byte("C\x00"), lsn, lsn, zeros[:])
}

// offlineDecoder has read the sample's relation, and is inside a transaction.
func offlineDecoder(t testing.TB, emit func(*replication.Event)) *decoder {
	d := newDecoder(&replication.StreamRequest{
		Tables:    []change.TableName{{Schema: "public", Name: "t"}},
		Emit:      func(_ context.Context, event *replication.Event) error { emit(event); return nil },
		AcceptGap: func(*replication.Gap) bool { return false },
	}, position{}, func(ctx context.Context, r *relation, types *typeCatalog) (*shape, error) {
		for _, column := range r.columns {
			types.resolved[column.Type] = arrayOf(textType, ',')
		}
		return (&catalogTable{TableName: r.name}).shapeOf(ctx, nil, r.columns, types)
	})
	relation, begin, _, _, _ := sampleMessages()
	if err := errors.Join(d.decode(t.Context(), begin), d.decode(t.Context(), relation)); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestRowsOwnTheirBytesAndShareAllocations(t *testing.T) {
	_, _, insert, update, _ := sampleMessages()
	rows := make([]change.Row, 0, 4000)
	d := offlineDecoder(t, func(event *replication.Event) { rows = append(rows, event.Change.New) })
	allocations := testing.AllocsPerRun(1, func() {
		for range 500 {
			if d.decode(t.Context(), insert) != nil || d.decode(t.Context(), update) != nil {
				t.Fatal("not decoded")
			}
		}
	})
	if allocations > 20 {
		t.Errorf("%v allocations for 1,500 rows", allocations)
	}
	clear(insert)
	clear(update)
	for _, row := range rows {
		_ = append(row.Data, "overwrite"...)
		if string(row.Cell(0)) != "123456789" || string(row.Cell(8)) != `["red","light blue"]` {
			t.Fatalf("a row became %q", row.Data)
		}
	}
}

func TestShortMessagesAreErrors(t *testing.T) {
	relation, _, insert, update, commit := sampleMessages()
	for _, message := range [][]byte{relation, insert, update, commit} {
		for length := range message {
			d := offlineDecoder(t, func(event *replication.Event) { t.Errorf("emitted %v", event) })
			if err := d.decode(t.Context(), message[:length]); !errors.Is(err, errMalformed) {
				t.Fatalf("%q: %v", message[:length], err)
			}
		}
	}
}

func TestRepeatsAndStrayMessagesAreDropped(t *testing.T) {
	_, _, insert, _, commit := sampleMessages()
	d := offlineDecoder(t, func(event *replication.Event) { t.Errorf("emitted %v", event) })
	d.moveTo(d.commitLSN + 1)
	d.skipTo(d.commitLSN + 100) // a keepalive inside a transaction
	for _, message := range [][]byte{insert, []byte("A\x00\x00\x00\x01\x00\x00\x00\x01"), commit} {
		if err := errors.Join(d.decode(t.Context(), message), d.reportProgress(t.Context())); err != nil {
			t.Fatal(err)
		}
	}
}

func FuzzMessages(f *testing.F) {
	relation, begin, insert, update, commit := sampleMessages()
	for _, message := range [][]byte{relation, begin, update, commit, []byte("T\x00\x00\x00\x01\x00\x00\x00\x00\x01")} {
		f.Add(message, insert)
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		d := offlineDecoder(t, func(event *replication.Event) {
			if row := event.Change.Row(); row.Exists() && !json.Valid(row.AppendJSON(nil)) {
				t.Errorf("emitted %q", row.Data)
			}
		})
		if d.decode(t.Context(), first) == nil {
			_ = d.decode(t.Context(), second)
		}
	})
}

func FuzzValues(f *testing.F) {
	for _, c := range valueCases {
		f.Add([]byte(c.literal))
	}
	types := []*columnType{geometryType, arrayOf(integerType, ';')}
	for _, builtIn := range builtInTypes {
		types = append(types, builtIn)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, of := range types {
			if of.convert != nil && !strings.HasPrefix(string(of.convert([]byte("kept"), text)), "kept") {
				t.Errorf("kind %d overwrote its buffer with %q", of.kind, text)
			}
			if list := arrayOf(of, ',').convert(nil, text); !json.Valid(list) {
				t.Errorf("an array of kind %d made %q of %q", of.kind, list, text)
			}
		}
		array := arrayOf(textType, ',')
		value := change.ListValue([]change.Value{{}, change.TextValue(string(text))})
		if literal := appendArgument(nil, value); !slices.Equal(array.convert(nil, literal), value.AppendJSON(nil)) {
			t.Errorf("%s became %s", value.AppendJSON(nil), literal)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	_, begin, insert, update, commit := sampleMessages()
	for name, messages := range map[string][][]byte{"insert": {insert}, "transaction of one update": {update, commit, begin}} {
		b.Run(name, func(b *testing.B) {
			d, ctx := offlineDecoder(b, func(*replication.Event) {}), b.Context()
			b.ReportAllocs()
			for b.Loop() {
				for _, message := range messages {
					if err := d.decode(ctx, message); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
