package api

import (
	"context"

	"ecad/internal/cluster"
	"ecad/internal/daemon"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
)

// askHoldings is the reader's own question, as before a reload. The cluster chooses the member, and asks again.
var askHoldings = newQuestion("holdings", cluster.Read, func(ctx context.Context, d *daemon.Daemon, in daemon.Question) (evaluator.Holdings, error) {
	return d.Answer(ctx, in)
})

func courierOf(m *cluster.Member) cluster.Courier {
	return func(ctx context.Context, to monitor.MemberStatus, index int, in daemon.Question) (evaluator.Holdings, error) {
		return askHoldings.there(ctx, m, to, index, asked[daemon.Question]{Of: in})
	}
}
