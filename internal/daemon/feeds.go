package daemon

import (
	"context"

	"ecad/internal/evaluator/loop"
)

// awaitFeeds returns once the feeds are read up to their present ends, or with why some cannot be.
func (d *Daemon) awaitFeeds(ctx context.Context) error {
	patience := JobTimeout
	if d.options.HasTimeout {
		patience = 0
	}
	err := d.Feeds.Await(ctx, patience)
	if err == nil || ctx.Err() != nil {
		return nil
	}
	return loop.Failure{Err: err}
}
