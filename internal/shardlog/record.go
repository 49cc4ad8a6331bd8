package shardlog

import (
	"encoding/binary"
	"encoding/json"
	"time"

	"ecad/change"
	"ecad/internal/codec"
)

// Kind says what a record is. In a frame it is one byte, followed by the length of the record's body and that body.
type Kind byte

// The kinds are in the log topic: never reuse one. The first four lead up to a step, and each of the others is one.
const (
	shape   Kind = iota + 1 // takes the frame's next number
	Write                   // a Change of the next Commit, redacted but without the old rows that a copy supplies
	Message                 // a Name and a Payload of the next Commit
	Row                     // a Change, which inserts a row for the next CopyRows, Backfill or NewRows

	Commit  // a transaction: Commit, Position, Time, and Control if it has altered tables
	Tick    // the clock moves to Time, at Position
	Command // Verb, Name, Token, Payload, Time
	Control // all others
)

// IsStep reports whether a record of this kind ends a step.
func (k Kind) IsStep() bool { return k >= Commit }

// Record has the fields of its Kind.
type Record struct {
	Kind              Kind
	Change            change.Change
	Commit            change.Commit
	Position          string // a token
	Time              time.Time
	Verb, Name, Token string
	Payload           []byte
	Control           *Instruction
}

// Op says what an Instruction is.
type Op string

// These are in the log topic: never reuse one. Each is a call that the reader has made on its own state.
const (
	Reopened Op = "reopened" // the reader has begun anew, and has forgotten the plan that waited
	Gap      Op = "gap"      // it has gone on past a gap in the database's log
	SkipTo   Op = "skip to"  // Position
	Restate  Op = "restate"  // begins a frame, from which on the log needs nothing before it; Data has the pauses

	Plan       Op = "plan"        // Data describes the plan that the next few kinds refer to
	OpenStaged Op = "open staged" // it drops the snapshots that this plan cannot use
	Stage      Op = "stage"       // the plan waits
	Unstage    Op = "unstage"     // none waits any more
	Activate   Op = "activate"    // the plan is in force: Activation, Position, Time
	Reset      Op = "reset"       // Rule loses its state

	BeginCopy  Op = "begin copy"  // Table, with its shape in Data if that is known
	CopyRows   Op = "copy rows"   // Table
	FinishCopy Op = "finish copy" // Table, Position, Time
	DropStaged Op = "drop staged"
	DropCopies Op = "drop copies"
	VoidCopies Op = "void copies"
	Altered    Op = "altered" // Table, Columns

	Match   Op = "match"    // Table, whose record is Data; without that it matches no more
	NewRows Op = "new rows" // Token, Position, Time

	Backfill        Op = "backfill"         // Rule, Where, Token, Position, Time
	FollowBackfill  Op = "follow backfill"  // Rule, Token, HasJob
	BeginRecount    Op = "begin recount"    // Rule, Token
	CompleteRecount Op = "complete recount" // Rule, Token
)

// Instruction is a step that is rare enough to be written as JSON.
type Instruction struct {
	Op       Op               `json:"op,omitempty"`
	Rule     string           `json:"rule,omitempty"`
	Token    string           `json:"token,omitempty"`
	Where    string           `json:"where,omitempty"`
	Table    change.TableName `json:"table,omitzero"`
	Columns  []string         `json:"columns,omitzero"`
	Position string           `json:"position,omitempty"`
	Time     time.Time        `json:"time,omitzero"`
	HasJob   bool             `json:"has_job,omitempty"`
	Data     []byte           `json:"data,omitempty"`

	Activation Activation `json:"activation,omitzero"`
	// These belong to a Commit.
	Alterations        []Alteration `json:"alterations,omitempty"`
	DroppedConstraints []string     `json:"dropped_constraints,omitempty"`
}

// Activation says how a plan is put in force.
type Activation struct {
	// Adopts means that the staged snapshots come into use, and Awaits that the rules skip what those hold.
	Adopts bool `json:"adopts,omitempty"`
	Awaits bool `json:"awaits,omitempty"`
	// IsStart means that the reader has only been started, so a shard that runs this plan can just go on.
	IsStart    bool      `json:"is_start,omitempty"`
	FirstClock time.Time `json:"first_clock,omitzero"`
}

// Alteration is a table that a transaction has altered. Columns is nil unless only those have changed.
type Alteration struct {
	Table       change.TableName `json:"table"`
	OnlyColumns bool             `json:"only_columns,omitempty"`
	Columns     []string         `json:"columns,omitempty"`
}

func appendTime(dst []byte, at time.Time) []byte {
	return binary.AppendUvarint(binary.AppendVarint(dst, at.Unix()), uint64(at.Nanosecond()))
}

func readTime(r *codec.Reader) time.Time { return time.Unix(r.Varint(), int64(r.Uvarint())).UTC() }

// appendBody is for the kinds without a Change.
func (r *Record) appendBody(dst []byte) ([]byte, error) {
	switch r.Kind {
	case Message:
		return append(codec.AppendString(dst, r.Name), r.Payload...), nil
	case Command:
		dst = codec.AppendString(codec.AppendString(codec.AppendString(appendTime(dst, r.Time), r.Verb), r.Name), r.Token)
		return append(dst, r.Payload...), nil
	case Tick:
		return codec.AppendString(appendTime(dst, r.Time), r.Position), nil
	case Commit:
		dst = codec.AppendCommit(codec.AppendString(appendTime(dst, r.Time), r.Position), r.Commit)
	}
	if r.Control == nil {
		return dst, nil
	}
	text, err := json.Marshal(r.Control)
	return append(dst, text...), err
}

func (r *Record) parseBody(body *codec.Reader, shapes []*change.Table) error {
	switch r.Kind {
	case Write, Row:
		body.NumberedChange(&r.Change, shapes)
	case Message:
		r.Name, r.Payload = body.String(), body.Rest()
	case Command:
		r.Time, r.Verb, r.Name, r.Token, r.Payload = readTime(body), body.String(), body.String(), body.String(), body.Rest()
	case Tick:
		r.Time, r.Position = readTime(body), body.String()
	case Commit:
		r.Time, r.Position, r.Commit = readTime(body), body.String(), body.Commit()
	case Control:
	default:
		return ErrNewer
	}
	if r.Kind == Control || r.Kind == Commit && body.Len() > 0 {
		r.Control = new(Instruction)
		if json.Unmarshal(body.Rest(), r.Control) != nil {
			body.Fail()
		}
	}
	return body.Err()
}
