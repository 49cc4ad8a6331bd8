// Package memory divides the memory setting among ecad's buffers and caches, and has Go's collector keep to it.
// No result depends on any of these sizes. docs/memory.md describes them for users.
package memory

// The bounds of the setting, in bytes.
const (
	Default = 256 << 20
	Min     = 64 << 20
)

// programBytes is the resident part of the binary itself, which Go's memory limit does not count.
const programBytes = 36 << 20

// Budget is how much each part may keep on the heap. The shares add up to about three quarters of the heap. The rest is for
// small buffers of a fixed size, and for the garbage between two collections.
type Budget struct {
	// Store is Pebble's cache, with its memtables.
	Store int
	// Queues is for the newest actions of all queues, and Sinks for the actions that all sinks are sending.
	Queues, Sinks int
	// Transaction is what a large transaction keeps before it spills: once for its writes, and once for its net effect.
	Transaction int
	// Feeds is for the records that are fetched and not raised yet.
	Feeds int
	// Rules is for the Caches.
	Rules int
}

// Divide splits the setting. 0 means Default.
func Divide(setting int64) Budget {
	if setting == 0 {
		setting = Default
	}
	percent := int(max(setting, Min)-programBytes) / 100
	return Budget{Store: 18 * percent, Queues: 3 * percent, Sinks: 8 * percent, Transaction: 3 * percent, Feeds: 3 * percent, Rules: 40 * percent}
}

// Caches has the size of each kind of the rules' caches.
type Caches struct {
	// Records is for the state of gates, patterns and timers.
	Records int
	Windows int
	Copies  int
	// Channel is for the results that a transaction touches, in all channels together.
	Channel int
}

// Needs says which caches a config uses.
type Needs struct {
	Windows, Copies, Channels bool
}

// Caches divides the rules' share among the caches that are needed. Windows and copies get the most, since they are
// read at random for every row. A cache that is not needed is given a size all the same, and stays empty.
func (b Budget) Caches(needs Needs) Caches {
	const records, windows, copies, channels = 1, 8, 8, 2
	weights := records
	if needs.Windows {
		weights += windows
	}
	if needs.Copies {
		weights += copies
	}
	if needs.Channels {
		weights += channels
	}
	// Records are many small objects, which the collector must visit, so more than a quarter for them would cost more
	// than it saves.
	unit := b.Rules / max(weights, 4)
	return Caches{Records: records * unit, Windows: windows * unit, Copies: copies * unit, Channel: channels * unit}
}

// Portion returns the setting for one of so many daemons in a process, which has the program only once. It is no less than Min.
func Portion(setting int64, shares int) int64 {
	if setting == 0 {
		setting = Default
	}
	return max((setting-programBytes)/int64(shares)+programBytes, Min)
}
