package evaluator

import (
	"encoding/json"
	"maps"

	"ecad/internal/shard"
	"ecad/internal/shardlog"
	"ecad/internal/state"
)

// Restate is for a reader whose rules have not started. It has the log say again what shards otherwise learn only once,
// so that one which has lost its state, or a part of the log, can go on from here. The start adds the plan and the copies.
func (e *Evaluator) Restate() {
	e.endFrame()
	layout := *e.view.Layout
	layout.Restart = new(e.recorder.End)
	e.SetLayout(layout)

	pauses, err := json.Marshal(e.view.Pauses)
	e.fail(err)
	e.recorder.hasSpoken = true
	e.instruct(shardlog.Instruction{Op: shardlog.Restate, Data: pauses})
	for table := range e.matches.records {
		e.instruct(shardlog.Instruction{Op: shardlog.Match, Table: table, Data: e.writer.Get(matchKey(table))})
	}
	e.DropCopies()
}

func (e *Evaluator) replayRestatement(stored []byte) {
	e.stopReplayed()
	e.view.Shard.Restarted = new(e.view.Shard.Place.Frame)
	for table := range maps.Clone(e.matches.records) {
		e.replayMatch(table, nil)
	}
	var pauses Pauses
	e.failReplay(json.Unmarshal(stored, &pauses))
	// A sink that is paused already keeps the place of its pause in this shard's queue.
	own := Pauses{Rules: pauses.Rules, Sinks: map[string]uint64{}}
	for sink := range pauses.Sinks {
		own.Sinks[sink] = e.view.Pauses.After(PauseSink, sink, e.writer.Sequence()).Sinks[sink]
	}
	e.view.Pauses = own
	state.Save(e.writer, state.Pauses.Key(), own)
}

// JumpTo moves a shard to a Layout's Restart. The stream must then be opened anew.
func (e *Evaluator) JumpTo(restart shard.Link) {
	e.view.Shard.Place, e.restart = shard.Place{Frame: restart}, true
}
