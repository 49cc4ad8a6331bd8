package sql

import (
	"context"
	"errors"
	"time"

	"ecad/internal/exactlyonce"
	"ecad/internal/shard"
	"ecad/internal/stamp"
	"ecad/sinks"
)

const (
	// maxPipelined is how many statements go in one round trip, and maxGroups how many groups are settled at once.
	maxPipelined, maxGroups = 1024, 256
	// maxConnectionAge bounds how long a table's earlier definition is trusted.
	maxConnectionAge = 30 * time.Second
)

// session is a Runner's connection to the database. It implements exactlyonce.Backend.
type session struct {
	sink      *Sink
	shard     shard.ID
	log       *WriteLog // may be nil
	update    string
	onCreated func(context.Context) error
	created   bool // it has had to create ecad_applied

	connection    connection
	expires       time.Time
	tables        map[string]*table
	cachesEmpty   bool // nothing has been prepared or described that could be out of date
	row           appliedRow
	pipelineDepth int
}

func (s *session) Traits() exactlyonce.Traits {
	return exactlyonce.Traits{Kind: stamp.SQL, MaxGroups: maxGroups, Record: "ecad_applied", Effects: "the tables"}
}

func (s *session) Progress() exactlyonce.Progress { return s.row.Progress }

func (s *session) ProgressOf(ctx context.Context, index int) (exactlyonce.Progress, error) {
	row, _, err := s.sink.findApplied(ctx, s.connection, index)
	return row.Progress, s.sink.explainAppliedError(err)
}

func (s *session) Expires() time.Time { return s.expires }

func (s *session) Disconnect() {
	if s.connection != nil {
		s.connection.close()
	}
	s.connection, s.expires = nil, time.Time{}
}

// Claim reads the sink's row and writes it back as this store's. The write waits for a transaction that is still in
// flight, and fails any that comes later.
func (s *session) Claim(ctx context.Context, claimant exactlyonce.Claimant) error {
	if s.connection == nil {
		if err := s.connect(ctx); err != nil {
			return err
		}
	}
	row, err := s.sink.readApplied(ctx, s.connection, s.shard.Index)
	if err != nil {
		return s.sink.explainAppliedError(err)
	}
	if row.Version == 0 && s.shard.Count > 1 && s.onCreated != nil { // another shard may just have created the table
		if err := s.onCreated(ctx); err != nil {
			return err
		}
	}
	if err := claimant.Adopt(ctx, &row.Progress); err != nil {
		return err
	}
	row.depth = 0
	if err := transact(ctx, s.connection, func() error { return s.compareAndSet(ctx, &row) }); err != nil {
		return s.sink.explainAppliedError(err)
	}
	s.row = row
	return nil
}

func (s *session) connect(ctx context.Context) (err error) {
	if s.connection, err = s.sink.connect(ctx); err != nil {
		return err
	}
	// It ends before the server would end it for being idle.
	s.tables, s.cachesEmpty, s.expires = map[string]*table{}, true, time.Now().Add(min(maxConnectionAge, max(s.sink.timeout, time.Second)*3/4))
	statements, err := s.sink.ensureApplied(ctx, s.connection, false)
	if err != nil {
		return s.sink.explainAppliedError(err)
	}
	s.created = s.created || statements != nil
	if s.created && s.onCreated != nil {
		return s.onCreated(ctx)
	}
	return nil
}

// table describes a table that an action names.
func (s *session) table(ctx context.Context, written string) (t *table, err error) {
	if t = s.tables[written]; t != nil {
		return t, nil
	}
	if t, err = s.sink.find(ctx, s.connection, written); err == nil {
		s.tables[written], s.cachesEmpty = t, false
	}
	return t, err
}

func (s *session) Apply(ctx context.Context, work *exactlyonce.Work) error {
	if s.log != nil {
		if _, err := s.log.Prepare(s.row.Sequence, work.Groups[0].First); err != nil {
			return exactlyonce.Stop(err)
		}
	}
	cachesWereEmpty := s.cachesEmpty
	s.cachesEmpty = false
	err := s.apply(ctx, work)
	if err == nil {
		s.pipelineDepth = min(2*s.pipelineDepth, maxPipelined)
		return nil
	}
	switch exactlyonce.FaultOf(err) {
	case sinks.BadAction:
		s.tables, s.cachesEmpty = map[string]*table{}, true
		if s.connection.reset(ctx) != nil {
			s.Disconnect()
		}
		if !cachesWereEmpty { // a table may have been altered
			return exactlyonce.ErrTryAgain
		}
		return err
	case sinks.Transient:
		if errors.Is(err, errTimeout) {
			s.pipelineDepth = max(1, s.pipelineDepth/32)
		}
	case sinks.BadSink:
		err = held(err, "grant the privilege, or make the database writable")
	}
	s.Disconnect()
	return err
}
