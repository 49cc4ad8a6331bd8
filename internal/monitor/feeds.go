package monitor

// FeedStatus describes the reading of a topic.
type FeedStatus struct {
	Event string    `json:"event"`
	Topic string    `json:"topic"`
	State FeedState `json:"state"`
	// Cause says why it is held, and Remedy what to do.
	Cause  string `json:"cause,omitempty"`
	Remedy string `json:"remedy,omitempty"`
	// Offsets has each partition's next one, as it is stored.
	Offsets []int64 `json:"offsets"`
	// Lag counts the offsets from there to the ends that were last seen. Markers of transactions take offsets too.
	Lag int64 `json:"lag"`
	// Records counts those that were raised or became dead letters, since this process began.
	Records uint64 `json:"records"`
}

// FeedState says whether a feed is being read.
type FeedState string

// The states.
const (
	FeedStopped FeedState = "stopped" // the daemon is not running
	FeedReading FeedState = "reading"
	FeedUnheard FeedState = "unheard" // no enabled rule listens to its event
	FeedHeld    FeedState = "held"    // it goes on once Kafka lets it
	FeedGap     FeedState = "gap"     // records are gone, and a person must accept that
)
