package evaluator

import (
	"maps"
	"slices"

	"ecad/internal/shard"
)

// Without shards, a resume of a sink, a pause with Now and a reload's sinks take effect ahead of the log. This file has the
// reader announce them in its Layout, and has each shard heed them until it has replayed the log that far.

// editNotices does nothing unless the evaluator is the reader's.
func (e *Evaluator) editNotices(edit func(*shard.Notices)) {
	if e.recorder == nil {
		return
	}
	layout := *e.view.Layout
	layout.Resumed, layout.Halted = map[string]uint64{}, map[string]uint64{}
	maps.Copy(layout.Resumed, e.view.Layout.Resumed)
	maps.Copy(layout.Halted, e.view.Layout.Halted)
	if edit(&layout.Notices); !layout.Equal(e.view.Layout.Notices) {
		e.SetLayout(layout)
	}
}

// AnnounceReload has the shards read their members' config files, and take the sinks' settings and max_outbox from them.
func (e *Evaluator) AnnounceReload() { e.editNotices(func(n *shard.Notices) { n.Reloads++ }) }

// AnnounceStored tells the shards of a rule's pause with Now, or of its resume, before the reader has reached that. It must
// follow NoteCommands.
func (e *Evaluator) AnnounceStored(c *Command) {
	e.readCommand()
	e.editNotices(func(n *shard.Notices) {
		if e.hasHaltAfter(e.commands.applied, c.Name) {
			n.Halted[c.Name] = shard.Unlogged
		} else if c.Kind == ResumeRule {
			delete(n.Halted, c.Name)
		}
	})
}

// announceRecorded follows the record of a pause or a resume.
func (e *Evaluator) announceRecorded(c *Command) {
	e.editNotices(func(n *shard.Notices) {
		own := e.commands.applied + 1 // one with Now is never applied early
		switch {
		case c.Kind == ResumeSink:
			n.Resumed[c.Name] = e.chunksSoFar()
		case c.Kind == PauseSink, e.hasHaltAfter(own, c.Name):
		case c.Now && slices.Contains(e.commands.halts, Halt{own, c.Name}):
			n.Halted[c.Name] = e.chunksSoFar()
		case c.Now, c.Kind == ResumeRule: // a pause with Now that is no halt has been resumed already
			delete(n.Halted, c.Name)
		}
	})
}

func (e *Evaluator) hasHaltAfter(serial uint64, rule string) bool {
	return slices.ContainsFunc(e.commands.halts, func(halt Halt) bool { return halt.Serial > serial && halt.Rule == rule })
}

// chunksSoFar ends the frame, so that a shard has replayed that many exactly when it has taken the last step.
func (e *Evaluator) chunksSoFar() uint64 {
	e.endFrame()
	return e.recorder.End.Chunks
}

// Heed is for a shard. A resume takes effect with the next commit.
func (e *Evaluator) Heed(notices shard.Notices) {
	before := e.notices
	e.notices = notices
	if e.engine == nil {
		return
	}
	for rule := range before.Halted {
		e.engine.SetFailing(rule, nil)
	}
	e.heedHalts()
	if notices.Reloads != before.Reloads {
		e.UseOwnSinks()
	}
}

// isBefore reports whether a shard has yet to replay so many chunks.
func (e *Evaluator) isBefore(chunks uint64) bool { return e.view.Shard.Place.Frame.Chunks < chunks }

// heedHalts comes before each step of a shard's.
func (e *Evaluator) heedHalts() {
	if e.engine == nil {
		return
	}
	for rule, chunks := range e.notices.Halted {
		if e.isBefore(chunks) {
			e.engine.SetFailing(rule, errHalted)
		} else {
			e.engine.SetFailing(rule, nil)
		}
	}
}

// heededPauses leaves out the sinks whose resume a shard has heard of, and has not replayed yet.
func (e *Evaluator) heededPauses() Pauses {
	pauses := e.view.Pauses
	for sink := range e.view.Pauses.Sinks {
		if e.isBefore(e.notices.Resumed[sink]) {
			pauses = pauses.After(ResumeSink, sink, 0)
		}
	}
	return pauses
}
