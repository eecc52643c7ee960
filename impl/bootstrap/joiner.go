package bootstrap

import (
	"context"
	"errors"
	"time"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/diag"
)

// joiner is one PE's attempt to join the others. One PE accepts connections and coordinates, and the rest connect.
type joiner struct {
	Options
	secret []byte
	start  time.Time
}

func newJoiner(options Options, secret []byte) joiner {
	if options.Context == nil {
		options.Context = context.Background()
	}
	return joiner{Options: options, secret: secret, start: time.Now()}
}

// awaitAll waits until all PEs have joined.
func (j joiner) awaitAll(session *member) (Session, error) {
	if _, err := j.gatherAll(session, nil); err != nil {
		return nil, err
	}
	return session, nil
}

// gatherAll is awaitAll that returns what each PE has offered. It closes the session if it fails.
func (j joiner) gatherAll(session *member, offer []byte) ([][]byte, error) {
	session.timeout = j.GatherTimeout
	unwatch := context.AfterFunc(j.Context, func() { session.stop(j.cancelled()) })
	offers, err := session.gather(control.Contribution{Value: offer}, j.limit(), j.start)
	unwatch()
	if j.Context.Err() != nil {
		err = j.cancelled() // even if all have joined, since the session may have been stopped
	}
	if err != nil {
		return nil, errors.Join(err, session.Close())
	}
	return offers.Values.ByRank(j.Size), nil
}

func (j joiner) cancelled() error {
	return diag.Cancelled.Errorf("stopped waiting for the other PEs: %w", context.Cause(j.Context))
}
