package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"ecad/internal/api"
	"ecad/internal/cluster"
	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/monitor"
	"ecad/internal/provision"
	"ecad/internal/rollout"
	"ecad/internal/store"
	"ecad/replication"
)

// inspectTimeout is how long a check waits for another command to let go of data_dir.
const inspectTimeout = 2 * time.Second

// Inspect adds to a check's report what the store shows, or the warnings of the daemon that runs on it. It never makes a data_dir.
func Inspect(ctx context.Context, settings *config.Config, options daemon.Options, deploy rollout.Deploy, report *provision.Report) {
	if capacity := store.Capacity(string(settings.DataDir), settings.Budget()); capacity < int64(settings.MaxOutbox) {
		report.AddProblem(&replication.Problem{
			Severity: replication.Warning,
			Cause: fmt.Sprintf("max_outbox is %s, but the disk of data_dir has room for %s, so reading may stop sooner while a sink is down",
				humanize.IBytes(uint64(settings.MaxOutbox)), humanize.IBytes(uint64(capacity))),
			Remedy: "give data_dir a larger disk, or set a max_outbox that fits",
		})
	}
	options.Store.Thorough, options.Plan = true, report.Plan
	err := inspect(ctx, settings, options, deploy, report)
	if damage, isDamaged := errors.AsType[*store.Damage](err); isDamaged {
		report.Problems = append(report.Problems, &replication.Problem{Severity: replication.Blocking, Cause: damage.Cause, Remedy: store.DamageRemedy})
	} else if problem, isProblem := errors.AsType[*replication.Problem](err); isProblem {
		report.RuleOutSetup()
		report.AddProblem(problem)
	} else if _, isUnusable := errors.AsType[unusable](err); isUnusable {
		report.AddProblem(&replication.Problem{Cause: err.Error(), Remedy: "mend that, or set data_dir to another folder"})
	} else if err != nil && !errors.Is(err, ErrRunning) {
		report.Problems = append(report.Problems, &replication.Problem{
			Severity: replication.Warning, Cause: "the store was not checked: " + err.Error(), Remedy: "mend that, and run ecad check as the daemon's user",
		})
	}
}

// unusable is the error of a data_dir that no start could open.
type unusable struct{ error }

func (u unusable) Unwrap() error { return u.error }

// asUnusable leaves alone an error that may not be the daemon's: that runs later, and perhaps as another user.
func asUnusable(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, store.ErrLocked) || errors.Is(err, ErrRunning) {
		return err
	}
	return unusable{err}
}

func inspect(ctx context.Context, settings *config.Config, options daemon.Options, deploy rollout.Deploy, report *provision.Report) error {
	dir := string(settings.DataDir)
	if Running(ctx, dir) {
		return askDaemon(ctx, settings, deploy, report)
	}
	hasStore := store.Exists(dir)
	if !hasStore {
		if _, err := os.ReadDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return asUnusable(err)
		}
		var err error
		if settings, options, err = withTemporaryDataDir(settings, options); err != nil {
			return err
		}
		defer os.RemoveAll(string(settings.DataDir))
	}
	active, mayRun := activeMember(ctx, settings, options.Log)
	if active != nil {
		if _, err := addWarnings(ctx, active, report); err != nil {
			return err
		}
	}
	waiting, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	owner, err := Own(waiting, settings, options, 0)
	if err != nil {
		return asUnusable(err)
	}
	if hasStore && !mayRun { // else the daemon is on another machine, or has the address already
		checkListen(settings, report)
	}
	err = owner.Use(ctx, cluster.Read, func(ctx context.Context, d *daemon.Daemon) error {
		return d.Rollout.Inspect(ctx, deploy, !mayRun, report)
	})
	return errors.Join(err, owner.Close())
}

// checkListen needs data_dir's lock, which keeps it from taking the address from under a start.
func checkListen(settings *config.Config, report *provision.Report) {
	if settings.Listen.Value == config.ListenOff {
		return
	}
	if listener, err := net.Listen("tcp", settings.Listen.Value); err != nil {
		report.AddProblem(&replication.Problem{Cause: err.Error(), Remedy: "set listen to a free address, or to off"})
	} else {
		listener.Close()
	}
}

func addWarnings(ctx context.Context, client *Client, report *provision.Report) (monitor.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, provision.ProbeTimeout)
	defer cancel()
	status, err := Call[monitor.Status](ctx, client, http.MethodGet, "/v1/status")
	for _, warning := range status.Source.Warnings {
		report.AddProblem(&replication.Problem{Severity: replication.Warning, Cause: warning.Cause, Remedy: warning.Remedy})
	}
	report.HasHeldFeeds = report.HasHeldFeeds || slices.ContainsFunc(status.Feeds, func(feed monitor.FeedStatus) bool { return feed.State == monitor.FeedGap })
	return status, err
}

func askDaemon(ctx context.Context, settings *config.Config, deploy rollout.Deploy, report *provision.Report) error {
	ctx, cancel := context.WithTimeout(ctx, provision.ProbeTimeout)
	defer cancel()
	client := daemonClient(string(settings.DataDir))
	status, err := addWarnings(ctx, client, report)
	if err != nil {
		return err
	}
	if status.Source.BusySeconds > 0 {
		return errors.New("the daemon's rules are in a long step; see ecad status")
	}
	path, err := filepath.Abs(settings.At.File)
	if err != nil {
		return err
	}
	query := fmt.Sprintf("?config=%s&reset_changed=%t&restart=%t", url.QueryEscape(path), deploy.ResetChanged, deploy.Restart)
	verdict, err := Call[provision.Verdict](ctx, client, http.MethodGet, api.VerdictPath+query)
	if problem, ok := errors.AsType[*api.Problem](err); ok && problem.Status == http.StatusNotFound {
		return askEarlierRelease(ctx, client, query, report)
	} else if err != nil {
		return err
	}
	if deploy.Restart && verdict.Source != provision.SourceOf(settings) { // the next process will not see what this daemon sees
		report.AddProblem(&replication.Problem{
			Severity: replication.Warning,
			Cause:    "the stored state was not judged: the running daemon has another source, or cannot load this config in its environment",
			Remedy:   "to have it judged, stop the daemon and run ecad check again",
		})
		return nil
	}
	for _, found := range []config.Errors{verdict.Mistakes, verdict.Doubts} {
		for i := range found {
			if inFolder, isInside := strings.CutPrefix(found[i].At.File, filepath.Dir(path)+string(filepath.Separator)); isInside {
				found[i].At.File = filepath.Join(filepath.Dir(settings.At.File), inFolder)
			}
		}
	}
	report.ApplyVerdict(verdict)
	return nil
}

// askEarlierRelease only warns. Such a daemon is about to be replaced, and refuses every key that is new to it.
func askEarlierRelease(ctx context.Context, client *Client, query string, report *provision.Report) error {
	refusals, err := Call[config.Errors](ctx, client, http.MethodGet, api.RefusalsPath+query)
	for _, refusal := range refusals {
		report.Doubts.Add(refusal.At, "the running daemon, which is an earlier release, would refuse this: %s", refusal.Message)
	}
	return err
}
