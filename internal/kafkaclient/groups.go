package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/deletegroups"
	"github.com/segmentio/kafka-go/protocol/describegroups"
	"github.com/segmentio/kafka-go/protocol/heartbeat"
	"github.com/segmentio/kafka-go/protocol/joingroup"
	"github.com/segmentio/kafka-go/protocol/leavegroup"
	"github.com/segmentio/kafka-go/protocol/syncgroup"

	"ecad/internal/remedy"
)

// maxJoinWait is long, since a coordinator holds a join back for as long as it waits for other members. The caller's
// context says when to give up.
const maxJoinWait = 10 * time.Minute

// Membership names a member of a consumer group, in one generation of that group.
type Membership struct {
	Group      string
	Protocol   string // the coordinator refuses a member whose protocol differs from the others'
	ID         string // given by the coordinator; empty before the first join
	Generation int32
}

// Join is what a member tells the coordinator when it joins.
type Join struct {
	SessionTimeout   time.Duration // how long it may be silent
	RebalanceTimeout time.Duration // how long it may take to join again
	Metadata         []byte        // for the group's leader
}

// Joined is a new generation of a group.
type Joined struct {
	Membership
	// Metadata has every member's, by id, if this one is the leader and so must assign. Otherwise it is empty.
	Metadata map[string][]byte
}

// JoinGroup returns once all members have joined or expired. A new member fails with MemberIDRequired, and is to join
// again under the ID that comes with that error.
func (c *Client) JoinGroup(ctx context.Context, member Membership, join Join) (Joined, error) {
	reply, err := askCoordinator(ctx, c, member.Group, "Read", &joingroup.Request{
		GroupID: member.Group, MemberID: member.ID, ProtocolType: consumerProtocol,
		SessionTimeoutMS: int32(join.SessionTimeout.Milliseconds()), RebalanceTimeoutMS: int32(join.RebalanceTimeout.Milliseconds()),
		Protocols: []joingroup.RequestProtocol{{Name: member.Protocol, Metadata: wrapUserData(join.Metadata)}},
	}, func(reply *joingroup.Response) int16 { return reply.ErrorCode })
	joined := Joined{Membership: member}
	if HasCode(err, kafkago.MemberIDRequired) {
		joined.ID = reply.MemberID
	}
	if err != nil {
		return joined, err
	}
	joined.ID, joined.Generation, joined.Metadata = reply.MemberID, reply.GenerationID, map[string][]byte{}
	for _, other := range reply.Members {
		joined.Metadata[other.MemberID] = unwrapUserData(other.Metadata)
	}
	return joined, nil
}

// SyncGroup returns a member's assignment, once the leader has sent them all. Only the leader passes any, by members' ids.
func (c *Client) SyncGroup(ctx context.Context, member Membership, assignments map[string][]byte) ([]byte, error) {
	request := &syncgroup.Request{
		GroupID: member.Group, MemberID: member.ID, GenerationID: member.Generation, ProtocolType: consumerProtocol, ProtocolName: member.Protocol,
	}
	for id, assignment := range assignments {
		request.Assignments = append(request.Assignments, syncgroup.RequestAssignment{MemberID: id, Assignment: wrapUserData(assignment)})
	}
	reply, err := askCoordinator(ctx, c, member.Group, "Read", request, func(reply *syncgroup.Response) int16 { return reply.ErrorCode })
	if err != nil {
		return nil, err
	}
	return unwrapUserData(reply.Assignments), nil
}

// Heartbeat renews a member's session. It has done so too if it fails with RebalanceInProgress.
func (c *Client) Heartbeat(ctx context.Context, member Membership) error {
	_, err := askCoordinator(ctx, c, member.Group, "Read", &heartbeat.Request{GroupID: member.Group, MemberID: member.ID, GenerationID: member.Generation},
		func(reply *heartbeat.Response) int16 { return reply.ErrorCode })
	return err
}

// LeaveGroup ends a member's session, unless it has ended.
func (c *Client) LeaveGroup(ctx context.Context, member Membership) error {
	request := &leavegroup.Request{GroupID: member.Group, Members: []leavegroup.RequestMember{{MemberID: member.ID}}}
	_, err := askCoordinator(ctx, c, member.Group, "Read", request, func(reply *leavegroup.Response) int16 {
		if reply.ErrorCode == 0 && len(reply.Members) > 0 {
			return reply.Members[0].ErrorCode
		}
		return reply.ErrorCode
	})
	if HasCode(err, kafkago.UnknownMemberId) {
		return nil
	}
	return err
}

// GroupProtocol returns the protocol of a group's members. It may be empty while they rebalance.
func (c *Client) GroupProtocol(ctx context.Context, group string) (name string, err error) {
	_, err = askCoordinator(ctx, c, group, "Describe", &describegroups.Request{Groups: []string{group}}, func(reply *describegroups.Response) (code int16) {
		for _, described := range reply.Groups {
			name, code = described.ProtocolData, described.ErrorCode
		}
		return code
	})
	return name, err
}

// DeleteGroup deletes a group if it exists. It fails with NonEmptyGroup while the group has members.
func (c *Client) DeleteGroup(ctx context.Context, group string) (deleted bool, err error) {
	_, err = askCoordinator(ctx, c, group, "Delete and Describe", &deletegroups.Request{GroupIDs: []string{group}}, func(reply *deletegroups.Response) (code int16) {
		for _, outcome := range reply.Responses {
			code = outcome.ErrorCode
		}
		return code
	})
	if HasCode(err, kafkago.GroupIdNotFound) {
		return false, nil
	}
	return err == nil, err
}

// askCoordinator retries a request until a group's coordinator gives its verdict. Needs names the ACL operations that it takes.
func askCoordinator[Reply protocol.Message](ctx context.Context, c *Client, group, needs string, request protocol.Message, codeOf func(Reply) int16) (reply Reply, err error) {
	var verdict error
	err = c.call(ctx, destination{routeKey: routeKey{group: group}}, 0, func(ctx context.Context, coordinator Address) error {
		message, err := c.roundTrip(ctx, coordinator, request)
		if err != nil {
			return err
		}
		reply = message.(Reply)
		if verdict = codeError(codeOf(reply), ""); verdict != nil && isRetriable(verdict) {
			return verdict
		}
		return nil // a verdict, such as that of a rebalance, is no reason to look for another coordinator
	})
	if err == nil {
		err = verdict
	}
	return reply, explainGroup(err, group, needs)
}

// explainGroup names the group in an error, and adds the remedy if there is one.
func explainGroup(err error, group, needs string) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("group %s: %w", group, err)
	switch code, _ := errors.AsType[kafkago.Error](err); code {
	case kafkago.GroupAuthorizationFailed:
		return withRemedy(err, fmt.Sprintf("grant ecad's Kafka user %s on the group %s", needs, group))
	case kafkago.GroupMaxSizeReached:
		return withRemedy(err, "raise group.max.size on the brokers, or run fewer members")
	case kafkago.NonEmptyGroup:
		return &remedy.Error{Cause: err, OneLine: true, Remedy: "stop its members; one that was killed counts until its session has expired, some seconds later"}
	case kafkago.GroupCoordinatorNotAvailable: // it may also be starting, so this need not last
		return &remedy.Error{Cause: err, OneLine: true, Remedy: "if that lasts, see that the brokers are up; with fewer than three, lower their offsets.topic.replication.factor"}
	}
	return operation{}.explain(err)
}
