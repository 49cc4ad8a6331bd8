// Package soak injects seeded random faults into a running ecad under load, and checks the outcome with package oracle.
package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"ecad/internal/testing/oracle"
	"ecad/internal/testing/testserver"
)

// Options choose a run.
type Options struct {
	Seed uint64
	// Plan names the faults, in order.
	Plan []Kind
	// Shards, if set, gives RunCluster more rules and the steps of ShardsPlan. It is cluster.shards at the start, and
	// after each raise.
	Shards []int
	// AtLeast is how long RunCluster's load goes on, if the faults take less.
	AtLeast time.Duration
	// Pause, if set, is about how long each of RunCluster's writers rests between its writes.
	Pause time.Duration
	// Progress, if set, is called after each fault.
	Progress func(done int, kind Kind, took time.Duration)
}

// Report describes a run.
type Report struct {
	Faults       map[Kind]int
	Transactions int
	Sinks        map[string]oracle.Tally
	// SlowestReconnect is the longest that the log went unread after its connection fell silent.
	SlowestReconnect time.Duration
	PeakMemory       int64
}

// Plan returns so many faults in a random order, each kind in proportion to its weight. Every kind occurs, if count allows.
func Plan(seed uint64, count int) []Kind { return planOf(faults, seed, count) }

func planOf[R any](faults []fault[R], seed uint64, count int) []Kind {
	plan, used := make([]Kind, 0, count), map[Kind]int{}
	for len(plan) < count {
		next := slices.MinFunc(faults, func(a, b fault[R]) int { return used[a.kind]*b.weight - used[b.kind]*a.weight })
		used[next.kind]++
		plan = append(plan, next.kind)
	}
	return Shuffled(seed, plan)
}

// Shuffled shuffles a plan in place.
func Shuffled(seed uint64, plan []Kind) []Kind {
	rand.New(rand.NewPCG(seed, 1)).Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
	return plan
}

// Run works in dir, which the caller removes. It stops and crashes the server, so no one else should be using that.
func Run(server testserver.Database, brokers *Brokers, dir string, options Options) (Report, error) {
	r := &rig{server: server, brokers: brokers, random: rand.New(rand.NewPCG(options.Seed, 2))}
	r.report = Report{Faults: map[Kind]int{}, Sinks: map[string]oracle.Tally{}}
	defer r.close()
	if err := r.open(dir); err != nil {
		return r.report, err
	}
	var err error
	if r.load, err = oracle.Start(r.db, oracle.Options{Seed: options.Seed, Writers: 3, Pause: 40 * time.Millisecond, Outages: true}); err != nil {
		return r.report, err
	}
	err = r.inject(options)
	history, loadErr := r.load.Stop()
	if err = errors.Join(err, loadErr); err == nil {
		err = r.check(history)
	}
	if r.report.SlowestReconnect > reconnectLimit {
		err = errors.Join(err, fmt.Errorf("a silent connection was replaced only after %v", r.report.SlowestReconnect))
	}
	return r.report, errors.Join(err, r.keepLog())
}

func (r *rig) inject(options Options) error {
	for done, kind := range options.Plan {
		at := slices.IndexFunc(faults, func(f fault[*rig]) bool { return f.kind == kind })
		if at < 0 {
			return fmt.Errorf("there is no fault %q", kind)
		}
		// Most faults meet an ecad at work; the rest meet it still recovering from the one before.
		if r.random.IntN(4) > 0 {
			if err := r.awaitWork(); err != nil {
				return fmt.Errorf("before fault %d, after %q: %w", done+1, options.Plan[max(0, done-3):done], err)
			}
		}
		r.sleepUpTo(100 * time.Millisecond)
		began := time.Now()
		if err := errors.Join(r.alive(), faults[at].inject(r)); err != nil {
			return fmt.Errorf("fault %d (%s), after %q: %w", done+1, kind, options.Plan[max(0, done-3):done], err)
		}
		r.report.Faults[kind]++
		if options.Progress != nil {
			options.Progress(done+1, kind, time.Since(began))
		}
	}
	return r.awaitWork()
}

func (r *rig) check(history oracle.History) error {
	r.report.Transactions = len(history)
	if err := r.awaitDelivery(); err != nil {
		return err
	}
	if err := r.stop(); err != nil {
		return err
	}
	if err := r.ecad.CatchUp(); err != nil {
		return err
	}
	if letters, err := r.ecad.Call("dlq", "list", "--json"); err != nil || letters != "" {
		return errors.Join(err, fmt.Errorf("dead letters: %.1000s", letters))
	}
	var produced, posted [][]byte
	lines, err := r.ecad.Lines(actionsFile)
	faked, fakeErr := r.kfake.Values(r.topic)
	readErr := r.brokers.whenHealthy(func() (err error) {
		produced, err = r.brokers.kafka.Values(r.topic)
		return err
	})
	if err = errors.Join(err, fakeErr, readErr); err != nil {
		return err
	}
	for _, request := range r.webhook.Accepted() {
		posted = append(posted, request.Body)
	}
	check := func(sink string, bodies [][]byte, order oracle.Order) (err error) {
		if r.report.Sinks[sink], err = oracle.Check(history, bodies, order); err != nil {
			return fmt.Errorf("%s: %w", sink, err)
		}
		return nil
	}
	return errors.Join(check("file", lines, oracle.Whole), check("kafka", produced, oracle.PerKey),
		check("kfake", faked, oracle.PerKey), check("webhook", posted, oracle.PerKey), r.checkState())
}
