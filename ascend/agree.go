package ascend

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"goshmem/impl/device"
)

// Refuse returns the opener of a PE on which Open or NewInstance failed. Used in place of OpenDeviceHeap, it makes
// all PEs fail with err, where the others would otherwise wait for this one.
func Refuse(err error) device.Opener {
	return func(peers device.Peers) (device.Heap, error) {
		_, agreed := agree(peers, identity{}, err)
		return nil, agreed
	}
}

// vote is one PE's part in a step of setting up or tearing down.
type vote[T any] struct {
	Value   T
	Failure string `json:",omitempty"`
	Culprit int    `json:",omitempty"`
	Kinds   []int  `json:",omitempty"` // indices into failureKinds
}

func failureKinds() []error {
	return []error{ErrNoRuntime, ErrNoDevice, ErrOutOfMemory, ErrNotSupported, ErrInvalid, ErrUntried}
}

// peerError is a PE's failure as all PEs report it.
type peerError struct {
	message string
	culprit int
	kinds   []int
}

func (e *peerError) Error() string { return e.message }

func (e *peerError) Is(kind error) bool {
	return slices.Contains(e.kinds, slices.Index(failureKinds(), kind))
}

// Culprit returns the PE at fault, if err is a failure that all PEs have agreed on and so get alike.
func Culprit(err error) (pe int, agreed bool) {
	if failure, agreed := errors.AsType[*peerError](err); agreed {
		return failure.culprit, true
	}
	return 0, false
}

// agree returns every PE's value, or on all PEs the same failure: that of the first PE that has one.
func agree[T any](peers device.Peers, value T, failure error) ([]T, error) {
	mine := vote[T]{Value: value}
	if failure != nil {
		mine.Failure, mine.Culprit = fmt.Sprintf("on PE %d: %v", peers.Rank(), failure), peers.Rank()
		if culprit, agreed := Culprit(failure); agreed {
			mine.Failure, mine.Culprit = failure.Error(), culprit
		}
		for index, kind := range failureKinds() {
			if errors.Is(failure, kind) {
				mine.Kinds = append(mine.Kinds, index)
			}
		}
	}
	encoded, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	all, err := peers.Allgather(encoded)
	if err != nil {
		return nil, cmp.Or(failure, err)
	}
	values := make([]T, len(all))
	for pe, encoded := range all {
		var theirs vote[T]
		if err := json.Unmarshal(encoded, &theirs); err != nil {
			return nil, fmt.Errorf("PE %d is not opening or closing the same device heap: %w", pe, err)
		}
		if theirs.Failure != "" {
			return nil, &peerError{theirs.Failure, theirs.Culprit, theirs.Kinds}
		}
		values[pe] = theirs.Value
	}
	return values, nil
}

// meet is agree without values.
func meet(peers device.Peers, failure error) error {
	_, err := agree(peers, struct{}{}, failure)
	return err
}
