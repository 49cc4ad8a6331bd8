package spill_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/scratch"
	"ecad/internal/spill"
)

var numbers = spill.Format[uint32]{
	Size: 4, Append: binary.BigEndian.AppendUint32, Read: binary.BigEndian.Uint32, Compare: cmp.Compare[uint32],
}

func TestSorterSortsAtEveryLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, limit := range []int{1, 12, 4000, 1 << 20} {
		files := &scratch.Memory{}
		sorter := spill.NewSorter(&numbers, files, limit)
		for _, count := range []int{0, 1, 128, 129, 20000, 3} {
			var want []uint32
			for range count {
				want = append(want, random.Uint32N(5000))
				sorter.Add(want[len(want)-1])
			}
			slices.Sort(want)
			if err := sorter.Sort(); err != nil {
				t.Fatal(err)
			}
			for range 2 {
				var got []uint32
				cursor := sorter.Cursor()
				for cursor.Valid() {
					got = append(got, cursor.Take())
				}
				if cursor.Err() != nil || !slices.Equal(got, want) {
					t.Fatalf("limit %d, %d records: not sorted: %v", limit, count, cursor.Err())
				}
			}
			sorter.Reset()
			if len(files.Contents()) > 0 {
				t.Fatal("a file is left")
			}
		}
	}
}

var shape = &change.Table{Columns: []change.Column{{Name: "a"}}}

func insert(place, size int) change.Change {
	row := change.Row{Table: shape, Data: bytes.Repeat([]byte{byte(place)}, size)}
	return change.Change{Op: change.Insert, Table: shape, New: row, Place: uint64(place)}
}

func TestLogBehavesAsASlice(t *testing.T) {
	for _, limit := range []int{1, 3000, 100_000} {
		random := rand.New(rand.NewPCG(3, uint64(limit)))
		log := spill.NewLog(&scratch.Memory{}, limit)
		var model, handedOut, want []change.Change
		for step := range 3000 {
			var err error
			dice, index := random.IntN(100), max(0, len(model)-1-random.IntN(40))
			switch {
			case dice < 75 || len(model) == 0:
				size := 1 + random.IntN(1500)
				if random.IntN(200) == 0 {
					size = 300_000
				}
				model = append(model, insert(step, size))
				err = log.Append(&model[len(model)-1])
			case dice < 77:
				model = model[:index]
				log.Cut(index)
			case dice < 79:
				want = append(want, model[index:]...)
				err = log.Each(index, func(c *change.Change) error {
					handedOut = append(handedOut, *c)
					return nil
				})
			default:
				var c change.Change
				c, err = log.At(index)
				handedOut, want = append(handedOut, c), append(want, model[index])
			}
			if err != nil || log.Len() != len(model) {
				t.Fatalf("limit %d, step %d: length %d, want %d: %v", limit, step, log.Len(), len(model), err)
			}
		}
		if !reflect.DeepEqual(handedOut, want) {
			t.Errorf("limit %d: a change is wrong, or was overwritten later", limit)
		}
	}
}

func TestLogReportsADamagedFile(t *testing.T) {
	files := &scratch.Memory{}
	log := spill.NewLog(files, 1)
	for place := range 2 {
		if err := log.Append(new(insert(place, 10))); err != nil {
			t.Fatal(err)
		}
	}
	clear(files.Contents()[0])
	_, atErr := log.At(0)
	eachErr := log.Each(0, func(*change.Change) error { return nil })
	if !errors.Is(atErr, codec.ErrCorrupt) || !errors.Is(eachErr, codec.ErrCorrupt) {
		t.Errorf("got %v and %v", atErr, eachErr)
	}
}
