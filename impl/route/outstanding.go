package route

import "sync/atomic"

// outstanding tells whether a Quiet of a context has anything to wait for.
type outstanding struct {
	// state is nothingOutstanding, SomethingStarted, or the ticket of the last Quiet if nothing has started since that began.
	state   atomic.Uint64
	tickets atomic.Uint64
}

const nothingOutstanding = 0

// SomethingStarted is stored by whoever starts an operation.
const SomethingStarted = 1

// Outstanding returns a word that is 0 while a Quiet of a context would do nothing. For a context that is not a router's
// own, it never is.
func Outstanding(c Context) *atomic.Uint64 {
	if own, ok := c.(*context); ok {
		return &own.state
	}
	always := new(atomic.Uint64)
	always.Store(SomethingStarted)
	return always
}

// started passes on the outcome of an operation that may be incomplete. It comes after the operation has been queued, since
// another thread's Quiet could otherwise clear the mark and miss the operation.
func (o *outstanding) started(err error) error {
	if o.state.Load() != SomethingStarted {
		o.state.Store(SomethingStarted)
	}
	return err
}

func (o *outstanding) none() bool { return o.state.Load() == nothingOutstanding }

func (o *outstanding) beginQuiet() (ticket uint64) {
	ticket = SomethingStarted + o.tickets.Add(1)
	o.state.Store(ticket)
	return ticket
}

func (o *outstanding) endQuiet(ticket uint64) { o.state.CompareAndSwap(ticket, nothingOutstanding) }
