// Package firststart says where an empty store may begin in the log. It alone tells a first start from a lost store.
package firststart

import (
	"context"

	"ecad/change"
	"ecad/replication"
)

// Kind is what the server shows of earlier readers under this source name.
type Kind uint8

// The kinds.
const (
	// Untracked means that the server keeps no position, so a first start and a lost store look alike.
	Untracked Kind = iota
	// NoSlot means that there has been no reader.
	NoSlot
	// HalfMade is a slot that this store was making when it was cut off.
	HalfMade
	// Unused is a slot that a setup has made, and that no other store's daemon has used.
	Unused
	// Vanished is an Unused slot that has been dropped or invalidated, or that a failover has left behind.
	Vanished
	// Used is any other slot. A store that has read it is lost, or is elsewhere.
	Used
)

// Origin is what an empty store finds on the server.
type Origin struct {
	Kind Kind
	// Position is where the slot can be read from, if there is one.
	Position change.Position
}

// IsFirstStart reports whether the server shows that no state can have been lost.
func (o Origin) IsFirstStart() bool { return o.Kind != Untracked && o.Kind != Used }

// Find changes nothing. claim is the store's record under state.Starting, which it writes before it changes the slot:
// empty before it makes one, and the token of an unused one's Start before it marks that as used.
func Find(ctx context.Context, source replication.Log, claim []byte) (Origin, error) {
	if !source.KeepsPosition() {
		return Origin{Kind: Untracked}, nil
	}
	if unused, err := findUnused(ctx, source); err != nil {
		return Origin{}, err
	} else if unused != nil && unused.IsGone {
		return Origin{Kind: Vanished}, nil
	} else if unused != nil {
		return Origin{Unused, unused.Start}, nil
	}
	kept, err := source.Kept(ctx)
	switch {
	case kept == nil || err != nil:
		return Origin{Kind: NoSlot}, err
	case claim != nil && len(claim) == 0:
		return Origin{HalfMade, kept}, nil
	}
	// Tokens are not compared, since a promotion changes them.
	if claimed, bad := source.ParsePosition(string(claim)); bad == nil && claimed.Reached(kept) && kept.Reached(claimed) {
		return Origin{Unused, kept}, nil
	}
	return Origin{Used, kept}, nil
}

// UnusedSlot is what a setup has left on the server for the first daemon.
type UnusedSlot struct {
	// Start is where to read from. It is what Kept returns once the slot is marked as used.
	Start change.Position
	// SkipTo, if set, was given to setup --from.
	SkipTo change.Position
	// IsGone means that only the record of the slot is left, and not its log.
	IsGone bool
}

// SlotMarker is a source that can record whether a daemon has used its slot.
type SlotMarker interface {
	// RefuseForeign returns a *replication.Problem for a slot that ecad cannot have made, and an empty store must leave alone.
	RefuseForeign(ctx context.Context) error
	// MarkUnused is for a slot that was just made, and returns where to read it from. If the role may not mark it, the
	// slot counts as used.
	MarkUnused(ctx context.Context) (change.Position, error)
	// Unused returns nil if no setup has marked a slot, or it has been used.
	Unused(ctx context.Context) (*UnusedSlot, error)
	// NoteSkip sets an unused slot's SkipTo, and reports whether it could.
	NoteSkip(ctx context.Context, to change.Position) (bool, error)
	// MarkUsed needs no more privileges than reading the slot does.
	MarkUsed(ctx context.Context, unused *UnusedSlot) error
}

func findUnused(ctx context.Context, source replication.Log) (*UnusedSlot, error) {
	if marker, ok := source.(SlotMarker); ok {
		return marker.Unused(ctx)
	}
	return nil, nil
}
