package control

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"time"

	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/store"
	"ecad/replication"
)

// inspectPatience is how long a check waits for another command to let go of data_dir.
const inspectPatience = 2 * time.Second

// Inspect adds to a check's report what the store shows, or the warnings of the daemon that runs on it. It never makes a data_dir.
func Inspect(ctx context.Context, settings *config.Config, options daemon.Options, report *daemon.Report) {
	options.Store.Thorough = true
	err := inspect(ctx, settings, options, report)
	if damage, isDamaged := errors.AsType[*store.Damage](err); isDamaged {
		report.Problems = append(report.Problems, &replication.Problem{Severity: replication.Blocking, Cause: damage.Cause, Remedy: store.DamageRemedy})
	} else if err != nil && !errors.Is(err, ErrRunning) {
		report.Problems = append(report.Problems, &replication.Problem{
			Severity: replication.Warning, Cause: "the store was not checked: " + err.Error(), Remedy: "mend that, and run ecad check as the daemon's user",
		})
	}
}

func inspect(ctx context.Context, settings *config.Config, options daemon.Options, report *daemon.Report) error {
	dir := string(settings.DataDir)
	if Running(ctx, dir) {
		asking, cancel := context.WithTimeout(ctx, inspectPatience)
		defer cancel()
		status, err := Call[daemon.Status](asking, daemonClient(dir), http.MethodGet, "/v1/status")
		for _, warning := range status.Source.Warnings {
			report.AddProblem(&replication.Problem{Severity: replication.Warning, Cause: warning.Cause, Remedy: warning.Remedy})
		}
		return err
	}
	if !store.Exists(dir) {
		if _, err := os.ReadDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		var err error
		if settings, options, err = withStandIn(settings, options); err != nil {
			return err
		}
		defer os.RemoveAll(string(settings.DataDir))
	}
	waiting, cancel := context.WithTimeout(ctx, inspectPatience)
	defer cancel()
	owner, err := Own(waiting, settings, options, 0)
	if err != nil {
		return err
	}
	owner.Inspect(ctx, report)
	return owner.Close()
}
