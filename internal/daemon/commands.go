package daemon

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"ecad/change"
	"ecad/internal/state"
)

const (
	// mostCommands bounds those that wait while the stream is behind or down.
	mostCommands   = 1_000_000
	commandTimeout = 2 * time.Second
)

// command is a request that takes effect at the place in the log where it was made, however far ecad lags. It is
// stored until then.
type command struct {
	Kind commandKind `json:"kind"`
	// Position is empty if the source did not answer. The command then waits until ecad has caught up with Time.
	Position string    `json:"position,omitempty"`
	Time     time.Time `json:"time"`
	Name     string    `json:"name,omitempty"`
	Token    string    `json:"token,omitempty"`
	Payload  []byte    `json:"payload,omitempty"`
}

// commandKind is stored in data_dir: never reuse one.
type commandKind string

const (
	pauseRule  commandKind = "pause rule"
	resumeRule commandKind = "resume rule"
	pauseSink  commandKind = "pause sink"
	resumeSink commandKind = "resume sink"
	raiseEvent commandKind = "event"
)

func (p *Daemon) runCommand(c *command) error {
	switch c.Kind {
	case pauseRule, resumeRule, pauseSink, resumeSink:
		if c.Kind != pauseSink || !p.resumedSince(c.Name) {
			p.applyPause(c.Kind, c.Name)
		}
		return nil
	case changeSubscriptions:
		p.applySubscriptions(c)
		return nil
	case raiseEvent:
		return p.applyEvent(c)
	}
	return fmt.Errorf("data_dir holds a command %q that this ecad does not know; upgrade ecad", c.Kind)
}

// commands are numbered in a row. Only the first is in memory.
type commands struct {
	first, last uint64 // none if first > last
	bytes       int64  // as stored
	next        *command
	position    change.Position // next's
	dueThrough  uint64          // these have positions from before a gap
	// The stream has reached an end of the log that was read after these were stored. If it has not reached their
	// own positions, the database has lost that part of its log.
	passedThrough uint64
	caughtUpAt    time.Time // ours
}

func commandKey(serial uint64) []byte {
	return binary.BigEndian.AppendUint64(state.Commands.Key(), serial)
}

func (p *Daemon) loadCommands() {
	q := &p.commands
	q.first = 1
	state.ScanPrefix(p.writer, state.Commands.Key(), func(key, value []byte) bool {
		serial := binary.BigEndian.Uint64(key[1:])
		if q.last == 0 {
			q.first = serial
		}
		q.last, q.bytes = serial, q.bytes+int64(len(value))
		return true
	})
	p.view.commands.Store(p.commands.count())
	p.view.stored.Store(p.commands.last)
}

func (c *commands) count() uint64 { return c.last + 1 - c.first }

// stamp places a command at the source's present position, and reports whether the source answered.
func (p *Daemon) stamp(ctx context.Context, c *command) bool {
	head, err := p.head(ctx, commandTimeout)
	if err != nil {
		c.Time = p.ticks.serverTime().UTC().Truncate(time.Microsecond)
		return false
	}
	c.Position, c.Time = head.Position.Token(), head.Time
	return true
}

// addCommand needs the turn, and returns the command's serial.
func (p *Daemon) addCommand(c *command) (uint64, error) {
	if p.commands.count() >= mostCommands {
		return 0, refuse(ErrBusy, "%d requests are waiting for ecad to catch up with the database; see ecad status, and try again later", mostCommands)
	}
	// A pause or a resume has no payload, and may be what lets ecad catch up.
	if len(c.Payload) > 0 && p.commands.bytes >= int64(p.Config().MaxOutbox) {
		return 0, refuse(ErrBusy, "the requests that wait for ecad to catch up with the database have reached max_outbox; see ecad status, and try again later")
	}
	p.commands.last++
	state.Save(p.writer, commandKey(p.commands.last), c)
	p.commands.bytes += int64(len(p.writer.Get(commandKey(p.commands.last))))
	p.view.commands.Store(p.commands.count())
	p.view.stored.Store(p.commands.last)
	return p.commands.last, nil
}

// awaitCommand gives a running daemon a moment to apply a command, and reports whether it has.
func (p *Daemon) awaitCommand(ctx context.Context, serial uint64) bool {
	deadline := time.Now().Add(commandTimeout)
	for wait := time.Millisecond / 2; p.view.applied.Load() < serial; wait = min(2*wait, 20*time.Millisecond) {
		if !p.Ready() || ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
		sleep(ctx, wait)
	}
	return true
}

func (p *Daemon) runCommands(next change.Position) {
	for q := &p.commands; q.count() > 0 && p.failure == nil; q.first, q.next = q.first+1, nil {
		if q.next == nil {
			p.fail(p.readCommand())
			if p.failure != nil {
				return
			}
		}
		switch {
		case q.first <= q.dueThrough:
		case q.position != nil && (q.first <= q.passedThrough || p.due(q.position, next)):
		case q.position == nil && q.caughtUpAt.Add(time.Duration(p.ticks.skew.Load())).After(q.next.Time):
		default:
			return
		}
		p.advance(q.next.Time)
		if p.failure != nil {
			return
		}
		p.fail(p.runCommand(q.next))
		q.bytes -= int64(len(p.writer.Get(commandKey(q.first))))
		p.writer.Delete(commandKey(q.first))
		p.batch.dirty = true
		p.view.applied.Store(q.first)
		p.view.commands.Store(q.count() - 1)
		p.fail(p.commitIfLarge())
	}
}

func (p *Daemon) readCommand() (err error) {
	q := &p.commands
	q.next, q.position = new(command), nil
	if !state.Load(p.writer, commandKey(q.first), q.next) {
		return fmt.Errorf("data_dir lacks its stored command %d", q.first)
	}
	if q.next.Position != "" {
		q.position, err = p.source.ParsePosition(q.next.Position)
	}
	return err
}

// eachCommand visits the commands that are waiting. It needs the turn.
func (p *Daemon) eachCommand(visit func(*command)) {
	p.writer.Scan(commandKey(p.commands.first), commandKey(p.commands.last+1), func(key, value []byte) bool {
		var c command
		if state.Decode(p.writer, key, value, &c) {
			visit(&c)
		}
		return true
	})
}
