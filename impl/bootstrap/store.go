package bootstrap

import (
	"errors"
	"fmt"
	"maps"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/pmix"
	"goshmem/impl/diag"
)

// ErrStore is the failure of a Fetch from the launcher. Unlike one from a coordinator, it does not end the job by itself.
var ErrStore = diag.System.Sentinel("the launcher lacks the address")

// store is a launcher's way to keep a value of each PE on every host.
type store interface {
	// Collects says whether it has done so until now.
	Collects() bool
	// Collect is collective. Its reads wait for no other PE or host, so one that has gone cannot hold them up.
	Collect(value []byte) (of func(rank int) ([]byte, error), err error)
}

const (
	storedDirectory = -1           // a coordinator's have positive numbers
	publishersGroup = "publishers" // the PEs that publish in a round
)

// storingSession leaves the job's first directory with the launcher. Later ones go to the coordinator, since PMIx never
// forgets a value, and each fence would carry all the earlier ones again.
type storingSession struct {
	Session
	store   store
	valueOf func(rank int) ([]byte, error) // nil until the directory is published
}

// publishThrough is collective. It returns a session that uses the store if all PEs have one that works.
// It closes the session if it fails.
func publishThrough(s store, session Session) (Session, error) {
	var usable uint64
	if s != nil && s.Collects() {
		usable = 1
	}
	vote, err := session.Exchange(control.Contribution{Least: []uint64{usable}})
	switch {
	case err != nil:
		return nil, errors.Join(err, session.Close())
	case vote.Least[0] == 0:
		return session, nil
	}
	return &storingSession{Session: session, store: s}, nil
}

// Exchange holds the round first. The store would wait for ever for a PE that has failed or left, where the coordinator names it.
func (s *storingSession) Exchange(mine control.Contribution) (control.Result, error) {
	value := mine.Published
	if value == nil || s.valueOf != nil {
		return s.Session.Exchange(mine)
	}
	groups := map[string][]byte{publishersGroup: nil}
	maps.Copy(groups, mine.Groups)
	mine.Groups, mine.Published = groups, nil
	result, err := s.Session.Exchange(mine)
	if err != nil || len(result.Groups[publishersGroup].PEs()) < s.Size() { // a PE that has failed brings its error instead
		return result, err
	}
	if s.valueOf, err = s.store.Collect(value); err != nil {
		s.valueOf = func(int) ([]byte, error) { return nil, err } // a round must not fail on one PE alone
	}
	result.Directory = storedDirectory
	return result, nil
}

func (s *storingSession) Fetch(page control.Page) (values [][]byte, err error) {
	if page.Directory != storedDirectory {
		return s.Session.Fetch(page)
	}
	first := page.Number * control.PageSize
	for rank := first; rank < min(first+control.PageSize, s.Size()); rank++ {
		value, err := s.valueOf(rank)
		if errors.Is(err, pmix.ErrDisconnected) { // the job is ending
			return nil, err
		}
		if err != nil {
			return nil, fmt.Errorf("%w of PE %d: %w", ErrStore, rank, err)
		}
		values = append(values, value)
	}
	return values, nil
}
