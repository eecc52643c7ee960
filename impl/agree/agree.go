// Package agree is the one way in which PEs agree on the outcome of a step: either all get every PE's value, or all get
// the same failure. It works over anything that can allgather, which is the bootstrap session or a team.
package agree

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"goshmem/impl/diag"
)

// Peers is the PEs that take a step together.
type Peers interface {
	// Rank is this PE's number in the job.
	Rank() int
	// Allgather returns every peer's value, in the peers' order. All call it together.
	Allgather(value []byte) ([][]byte, error)
}

// The first byte of a PE's contribution. A bare barrier has none.
const (
	tagValue byte = iota
	tagFailure
)

// Bytes returns every peer's value. If any peer passes a failure, all get the first one instead, as a *Failure.
func Bytes(peers Peers, value []byte, failure error) ([][]byte, error) {
	all, err := peers.Allgather(Wrap(peers.Rank(), value, failure))
	if err != nil {
		return nil, cmp.Or(failure, err)
	}
	for peer, contribution := range all {
		if all[peer], err = Unwrap(peer, contribution); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Wrap makes a PE's contribution. With diag.NoPE for its number, PEs that fail alike give the same bytes.
func Wrap(pe int, value []byte, failure error) []byte {
	if failure == nil {
		return append([]byte{tagValue}, value...)
	}
	encoded, _ := json.Marshal(newFailure(pe, failure)) // it holds only numbers and text
	return append([]byte{tagFailure}, encoded...)
}

// Unwrap returns the value or the *Failure in a peer's contribution.
func Unwrap(peer int, contribution []byte) ([]byte, error) {
	if len(contribution) == 0 {
		return nil, diag.Mismatch.Errorf("PE %d is leaving the job while this one starts. Every PE must initialise as often as the others", peer)
	}
	if contribution[0] == tagValue {
		return contribution[1:], nil
	}
	agreed := new(Failure)
	if json.Unmarshal(contribution[1:], agreed) != nil {
		return nil, Unintelligible(peer)
	}
	if agreed.PE == diag.NoPE {
		agreed.PE = peer
	}
	return nil, agreed
}

// Values is Bytes for any value that JSON can carry.
func Values[T any](peers Peers, value T, failure error) ([]T, error) {
	encoded, err := json.Marshal(value)
	all, err := Bytes(peers, encoded, cmp.Or(failure, err))
	if err != nil {
		return nil, err
	}
	values := make([]T, len(all))
	copiesAreSeparate := reflect.TypeFor[T]().Comparable() // it has no slice or map
	for peer, encoded := range all {
		if peer > 0 && copiesAreSeparate && bytes.Equal(encoded, all[peer-1]) { // as in most of a large job
			values[peer] = values[peer-1]
		} else if json.Unmarshal(encoded, &values[peer]) != nil {
			return nil, Unintelligible(peer)
		}
	}
	return values, nil
}

// Outcome is Bytes without values.
func Outcome(peers Peers, failure error) error {
	_, err := Bytes(peers, nil, failure)
	return err
}

// LowestFree returns the lowest number from first on that no peer has taken, or limit if there is none below that.
func LowestFree(peers Peers, first, limit int, taken func(int) bool) (int, error) {
	for candidate := first; candidate < limit; {
		free := candidate
		for free < limit && taken(free) {
			free++
		}
		all, err := Values(peers, free, nil)
		if err != nil || slices.Max(all) == candidate {
			return candidate, err
		}
		candidate = slices.Max(all)
	}
	return limit, nil
}

// Unintelligible is the error for a contribution that cannot be read.
func Unintelligible(peer int) error {
	return diag.Mismatch.Errorf("PE %d runs another library or version, or is in another call. Use the same on all hosts", peer)
}

// Failure is one PE's error as all PEs get it. It keeps the error's code and sentinels.
type Failure struct {
	PE        int // at fault
	Text      string
	Code      diag.Code
	Sentinels []diag.Sentinel `json:",omitempty"`
}

func newFailure(pe int, err error) *Failure {
	if agreed, ok := errors.AsType[*Failure](err); ok && agreed.Error() == err.Error() {
		return agreed
	}
	return &Failure{PE: pe, Text: err.Error(), Code: diag.CodeOf(err), Sentinels: sentinelsOf(err)}
}

func sentinelsOf(err error) (found []diag.Sentinel) {
	switch err := err.(type) { //nolint:errorlint // this is the walk through the chain
	case diag.Sentinel:
		return []diag.Sentinel{err}
	case interface{ Unwrap() error }:
		return sentinelsOf(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			found = append(found, sentinelsOf(inner)...)
		}
	}
	return found
}

func (f *Failure) Error() string { return fmt.Sprintf("on PE %d: %s", f.PE, f.Text) }

// Cause is the error as the PE at fault had it, without that PE's number.
func (f *Failure) Cause() error { return f.Code.Errorf("%s", f.Text) }

// Unwrap gives errors.Is the sentinels, and diag.CodeOf the code.
func (f *Failure) Unwrap() []error {
	chain := []error{f.Cause()}
	for _, sentinel := range f.Sentinels {
		chain = append(chain, sentinel)
	}
	return chain
}
