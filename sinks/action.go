package sinks

// Action is one message on its way to a sink. Its bytes are never changed.
type Action struct {
	// Sequence is its place in the queue. It rises with gaps, and a replayed action gets a new one.
	Sequence uint64
	// Segment is the queue's own note of where it keeps the action.
	Segment uint64
	Key     []byte // the partitionkey
	Topic   []byte // empty for the sink's own
	// Body is the CloudEvent: compact JSON on one line. All its attributes are strings, and data is its last
	// member, whose value begins at DataAt.
	Body   []byte
	DataAt int
}

// Data returns the JSON of the event's data.
func (a *Action) Data() []byte { return a.Body[a.DataAt : len(a.Body)-1] }

// Queue is one sink's durable backlog, in firing order. It is safe for concurrent use.
type Queue interface {
	// Read returns unsettled actions whose Sequence is at least from, in order: about maxBytes of them, and
	// none only if there are none. Those of one call may share their memory, so copy the few that are kept long.
	Read(from uint64, maxBytes int) ([]Action, error)
	// Arrived receives after new actions became readable.
	Arrived() <-chan struct{}
	// Delivered settles actions that the sink has acknowledged.
	Delivered(actions []Action) error
	// Bury settles an action as a dead letter.
	Bury(action Action, cause string) error
}
