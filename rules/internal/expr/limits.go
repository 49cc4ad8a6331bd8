package expr

import (
	"errors"

	"ecad/change"
)

// docs/expressions.md lists these.
const (
	maxSourceBytes  = 4 << 20
	maxParts        = 200_000
	maxNesting      = 1000
	maxPatternBytes = 64 << 10
	maxSteps        = 100_000_000
	maxBuiltBytes   = 256 << 20
	maxValueBytes   = 1 << 30

	itemSize     = 32 // of a change.Value
	bytesPerStep = 128
)

var (
	errTooManySteps = errors.New("the evaluation takes more than 100 million steps; avoid nested passes over long lists")
	errTooMuchBuilt = errors.New("the evaluation builds more than 256 MiB of text and lists")
	errTooLarge     = errors.New("the value is larger than 1 GiB")
)

// cost is what one evaluation has used. It counts work and not time, so a replay fails at the same place.
type cost struct{ steps, built int }

func (f *Frame) chargeSteps(steps int) error {
	f.spent.steps += steps
	if f.spent.steps > maxSteps {
		return errTooManySteps
	}
	return nil
}

// reserve accounts for count things of that size, before they are allocated.
func (f *Frame) reserve(count, size int) error {
	if size > 0 && count > (maxBuiltBytes-f.spent.built)/size {
		return errTooMuchBuilt
	}
	f.spent.built += count * size
	return f.chargeSteps(count * size / bytesPerStep)
}

// checkSize refuses a collection that is cheap to build from shared parts, but too large to print or compare.
func (f *Frame) checkSize(v change.Value) (change.Value, error) {
	size := v.Size(maxValueBytes)
	if size > maxValueBytes {
		return change.Value{}, errTooLarge
	}
	return v, f.chargeSteps(size / bytesPerStep)
}
