package feeds

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"ecad/internal/config"
	"ecad/internal/remedy"
)

// gap means that Kafka no longer has what a feed would read next.
type gap string

func (g gap) Error() string { return string(g) }

func isGap(err error) bool { return errors.As(err, new(gap)) }

var errFewerPartitions = errors.New("a broker lists fewer partitions than the topic has had")

// isOfAnother reports whether the topic has been made anew. Without ids, only a loss of partitions shows that.
func (b *bookmark) isOfAnother(topic survey) bool {
	if b.TopicID != "" && topic.id != "" {
		return b.TopicID != topic.id
	}
	return len(topic.partitions) < len(b.offsets)
}

// follow takes in what is new in a topic, and returns why the feed cannot go on there, if it cannot. The survey must be
// later than the bookmark. A new partition is read from offset 0, so what has expired from it unread is a gap too.
func (b *bookmark) follow(id config.FeedID, topic survey) error {
	accept := "run: ecad reset feed " + id.Event
	switch {
	case b.isOfAnother(topic):
		return &remedy.Error{
			Cause:  gap("the topic was deleted and recreated, or these brokers are another cluster's; records of the former topic may be unread"),
			Remedy: "correct the brokers; or to read this topic from its start, " + accept,
		}
	case len(topic.partitions) < len(b.offsets):
		return errFewerPartitions
	case len(b.offsets) == 0:
		b.Incarnation = topic.id
	}
	b.TopicID = cmp.Or(b.TopicID, topic.id)
	b.offsets = append(b.offsets, make([]int64, len(topic.partitions)-len(b.offsets))...)
	var losses []string
	for partition, bounds := range topic.partitions {
		offset := b.offsets[partition]
		end, hasShrunk := b.Shrunk[partition]
		if offset > bounds.End && (!hasShrunk || bounds.End < end) {
			if b.Shrunk == nil {
				b.Shrunk = map[int]int64{}
			}
			b.Shrunk[partition], end, hasShrunk = bounds.End, bounds.End, true
		}
		if hasShrunk {
			losses = append(losses, fmt.Sprintf("partition %d was cut back to offset %d or recreated, after ecad had read up to %d", partition, end, offset))
		} else if offset < bounds.Start {
			losses = append(losses, fmt.Sprintf("partition %d was truncated: offsets %d to %d are gone unread", partition, offset, bounds.Start-1))
		}
	}
	if len(losses) == 0 {
		return nil
	}
	const maxShown = 3
	if len(losses) > maxShown {
		losses = append(losses[:maxShown], fmt.Sprintf("%d more partitions have gaps", len(losses)-maxShown))
	}
	return &remedy.Error{Cause: gap(strings.Join(losses, "; ")), Remedy: "to go on with the records that are left, " + accept}
}

// acceptGap moves the offsets to the first records that are left and not raised yet. Call it after follow.
func (b *bookmark) acceptGap(topic survey) {
	if b.isOfAnother(topic) {
		*b = bookmark{TopicID: topic.id, Incarnation: cmp.Or(topic.id, rand.Text()), offsets: make([]int64, len(topic.partitions))}
	}
	for partition, end := range b.Shrunk {
		if b.offsets[partition] = end; topic.id == "" { // it has most likely been recreated
			b.offsets[partition] = 0
		}
		b.Incarnation = rand.Text() // other records will come at offsets that actions have been named after
	}
	b.Shrunk = nil
	for partition, bounds := range topic.partitions {
		b.offsets[partition] = max(b.offsets[partition], bounds.Start)
	}
}
