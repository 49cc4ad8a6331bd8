package evaluator

import (
	"ecad/internal/shard"
	"ecad/internal/state"
	"ecad/internal/store"
)

// This file changes what a store is to the shards. It comes before Open.

// MakeReader gives a store a Layout. If that is its first, the shards' parent must have a copy of all that it holds.
func MakeReader(data *store.Store, layout shard.Layout) error {
	isReader := false
	err := data.Update(func(stored state.Store) error {
		if isReader = LoadLayout(stored) != nil; isReader {
			state.Save(stored, state.Layout.Key(), layout)
		}
		return nil
	})
	if isReader || err != nil {
		return err
	}
	return data.HandOverOutbox(func(stored state.Store) error {
		state.Save(stored, state.Layout.Key(), layout)
		state.Save(stored, state.Shard.Key(), shard.Progress{ID: shard.Reader, Log: layout.Log, Unpruned: layout.Parents > 0})
		discard(stored, state.Counts)
		return nil
	})
}

// MakeShard readies a store to replay a log: one that is empty, or a copy of the reader's, or one whose log is gone with
// the reader's state. It leaves any other as it is.
func MakeShard(data *store.Store, id shard.ID, log string, from shard.Link) error {
	return data.Update(func(stored state.Store) error {
		var progress shard.Progress
		if !state.Load(stored, state.Shard.Key(), &progress) {
			discard(stored, state.Commands, state.Requests, state.Prepared, state.Feeds, state.NewRows,
				state.BackfillChunks, state.InsertNotes, state.NotedInserts)
		}
		if progress.Log != log {
			state.Save(stored, state.Shard.Key(), shard.Progress{ID: id, Log: log, Place: shard.Place{Frame: from}})
		}
		return nil
	})
}

// MakeChild turns a copy of a sealed shard's store into one of its children's. The heir, whose index is the parent's, keeps
// all that is not divided by key: dead letters, retained actions, counts, and the name by which sinks know it.
func MakeChild(data *store.Store, id shard.ID) error {
	var progress shard.Progress
	err := data.Update(func(stored state.Store) error {
		state.Load(stored, state.Shard.Key(), &progress)
		return nil
	})
	if err != nil {
		return err
	}
	isHeir := progress.Index == id.Index
	progress.ID, progress.Sealed, progress.Unpruned = id, false, true
	save := func(stored state.Store) error {
		state.Save(stored, state.Shard.Key(), progress)
		return nil
	}
	if isHeir {
		return data.Update(save)
	}
	return data.HandOverOutbox(func(stored state.Store) error {
		discard(stored, state.Counts, state.Identity, state.Cursors, state.Buried, state.WriteLogs, state.Retried)
		return save(stored)
	})
}

func discard(stored state.Store, sections ...state.Section) {
	for _, section := range sections {
		stored.Discard(section.Key())
	}
}
