package sql

import (
	"context"

	"ecad/internal/exactlyonce"
	"ecad/internal/writelog"
	"ecad/sinks"
)

type (
	// Letters makes dead letters of whole groups.
	Letters = exactlyonce.Letters
	// DataDir tells a Runner the history of its store, for a takeover or a restore.
	DataDir = exactlyonce.DataDir
	// Identity is how a sink's database knows a restored store.
	Identity = exactlyonce.Identity
	// Reading says which parts of the log a store has read.
	Reading = exactlyonce.Reading
	// Reached reports whether the position token is at or past the position target. It is false if either cannot be parsed.
	Reached = exactlyonce.Reached
	// WriteLog remembers which rows were written while there are dead letters.
	WriteLog = writelog.Log
)

// Options is what a Runner needs from the daemon.
type Options struct {
	sinks.Options
	// Store identifies this data_dir, in at most 64 characters.
	Store string
	// DataDir may be nil if the store is never restored from a backup, and accepts no gap.
	DataDir    DataDir
	MaxCascade int
	Reached    Reached
	Letters    Letters
	// WriteLog, if set, keeps a retried dead letter from overwriting a newer write.
	WriteLog *WriteLog
	// Created, if set, is called on each new connection once the Runner has had to create ecad_applied, and before
	// a shard first writes its row. An error holds the queue.
	Created func(context.Context) error
}

// Runner applies one queue's actions to one Sink, in order and in bounded memory.
type Runner struct{ shared *exactlyonce.Runner }

// NewRunner joins a queue to a sink.
func NewRunner(sink *Sink, queue sinks.Queue, options Options) *Runner {
	backend := &session{sink: sink, shard: options.Shard, log: options.WriteLog, onCreated: options.Created, update: sink.updateApplied(), pipelineDepth: maxPipelined}
	return &Runner{exactlyonce.NewRunner(sink.name, backend, queue, exactlyonce.Options{
		Options: options.Options, Store: options.Store, DataDir: options.DataDir, MaxCascade: options.MaxCascade,
		Reached: options.Reached, Letters: options.Letters,
	})}
}

// Run is like a Dispatcher's: it returns nil when ctx ends, or an error if the store fails, and can then be called again.
func (r *Runner) Run(ctx context.Context) error { return r.shared.Run(ctx) }

// Status may be called at any time, from any goroutine.
func (r *Runner) Status() sinks.Status { return r.shared.Status() }
