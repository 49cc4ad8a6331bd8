package daemon

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"ecad/internal/monitor"
)

// overMemory is nil unless ecad needs clearly more than its limit. Full caches bring it close.
func overMemory(needed, limit int64) *monitor.Warning {
	if needed <= limit+limit/16 {
		return nil
	}
	return &monitor.Warning{
		Cause: fmt.Sprintf("ecad needs %s, which is more than its memory of %s: the config, subscriptions, large values and requests in flight cannot spill to disk",
			humanize.IBytes(uint64(needed)), humanize.IBytes(uint64(limit))),
		Remedy: "if this lasts, raise memory and the container's limit; with many sinks, a lower max_in_flight also helps",
	}
}

// logMemory leaves a trace in case the system then kills ecad. loggedAt keeps it to one line an hour.
func (d *Daemon) logMemory(loggedAt *time.Time) {
	if d.options.MeasureMemory == nil || time.Since(*loggedAt) < time.Hour {
		return
	}
	if warning := overMemory(d.options.MeasureMemory().Needed, d.Config().MemoryLimit()); warning != nil {
		*loggedAt = time.Now()
		d.options.Log.Warn(warning.Cause, "fix", warning.Remedy)
	}
}
