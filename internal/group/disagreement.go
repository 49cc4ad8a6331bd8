package group

import (
	"context"
	"fmt"
	"time"

	"ecad/replication"
)

// disagree handles the coordinator's refusal of this member's protocol. It returns the problem only once the refusals
// have outlasted a session: until then the others may be members that were killed before the count was changed.
func (g *Group) disagree(ctx context.Context, refusedSince time.Time) error {
	g.lock()
	hasLasted := time.Since(refusedSince) > g.session.timeout()+margin
	g.mu.Unlock()
	problem := g.describeDisagreement(ctx)
	g.resign(ctx, problem.Cause) // an id that was given out and is not used would hold up the others' rounds
	if hasLasted {
		return problem
	}
	return nil
}

func (g *Group) describeDisagreement(ctx context.Context) *replication.Problem {
	ctx, cancel := context.WithTimeout(ctx, beatTimeout)
	defer cancel()
	name, _ := g.options.Client.GroupProtocol(ctx, g.options.Name) // without it, the message is only less exact
	version, count, isEcad := parseProtocol(name)
	theirs := "another number"
	switch {
	case name != "" && !isEcad:
		return &replication.Problem{
			Cause:  fmt.Sprintf("another application uses the Kafka group %s, with the protocol %q", g.options.Name, name),
			Remedy: "give that application another group.id, or ecad another source.name",
		}
	case isEcad && version != formatVersion:
		return &replication.Problem{
			Cause: fmt.Sprintf("member %s speaks version %d of the protocol of the group %s, and the running members version %d",
				g.options.Member, formatVersion, g.options.Name, version),
			Remedy: "stop all members, then start them with one release of ecad",
		}
	case isEcad && count != g.options.Count:
		theirs = fmt.Sprint(count)
	}
	return &replication.Problem{
		Cause:  fmt.Sprintf("member %s has shards: %d, but the running members of the group %s have %s", g.options.Member, g.options.Count, g.options.Name, theirs),
		Remedy: "give every member the same cluster.shards; to raise it, stop all members first",
	}
}
