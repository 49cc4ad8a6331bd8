// Command ecad evaluates event-condition-action rules on a database's commit log.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/spf13/cobra"

	"ecad/internal/api"
	"ecad/internal/config"
	"ecad/internal/remedy"
)

// Exit statuses.
const (
	exitFailure = 1
	exitUsage   = 2
)

// beforeExit is set by profile.go.
var beforeExit = func() {}

func main() {
	status := execute(os.Args[1:])
	beforeExit()
	os.Exit(status)
}

func execute(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills, which is safe too

	a := &app{}
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[reported](err); ok {
		return int(status)
	}
	if mistakes, ok := errors.AsType[config.Errors](err); ok {
		fmt.Fprintln(os.Stderr, mistakes.Err())
		return exitUsage
	}
	problem, refused := errors.AsType[*api.Problem](err)
	if refused && problem.Status == http.StatusUnprocessableEntity {
		fmt.Fprintln(os.Stderr, err)
		return exitUsage
	}
	if cannotConnect(err) {
		err = remedy.Add(err, "see that the database is up and that its URL is right")
	}
	fmt.Fprintln(os.Stderr, "ecad:", err)
	if _, misused := errors.AsType[usageError](err); misused || !a.running {
		fmt.Fprintf(os.Stderr, "see: %s --help\n", command.CommandPath())
		return exitUsage
	}
	if refused && (problem.Status == http.StatusBadRequest || problem.Status == http.StatusNotFound) {
		return exitUsage
	}
	return exitFailure
}

// cannotConnect reports a failure to reach a database. The daemon's socket is a Unix one.
func cannotConnect(err error) bool {
	_, isPostgres := errors.AsType[*pgconn.ConnectError](err)
	failure, ok := errors.AsType[*net.OpError](err)
	return isPostgres || ok && failure.Op == "dial" && failure.Net != "unix"
}

// reported is the exit status of a command that has said what is wrong.
type reported int

func (r reported) Error() string { return fmt.Sprintf("exit status %d", int(r)) }

type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

const (
	writingGroup   = "writing"
	runningGroup   = "running"
	operatingGroup = "operating"
)

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "ecad",
		Short: "Rules on a database's commit log, with actions to Kafka and webhooks",
		Long: `ecad tails a Postgres or MySQL commit log, computes each transaction's net effect, evaluates the
rules of a YAML file in commit order, and delivers their actions to Kafka, webhooks or files.

Exit status: 0 success, 1 failure at run time, 2 bad usage or bad config.`,
		Example: `  ecad init postgres://user:password@localhost/shop
  ecad setup
  ecad run`,
		Version: version(), SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: a.begin,
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&a.file, "config", "c", "ecad.yaml", "the config `FILE`")
	flags.BoolVar(&a.json, "json", false, "print JSON, for scripts; logs too")
	flags.StringVar(&a.logLevel, "log-level", "info", "the least `LEVEL` that is logged: debug, info, warn or error")
	_ = root.MarkPersistentFlagFilename("config", "yaml", "yml")
	group := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, command := range commands {
			command.GroupID = id
			root.AddCommand(command)
		}
	}
	group(writingGroup, "Writing rules:",
		a.initCommand(),
		a.checkCommand(),
		a.testCommand(),
		a.tailCommand(),
		a.schemaCommand(),
	)
	group(runningGroup, "Running:",
		a.setupCommand(),
		a.runCommand(),
		a.teardownCommand(),
	)
	group(operatingGroup, "Operating, with the daemon running or not:",
		a.statusCommand(),
		a.reloadCommand(),
		a.pauseCommand(true),
		a.pauseCommand(false),
		a.dlqCommand(),
		a.backfillCommand(),
		a.replayCommand(),
		a.resetCommand(),
	)
	root.AddCommand(a.versionCommand())
	return root
}
