package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"ecad/internal/api"
	"ecad/internal/cluster"
	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/store"
)

const (
	lockPoll = 20 * time.Millisecond
	// lockTimeout outlasts another command, and a daemon that is starting or stopping.
	lockTimeout = time.Minute
)

// ErrRunning means that a daemon has the data_dir.
var ErrRunning = errors.New("another ecad is running on it")

// Node is an open data_dir: a cluster.Member, whose methods these are, or a daemon by itself.
type Node interface {
	Config() *config.Config
	Listening(*net.TCPAddr)
	Run(context.Context) error
	Reload(context.Context)
	Use(context.Context, cluster.Purpose, func(context.Context, *daemon.Daemon) error) error
	Close() error
}

// lone is the Node of a config without cluster.
type lone struct{ *daemon.Daemon }

func (lone) Listening(*net.TCPAddr) {}

func (l lone) Reload(ctx context.Context) { _, _ = l.Rollout.Reload(ctx) } // it logs the outcome

func (l lone) Use(ctx context.Context, _ cluster.Purpose, do func(context.Context, *daemon.Daemon) error) error {
	return do(ctx, l.Daemon)
}

// Owner is this process's hold on a data_dir.
type Owner struct {
	Node
	Handler     http.Handler
	judge       api.Judge
	stopServing func()
}

func open(settings *config.Config, options daemon.Options) (*Owner, error) {
	if settings.Cluster != nil {
		m, err := cluster.Open(settings, cluster.Options{Options: options})
		if err != nil {
			return nil, err
		}
		return &Owner{Node: m, Handler: api.MemberHandler(m), judge: api.MemberJudge(m)}, nil
	}
	d, err := daemon.Open(settings, options)
	if err != nil {
		return nil, err
	}
	return &Owner{Node: lone{d}, Handler: api.Handler(d), judge: d.Rollout.JudgeFile}, nil
}

// Own opens the config's data_dir, waiting for other commands. It waits for a daemon only so long.
func Own(ctx context.Context, settings *config.Config, options daemon.Options, daemonTimeout time.Duration) (*Owner, error) {
	dir, began := string(settings.DataDir), time.Now()
	for {
		owner, err := open(settings, options)
		switch {
		case !errors.Is(err, store.ErrLocked):
			return owner, err
		case time.Since(began) >= daemonTimeout && Running(ctx, dir):
			return nil, fmt.Errorf("data_dir %s is locked: %w; stop that one, or give this one its own data_dir", dir, ErrRunning)
		case time.Since(began) >= lockTimeout || ctx.Err() != nil:
			return nil, fmt.Errorf("%w; try again when it has finished", err)
		}
		time.Sleep(lockPoll)
	}
}

// Serve lets other commands in through the socket.
func (o *Owner) Serve(options daemon.Options) error {
	dir := string(o.Config().DataDir)
	listener, err := listen(dir)
	if err != nil {
		return err
	}
	stop := api.Serve(listener, api.WithLocalRoutes(o.judge, o.Handler), options.Log)
	o.stopServing = func() {
		os.Remove(filepath.Join(dir, store.SocketFile))
		stop()
	}
	return nil
}

// Close frees the data_dir.
func (o *Owner) Close() error {
	if o.stopServing != nil {
		o.stopServing()
	}
	return o.Node.Close()
}
