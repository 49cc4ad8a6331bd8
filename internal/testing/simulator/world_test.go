package simulator

import (
	_ "embed"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ecad/internal/authoring/sandbox"
	"ecad/internal/config"
	"ecad/internal/testing/fakesource"
	"ecad/internal/testing/faultydisk"
)

//go:embed rules.yaml
var rulesFile string

const (
	accounts = 8
	payments = 12
	// The account with this id is never deleted, so every backfill shows it once.
	lastingAccount = 1
)

// world is all that outlives a daemon. One goroutine, the script, calls its methods.
type world struct {
	*testing.T
	random *rand.Rand
	log    *slog.Logger
	db     *fakesource.Database
	sinks  map[string]*receiver
	// settings is what the config file says now.
	settings atomic.Pointer[settings]
	process  *process
	reloads  sync.WaitGroup
	// deployment, if set, rewrites the text of each config.
	deployment func(string) string
	// shardCount is the config file's, or 0 without a cluster.
	shardCount atomic.Int64

	began time.Time
	// history is all that the rules must react to, in order.
	history   []entry
	backfills int
	paused    map[string]bool
	confirmed confirmations
}

// entry is a transaction or an acknowledged command, which can be done again in a sandbox.
type entry struct {
	at     time.Time
	replay func(*sandbox.Sandbox) error
}

type settings struct {
	maxOutbox  string
	generation int
	optional   bool
	rules      string // if set, in place of the file's rules and channels
}

func (s *settings) load(deployment func(string) string) (*config.Config, config.Errors) {
	values := map[string]string{"MAX_OUTBOX": s.maxOutbox, "GENERATION": strconv.Itoa(s.generation), "OPTIONAL": strconv.FormatBool(s.optional)}
	text := rulesFile
	if s.rules != "" {
		text, _, _ = strings.Cut(text, "channels:")
		text += "rules:\n" + s.rules
	}
	if deployment != nil {
		text = deployment(text)
	}
	return config.Parse("rules.yaml", []byte(text), func(name string) (string, bool) { return values[name], true })
}

func (w *world) loadConfig(string) (*config.Config, config.Errors) {
	return w.settings.Load().load(w.deployment)
}

func (w *world) config() *config.Config {
	settings, mistakes := w.loadConfig("")
	w.must(mistakes.Err())
	return settings
}

const largeOutbox = "1GiB"

// newWorld has a daemon that is streaming.
func newWorld(t *testing.T, seed uint64, first *settings) *world {
	w := newEmptyWorld(t, seed, first)
	t.Cleanup(w.stop)
	w.start(faultydisk.New())
	w.awaitStreaming()
	return w
}

func newEmptyWorld(t *testing.T, seed uint64, first *settings) *world {
	w := &world{
		T: t, random: rand.New(rand.NewPCG(seed, 0)), log: slog.New(slog.DiscardHandler), began: time.Now().UTC(), paused: map[string]bool{},
		db: fakesource.New(map[string][]string{"accounts": {"n"}, "payments": {"account", "amount"}}), sinks: map[string]*receiver{},
	}
	if *showLog {
		w.log = slog.New(slog.NewTextHandler(os.Stdout, nil))
	}
	for _, name := range []string{"ordered", "keyed", "filled", "optional"} {
		w.sinks[name] = &receiver{keyed: name == "keyed"}
	}
	w.db.Confirmed = func(position fakesource.Position) { w.confirmed.add(position, w.sinks["filled"].count()) }
	w.settings.Store(first)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// span returns a duration up to the limit. Short ones are as likely as long ones, by order of magnitude.
func (w *world) span(limit time.Duration) time.Duration {
	return time.Duration(float64(limit)*math.Pow(1000, -w.random.Float64())).Truncate(time.Microsecond) + time.Microsecond
}

func (w *world) until(limit time.Duration) time.Time { return time.Now().Add(w.span(limit)) }

func (w *world) remember(replay func(*sandbox.Sandbox) error) {
	w.history = append(w.history, entry{time.Now().UTC().Truncate(time.Microsecond), replay})
}

// work is what the application and its clients do between two faults.
func (w *world) work(raise, subscribe func()) {
	for range 1 + w.random.IntN(5) {
		time.Sleep(w.span(time.Second))
		switch w.random.IntN(10) {
		case 0, 1:
			raise()
		case 2:
			subscribe()
		default:
			w.write()
		}
	}
	time.Sleep(w.span(20 * time.Millisecond)) // so that the fault mostly meets work in progress
}

func (w *world) write() {
	var writes []fakesource.Write
	for range 1 + w.random.IntN(4) {
		write := fakesource.Write{Table: "accounts", ID: 1 + w.random.IntN(accounts), Cells: []int{w.random.IntN(10)}}
		if w.random.IntN(2) == 0 {
			write = fakesource.Write{Table: "payments", ID: 1 + w.random.IntN(payments), Cells: []int{1 + w.random.IntN(accounts), w.random.IntN(20)}}
		}
		if w.random.IntN(4) == 0 && write.ID != lastingAccount {
			write.Cells = nil
		}
		writes = append(writes, write)
	}
	w.commit(writes...)
}

func (w *world) commit(writes ...fakesource.Write) {
	txn := w.db.Commit(writes...)
	w.log.Info("script: commit", "position", txn.Commit.Position, "writes", writes)
	w.remember(func(box *sandbox.Sandbox) error { return box.Transaction(txn.Commit, txn.Writes...) })
}

// mend ends the faults of the database and the sinks, and the sinks' pauses.
func (w *world) mend() {
	w.db.Break(func(f *fakesource.Faults) { *f = fakesource.Faults{} })
	w.mendSinks()
	w.settings.Store(&settings{maxOutbox: largeOutbox})
}

func (w *world) mendSinks() {
	for name, sink := range w.sinks {
		sink.fail(sinkFault{})
		w.pauseSink(name, false)
	}
}

// finish lets a last daemon deliver everything.
func (w *world) finish() {
	w.mend()
	w.stop()
	w.launch(w.process.left, true)
	w.must(<-w.process.ended)
}
