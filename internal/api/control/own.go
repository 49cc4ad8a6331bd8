package control

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"ecad/internal/api"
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

// Owner is this process's hold on a data_dir.
type Owner struct {
	*daemon.Daemon
	Handler     http.Handler
	stopServing func()
}

// Own opens the config's data_dir, waiting for other commands. It waits for a daemon only so long.
func Own(ctx context.Context, settings *config.Config, options daemon.Options, daemonTimeout time.Duration) (*Owner, error) {
	dir, began := string(settings.DataDir), time.Now()
	for {
		d, err := daemon.Open(settings, options)
		switch {
		case err == nil:
			return &Owner{Daemon: d, Handler: api.Handler(d)}, nil
		case !errors.Is(err, store.ErrLocked):
			return nil, err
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
	stop := api.Serve(listener, api.WithLocalRoutes(o.Daemon, o.Handler), options.Log)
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
	return o.Daemon.Close()
}
