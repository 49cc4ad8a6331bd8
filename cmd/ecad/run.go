package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"ecad/internal/api"
	"ecad/internal/api/control"
	"ecad/internal/config"
	"ecad/internal/daemon"
)

// daemonPatience lets a restart overlap the daemon that it replaces.
const daemonPatience = 5 * time.Second

func (a *app) runCommand() *cobra.Command {
	var untilCaughtUp bool
	var timeout string
	var gaps []string
	command := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon",
		Long: `Reads the log, evaluates the rules and delivers their actions. SIGTERM stops it cleanly, and SIGHUP reloads the
config. It reconnects by itself, and stops with status 1 only for what needs a person, such as a gap in the log.`,
		Example: `  ecad run
  ecad run --until-caught-up --timeout 5m`,
		Args: takesNothing,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, options := command.Context(), a.options()
			options.UntilCaughtUp = untilCaughtUp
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
				options.Patient = true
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
	flags.StringSliceVar(&gaps, "accept-gap", nil, "go on although changes are gone (log), or although data_dir is new, lost or damaged (store); one `KIND` or both")
	_ = command.RegisterFlagCompletionFunc("accept-gap", cobra.FixedCompletions([]string{"log", "store"}, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func (a *app) run(ctx context.Context, options daemon.Options) (err error) {
	tuneCollector()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	settings, err := a.load(ctx)
	if err != nil {
		return err
	}
	owner, err := control.Own(ctx, settings, options, daemonPatience)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, owner.Close()) }()
	if err := owner.Serve(options); err != nil {
		return err
	}
	if address := settings.Listen.Value; address != config.ListenOff {
		listener, err := net.Listen("tcp", address)
		if err == nil {
			defer api.Serve(listener, api.Guard(owner.Handler, owner.Config), a.log)()
		} else if !options.UntilCaughtUp { // a job that ends can do without
			return fmt.Errorf("%w; set listen to a free address, or to off", err)
		}
	}
	reloads, stop := context.WithCancel(ctx)
	reloaded := make(chan struct{})
	defer func() { stop(); <-reloaded }()
	go func() {
		defer close(reloaded)
		for {
			select {
			case <-hangups:
				_, _ = owner.Reload(reloads) // it logs the outcome
			case <-reloads.Done():
				return
			}
		}
	}()
	return owner.Run(ctx)
}
