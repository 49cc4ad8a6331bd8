// Command faultydisk is ecad run on a simulated disk, which loses power at SIGUSR1 and is full from SIGUSR2 on. It
// then puts what the disk would hold into the real data_dir, and exits with status 1. Its argument is a seed.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"ecad/internal/testing/faultydisk"

	"ecad/internal/api"
	"ecad/internal/api/control"
	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/store"
)

// syncTime is long, so that the power mostly fails while something is written but not yet synced.
const syncTime = 40 * time.Millisecond

func main() {
	fmt.Fprintln(os.Stderr, "faultydisk:", run())
	os.Exit(2)
}

func run() error {
	seed, err := strconv.ParseUint(os.Args[len(os.Args)-1], 10, 64)
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(seed, 0))
	load := func(string) (*config.Config, config.Errors) { return config.Load("ecad.yaml", os.LookupEnv) }
	settings, mistakes := load("")
	if len(mistakes) > 0 {
		return mistakes.Err()
	}
	dir := filepath.Join(string(settings.DataDir), "store")
	d, err := faultydisk.Load(dir)
	if err != nil {
		return err
	}
	var ending sync.Mutex
	d.BeforeSync = func(string, int64) { time.Sleep(syncTime) }
	d.AfterSync = func() { // it never returns once the power is off, so that nobody acts on a sync that the copy has missed
		ending.Lock()
		defer ending.Unlock()
	}
	end := func(cause string, unsyncedPercent int) {
		ending.Lock()
		left := d.AfterPowerLoss(unsyncedPercent, random)
		removed := os.RemoveAll(dir)
		_, copied := vfs.Clone(left, vfs.Default, dir, dir)
		if err := errors.Join(removed, copied); err != nil {
			panic(err)
		}
		fmt.Fprintln(os.Stderr, "ecad:", cause)
		os.Exit(1)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		if <-signals == syscall.SIGUSR1 {
			end("the power is off", 50*random.IntN(2))
		}
		d.Full.Store(true)
	}()

	options := daemon.Options{Load: load, Log: slog.Default(), Store: store.Options{FS: d, Fatal: func(err error) { end(err.Error(), 100) }}}
	owner, err := control.Own(context.Background(), settings, options, 0)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", settings.Listen.Value)
	if err != nil {
		return err
	}
	api.Serve(listener, owner.Handler, options.Log)
	return owner.Run(context.Background())
}
