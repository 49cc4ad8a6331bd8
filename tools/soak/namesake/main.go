// Command namesake is ecad run for the reference of a cluster's soak. It reads the log under its config's source.name,
// and makes actions under $NAMESAKE_OF. Ids cover the name, and no two ecads of one name can read a database at once.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"ecad/internal/api"
	"ecad/internal/api/control"
	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/provision"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "namesake:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	settings, mistakes := config.Load("ecad.yaml", os.LookupEnv)
	if len(mistakes) > 0 {
		return mistakes.Err()
	}
	options := daemon.Options{Log: slog.Default(), Load: func(string) (*config.Config, config.Errors) {
		settings, mistakes := config.Load("ecad.yaml", os.LookupEnv)
		if len(mistakes) == 0 {
			rename(settings)
		}
		return settings, mistakes
	}}
	if options.Source, err = provision.OpenSource(settings, options.Log); err != nil {
		return err
	}
	rename(settings)
	owner, err := control.Own(ctx, settings, options, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, owner.Close()) }()
	listener, err := net.Listen("tcp", settings.Listen.Value)
	if err != nil {
		return err
	}
	defer api.Serve(listener, owner.Handler, options.Log)()
	return owner.Run(ctx)
}

func rename(settings *config.Config) { settings.Source.Name.Value = os.Getenv("NAMESAKE_OF") }
