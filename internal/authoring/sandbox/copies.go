package sandbox

import (
	"errors"
	"fmt"
	"time"

	"ecad/change"
	"ecad/replication"
	"ecad/rules"
)

// Backlog is the log from before the first snapshot to after the last.
type Backlog struct {
	Positions map[change.TableName]change.Position // of the snapshots
	// Read shows feed each event.
	Read func(feed func(*replication.Event) error) error
	// Cascaded is set if it held a cascade that a copy followed.
	Cascaded bool
}

func (s *Sandbox) takeCopies() error {
	writer, backlog := s.store.Writer(), s.options.Backlog
	for _, table := range s.Engine.MissingCopies(writer) {
		loader := s.Engine.LoadCopy(writer, table)
		if s.options.Rows != nil {
			for _, row := range s.options.Rows(table) {
				loader.Add(s.assembler.Adapt(row))
			}
		}
		token := ""
		if backlog != nil {
			token = backlog.Positions[table].Token()
		}
		loader.Finish(token, time.Time{})
	}
	if backlog != nil {
		staged := s.Engine.StagedCopies(writer, s.parsePosition)
		if err := backlog.Read(func(event *replication.Event) error { return s.catchUp(staged, event) }); err != nil {
			return err
		}
	}
	s.Engine.AdoptCopies(writer, false)
	return nil
}

func (s *Sandbox) catchUp(staged *rules.StagedCopies, event *replication.Event) error {
	txn, err := s.assembler.Add(event)
	if txn == nil {
		return err
	}
	effect, err := s.folder.Fold(txn)
	if err != nil {
		return err
	}
	staged.AlteredIn(txn)
	err = errors.Join(staged.Transaction(txn, effect), s.assembler.Done(txn))
	s.options.Backlog.Cascaded = s.options.Backlog.Cascaded || staged.Cascaded()
	return err
}

func (s *Sandbox) parsePosition(token string) (change.Position, error) {
	for _, position := range s.options.Backlog.Positions {
		if position.Token() == token {
			return position, nil
		}
	}
	return nil, fmt.Errorf("no snapshot was taken at %s", token)
}

// Reply is a canned answer to a query or get lookup.
type Reply struct {
	// Lookup is its name under with. Rule may be empty, for any rule or channel.
	Rule, Lookup string
	// For, unless null, limits the reply to these args, as a list, or params, as a map.
	For   change.Value
	Value change.Value
	Err   error
}

// Replies answers each lookup with the first reply that fits.
type Replies []Reply

// Query implements rules.Asker.
func (r Replies) Query(query *rules.Query) (change.Value, error) {
	return r.answer(query.Rule, query.Lookup, change.ListValue(query.Args))
}

// Get implements rules.Asker.
func (r Replies) Get(request *rules.Request) (change.Value, error) {
	return r.answer(request.Rule, request.Lookup, Params(request))
}

// Params returns a request's params as a Reply's For has them.
func Params(request *rules.Request) change.Value {
	var names []string
	var values []change.Value
	for _, param := range request.Params {
		names, values = append(names, param.Name), append(values, param.Value)
	}
	return change.MapValue(names, values)
}

func (r Replies) answer(rule, lookup string, asked change.Value) (change.Value, error) {
	// Through JSON, so that a time fits the text that a test gives for it.
	spelt, _ := change.ParseJSON(asked.AppendJSON(nil))
	for _, reply := range r {
		if reply.Lookup == lookup && (reply.Rule == "" || reply.Rule == rule) && (reply.For.IsNull() || change.Equal(reply.For, spelt)) {
			return reply.Value, reply.Err
		}
	}
	return change.Value{}, fmt.Errorf("no reply is canned for %s", asked)
}
