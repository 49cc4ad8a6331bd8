// Package shardhost runs the shards that a cluster's member is dealt, and on the active member sends their log.
//
// A shard is held as the cluster's own state is: its member follows the shard's partition of a state topic into a folder,
// fences the last writer, and runs a daemon on that folder for a term. The consumer group takes the place of the lock.
package shardhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/group"
	"ecad/internal/journal"
	"ecad/internal/kafkaclient"
	"ecad/internal/logtopic"
	"ecad/internal/monitor"
	"ecad/internal/rollout"
	"ecad/internal/shard"
	"ecad/internal/store"
)

// handOverTimeout is how long a member that stops goes on running its shards, while others catch up on them.
const handOverTimeout = 20 * time.Second

// Options say what a Host works with.
type Options struct {
	// Options are the member's. They must have a Source.
	daemon.Options
	Client *kafkaclient.Client
	Member string
	// Changed is called when Statuses has.
	Changed func()
	// RunsElsewhere reports whether another member says that it runs a shard.
	RunsElsewhere func(index int) bool
}

// Host is safe for concurrent use. It does nothing for a cluster without shards.
type Host struct {
	options Options
	name    string // the source's
	count   int    // the config's
	folder  string
	folders store.Folders
	log     *logtopic.Topic
	// acceptsLoss is AcceptLostStore, until the shards are past the loss that it was given for.
	acceptsLoss atomic.Bool

	mu       sync.Mutex
	settings *config.Config
	layout   *shard.Layout
	changed  chan struct{} // closed, and replaced, with the layout
	slots    map[shard.ID]*slot
	dealer   *dealer // nil until this member joins the group
}

// New connects to nothing.
func New(settings *config.Config, options Options) *Host {
	name := settings.Source.Name.Value
	h := &Host{
		options: options, name: name, count: settings.Shards(), folder: filepath.Join(string(settings.DataDir), store.ShardsFolder),
		folders: options.Store.Folders(), log: logtopic.New(options.Client, name),
		settings: settings, changed: make(chan struct{}), slots: map[shard.ID]*slot{},
	}
	h.acceptsLoss.Store(options.AcceptLostStore)
	return h
}

// Close must come after all other calls have returned.
func (h *Host) Close() (err error) {
	h.leaveGroup()
	for _, s := range h.slots {
		err = errors.Join(err, s.close())
	}
	return err
}

// SetLayout takes that of each head of the reader's state.
func (h *Host) SetLayout(layout *shard.Layout) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if layout == nil || reflect.DeepEqual(layout, h.layout) {
		return
	}
	if h.layout != nil && h.layout.Restart != nil && layout.Restart == nil {
		h.acceptsLoss.Store(false)
	}
	close(h.changed)
	h.layout, h.changed = layout, make(chan struct{})
}

// Layout returns the last that was set, or nil.
func (h *Host) Layout() *shard.Layout {
	layout, _ := h.watchLayout()
	return layout
}

func (h *Host) watchLayout() (*shard.Layout, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.layout, h.changed
}

// awaitLayout returns false if ctx ends before the cluster has the config's shards, and a test holds.
func (h *Host) awaitLayout(ctx context.Context, holds func(*shard.Layout) bool) bool {
	for {
		layout, changed := h.watchLayout()
		if layout != nil && layout.Count == h.count && holds(layout) {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (h *Host) topic(id shard.ID) *journal.Topic {
	return journal.NewShardTopic(h.options.Client, h.name, id)
}

// CheckAccess returns an error with a remedy if an ACL would keep shards from running here.
func (h *Host) CheckAccess(ctx context.Context) error {
	if h.count == 1 {
		return nil
	}
	err := h.options.Client.CheckAccess(ctx, kafkaclient.Partition{Topic: h.log.Name()})
	if kafkaclient.NeedsPerson(err) {
		return err
	}
	return h.topic(shard.ID{Count: h.count}).CheckWriting(ctx)
}

// RunDuring runs this member's shards for as long as a function runs, and then hands them over. If one of them needs a
// person, it ends the function's context, and returns that error.
func (h *Host) RunDuring(ctx context.Context, run func(context.Context) error) error {
	if h.count == 1 {
		return run(ctx)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var failure error
	var hosting sync.WaitGroup
	hosting.Go(func() {
		defer stop()
		failure = h.run(ctx)
	})
	err := run(ctx)
	stop()
	hosting.Wait()
	return cmp.Or(failure, err)
}

func (h *Host) run(ctx context.Context) error {
	if !h.awaitLayout(ctx, func(*shard.Layout) bool { return true }) {
		return nil
	}
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	dealer := h.joinGroup(h.count)
	var slots sync.WaitGroup
	for index := range h.count {
		slots.Go(func() { stop(h.slot(shard.ID{Index: index, Count: h.count}).run(running, dealer.Group)) })
	}
	slots.Go(func() { h.removeParents(running) })
	select {
	case <-ctx.Done():
		leaving, cancel := context.WithTimeout(running, handOverTimeout)
		dealer.Leave(leaving)
		cancel()
	case <-dealer.ended:
		stop(dealer.err)
	case <-running.Done():
	}
	stop(nil)
	slots.Wait()
	h.leaveGroup()
	if err := context.Cause(running); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// dealer is this member's part in the consumer group.
type dealer struct {
	*group.Group
	stop  context.CancelFunc
	ended chan struct{}
	err   error // once it has ended
}

func (h *Host) joinGroup(count int) *dealer {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.dealer != nil {
		return h.dealer
	}
	var cached []int
	for index := range count {
		own, parent := shard.ID{Index: index, Count: count}, shard.ID{Index: index, Count: h.layout.Parents}
		if h.folders.Exists(h.folderOf(own)) || h.folders.Exists(h.folderOf(parent)) {
			cached = append(cached, index)
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	d := &dealer{stop: stop, ended: make(chan struct{}), Group: group.New(group.Options{
		Client: h.options.Client, Name: journal.ShardsTopicName(h.name, count), Member: h.options.Member, Count: count, Cached: cached, Log: h.options.Log,
	})}
	go func() {
		defer close(d.ended)
		d.err = d.Run(ctx)
	}()
	h.dealer = d
	return d
}

func (h *Host) leaveGroup() {
	h.mu.Lock()
	d := h.dealer
	h.dealer = nil
	h.mu.Unlock()
	if d != nil {
		d.stop()
		<-d.ended
	}
}

func (h *Host) slot(id shard.ID) *slot {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.slots[id] == nil {
		h.slots[id] = &slot{Host: h, id: id, own: h.topic(id), inUse: make(chan struct{}, 1), logger: h.options.Log.With("shard", id.Index)}
	}
	return h.slots[id]
}

// Statuses lists the shards that this member is dealt.
func (h *Host) Statuses() (statuses []monitor.MemberShard) {
	for index := 0; index < h.count && h.count > 1; index++ {
		if status := h.slot(shard.ID{Index: index, Count: h.count}).describe(); status.State != "" {
			statuses = append(statuses, status)
		}
	}
	return statuses
}

// IfLeads runs a function on a shard's daemon, and reports whether that runs here.
func (h *Host) IfLeads(ctx context.Context, index int, do func(context.Context, *daemon.Daemon)) bool {
	return index >= 0 && index < h.count && h.slot(shard.ID{Index: index, Count: h.count}).currentTerm().Use(ctx, do)
}

func (h *Host) folderOf(id shard.ID) string {
	return filepath.Join(h.folder, fmt.Sprintf("%d-of-%d", id.Index, id.Count))
}

// removeParents deletes the folders of earlier counts, once no child needs them.
func (h *Host) removeParents(ctx context.Context) {
	if !h.awaitLayout(ctx, func(layout *shard.Layout) bool { return layout.Begun }) {
		return
	}
	names, _ := h.folders.List(h.folder) // there is none on a member that was dealt nothing
	for _, name := range names {
		if !strings.HasSuffix(name, fmt.Sprintf("-of-%d", h.count)) {
			h.remove(filepath.Join(h.folder, name))
		}
	}
}

func (h *Host) remove(folder string) {
	if err := h.folders.Remove(folder); err != nil {
		h.options.Log.Warn("a shard's folder that is no longer needed stays", "error", err.Error())
	}
}

// rereadConfig keeps the last good config if the file has none.
func (h *Host) rereadConfig() *config.Config {
	settings, mistakes := h.options.Load("")
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(mistakes) == 0 && len(rollout.NeedsRestart(h.settings, settings)) == 0 {
		h.settings = settings
	}
	return h.settings
}

// memoryShares is how many parts the memory setting is divided into: one for each shard here, and one for the reader's state.
func (h *Host) memoryShares() int {
	h.mu.Lock()
	dealer := h.dealer
	h.mu.Unlock()
	dealt := 0
	for index := 0; index < h.count && dealer != nil; index++ {
		if duty, _ := dealer.Duty(index); duty != group.None {
			dealt++
		}
	}
	return max(dealt, 1) + 1
}
