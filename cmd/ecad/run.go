package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"ecad/internal/api"
	"ecad/internal/api/control"
	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/memory"
)

// daemonTimeout lets a restart overlap the daemon that it replaces.
const daemonTimeout = 5 * time.Second

const resetChangedUsage = "discard the state of changed or removed rules that this config cannot take over, but never queued actions"

func (a *app) runCommand() *cobra.Command {
	var untilCaughtUp, resetChanged bool
	var timeout string
	var gaps []string
	command := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon",
		Long: `Reads the log, evaluates the rules and delivers their actions. SIGTERM stops it cleanly, and SIGHUP reloads the
config. It reconnects by itself, and stops with status 1 only for what needs a person, such as a gap in the log.`,
		Example: `  ecad run
  ecad run --reset-changed
  ecad run --until-caught-up --timeout 5m`,
		Args: takesNothing,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, options := command.Context(), a.options()
			options.UntilCaughtUp, options.ResetChanged, options.MeasureMemory = untilCaughtUp, resetChanged, memory.Measure
			if !untilCaughtUp { // a job that is cut short must say so
				options.Exit = func() { os.Exit(0) }
			}
			for _, gap := range gaps {
				switch gap {
				case "log":
					options.AcceptLogGap = true
				case "store":
					options.AcceptLostStore = true
				default:
					return usagef("--accept-gap must be log or store, not %q", gap)
				}
			}
			if command.Flags().Changed("timeout") {
				limit, err := config.ParseDuration(timeout)
				if err != nil || limit <= 0 || !untilCaughtUp {
					return usagef("--timeout takes a duration such as 30s or 5m, and goes with --until-caught-up")
				}
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, limit)
				defer cancel()
				options.HasTimeout = true
			}
			err := a.run(ctx, options)
			if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return fmt.Errorf("timed out after %s: %w", timeout, err)
			}
			return err
		},
	}
	flags := command.Flags()
	flags.BoolVar(&untilCaughtUp, "until-caught-up", false, "exit once all that was committed before the start is delivered")
	flags.StringVar(&timeout, "timeout", "", "with --until-caught-up, exit 1 after this `DURATION`")
	flags.BoolVar(&resetChanged, "reset-changed", false, resetChangedUsage)
	flags.StringSliceVar(&gaps, "accept-gap", nil, "go on although changes are gone (log), or although data_dir is new, lost or damaged (store); one `KIND` or both")
	_ = command.RegisterFlagCompletionFunc("accept-gap", cobra.FixedCompletions([]string{"log", "store"}, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func (a *app) run(ctx context.Context, options daemon.Options) (err error) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	if options.Plan, err = a.load(ctx); err != nil {
		return err
	}
	settings := options.Plan.Config
	owner, err := control.Own(ctx, settings, options, daemonTimeout)
	if err != nil {
		return err
	}
	options.Plan = nil // the start frees it
	defer func() { err = errors.Join(err, owner.Close()) }()
	memory.Govern(func() int64 { return owner.Config().MemoryLimit() }) // a reload may change copy_cache
	if err := owner.Serve(options); err != nil {
		return err
	}
	if address := settings.Listen.Value; address != config.ListenOff {
		listener, err := net.Listen("tcp", address)
		if err == nil {
			owner.Listening(listener.Addr().(*net.TCPAddr))
			defer api.Serve(listener, api.Guard(owner.Handler, owner.Config), a.log)()
		} else if !options.UntilCaughtUp { // a job that ends can do without
			return fmt.Errorf("%w; set listen to a free address, or to off", err)
		}
	}
	defer reloadAtEach(ctx, hangups, owner.Reload)()
	return owner.Run(ctx)
}

// maxReloads is one that waits for the log or for a sink, and the one that may end that wait.
const maxReloads = 2

func reloadAtEach(ctx context.Context, signals <-chan os.Signal, reload func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var reloading sync.WaitGroup
	for range maxReloads {
		reloading.Go(func() {
			for {
				select {
				case <-signals:
					reload(ctx)
				case <-ctx.Done():
					return
				}
			}
		})
	}
	return func() {
		cancel()
		reloading.Wait()
	}
}
