package snapshot

import (
	"encoding/binary"
	"slices"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
	"ecad/internal/state"
)

// chunkTables bounds the tables in a job's own record, which every slice writes again. The others wait in chunks.
const chunkTables = 32

// job is a rule's backfill, as stored: the requests that it serves one after another, and its progress.
type job struct {
	Token string `json:"token"`
	chunk        // still to do; the first table is the present one
	// The chunks from NextChunk up to EndChunk follow.
	NextChunk uint64 `json:"next_chunk,omitempty"`
	EndChunk  uint64 `json:"end_chunk,omitempty"`
	// Requests are those that are not finished. Releases that knew only whole backfills stored none.
	Requests   []request `json:"requests,omitempty"`
	TablesDone int       `json:"tables_done,omitempty"`

	Order []string `json:"order,omitempty"`
	// The next slice begins at the source's Cursor. Releases that had no cursors stored After instead: the last row's
	// cells of the columns in Order.
	Cursor []byte   `json:"cursor,omitempty"`
	After  [][]byte `json:"after,omitempty"`
	Rows   int64    `json:"rows"`
	// Estimated covers the tables that are done, and the present one.
	Estimated int64 `json:"estimated"`
}

type chunk struct {
	Tables []change.TableName `json:"tables"`
	Where  string             `json:"where,omitempty"`
}

type request struct {
	Selection
	// Automatic is set if ecad has chosen the tables itself.
	Automatic bool `json:"automatic,omitempty"`
	Left      int  `json:"left"` // tables
}

func chunkKey(rule string, number uint64) []byte {
	return binary.BigEndian.AppendUint64(state.BackfillChunks.Key(rule, "\x00"), number)
}

// loadJob returns a job without tables if the rule has none.
func loadJob(store state.Store, rule string) (j job) {
	if state.Load(store, state.Backfills.Key(rule), &j) && j.Requests == nil {
		j.Requests = []request{{Left: len(j.Tables)}}
	}
	return j
}

// save deletes a job that has no tables left.
func (j *job) save(store state.Store, rule string) {
	if len(j.Tables) > 0 {
		state.Save(store, state.Backfills.Key(rule), j)
		return
	}
	store.Delete(state.Backfills.Key(rule))
	for number := j.NextChunk; number < j.EndChunk; number++ {
		store.Delete(chunkKey(rule, number))
	}
}

// saveAndTell is save, for rules that may be running. A window by event time stays open while its rule has a job.
func (j *job) saveAndTell(e *evaluator.Evaluator, rule string) {
	j.save(e.Writer(), rule)
	e.FollowBackfill(rule, j.Token)
}

// startOver makes the job one request for these tables, of which there must be some.
func (j *job) startOver(store state.Store, rule string, tables []change.TableName) {
	whole := request{Automatic: j.Requests[0].Automatic}
	j.Tables = nil
	j.save(store, rule)
	*j = job{Token: j.Token}
	j.enqueue(store, rule, whole, tables)
}

func (j *job) midTable() bool { return j.Cursor != nil || j.After != nil }

// serves reports whether the job has that request already.
func (j *job) serves(selection Selection) bool {
	return slices.ContainsFunc(j.Requests, func(r request) bool { return !r.Automatic && r.equal(selection) })
}

// enqueue puts a request's tables, of which there must be some, behind all others.
func (j *job) enqueue(store state.Store, rule string, r request, tables []change.TableName) {
	if last := len(j.Requests) - 1; last < 0 || !r.Automatic || !j.Requests[last].Automatic {
		j.Requests = append(j.Requests, r)
	}
	j.Requests[len(j.Requests)-1].Left += len(tables)
	for some := range slices.Chunk(tables, chunkTables) {
		if len(j.Tables) == 0 {
			j.chunk = chunk{some, r.Where}
			continue
		}
		state.Save(store, chunkKey(rule, j.EndChunk), chunk{some, r.Where})
		j.EndChunk++
	}
}

// nextTable leaves the present table behind.
func (j *job) nextTable(store state.Store, rule string) {
	j.Tables, j.Order, j.Cursor, j.After = j.Tables[1:], nil, nil, nil
	j.TablesDone++
	if j.Requests[0].Left--; j.Requests[0].Left == 0 {
		j.Requests = j.Requests[1:]
	}
	if len(j.Tables) == 0 && j.NextChunk < j.EndChunk {
		j.chunk = chunk{}
		state.Load(store, chunkKey(rule, j.NextChunk), &j.chunk)
		store.Delete(chunkKey(rule, j.NextChunk))
		j.NextChunk++
	}
}

func (j *job) status(rule string) monitor.BackfillStatus {
	status := monitor.BackfillStatus{
		Rule: rule, Rows: j.Rows, Estimated: max(j.Estimated, j.Rows), Tables: j.TablesDone, TablesDone: j.TablesDone, Requests: []monitor.BackfillRequest{},
	}
	if len(j.Tables) > 0 {
		status.Table = j.Tables[0].String()
	}
	for _, r := range j.Requests {
		status.Tables += r.Left
		status.Requests = append(status.Requests, monitor.BackfillRequest{Tables: r.Tables, Where: r.Where, Automatic: r.Automatic, TablesLeft: r.Left})
	}
	return status
}
