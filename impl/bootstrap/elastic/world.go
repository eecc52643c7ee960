package elastic

import (
	"sync/atomic"
	"time"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/diag"
)

// World is an epoch as one of its PEs sees it.
type World struct {
	Plan
	Epoch int // 0 for a newcomer's world of one, of which the authority knows nothing

	member   *Member
	changing atomic.Bool
	record   Record
	records  []*Record // by PE, if they are shared; the thread that agrees changes it, under the lock

	// The member's lock guards the rest.
	formed     bool
	gathered   *control.Message
	requested  bool // its revocation
	revocation *Revocation
	listener   func(Revocation)
	settled    *Vote // the last that counts
}

// Revocation is the news that a world has failed.
type Revocation struct {
	Err  error
	Dead []int // PEs, in order
}

// Size is the number of PEs.
func (w *World) Size() int { return len(w.Previous) }

// Changing reports whether the authority has asked for a regroup, as it does when a newcomer waits.
func (w *World) Changing() bool { return w.changing.Load() }

// Listen sets who hears of the revocation, and again of each later death. The listener must not wait, and may hear
// the same twice.
func (w *World) Listen(listener func(Revocation)) {
	w.member.mu.Lock()
	w.listener = listener
	w.member.mu.Unlock()
	if revocation := w.Revocation(); revocation != nil {
		listener(*revocation)
	}
}

// Revocation returns the latest news of the world's failure, or nil.
func (w *World) Revocation() *Revocation {
	w.member.mu.Lock()
	defer w.member.mu.Unlock()
	return w.revocation
}

func (w *World) noteRevocation(news message) func() {
	if w.revocation == nil {
		w.member.send(message{Kind: kindPrepared, Epoch: w.Epoch, Vote: w.sealRecords()}.encode())
	}
	revocation := Revocation{diag.PEFailed.Errorf("%s. Call shmemx_commit, and then shmemx_regroup", news.Text), news.Dead}
	w.revocation = &revocation
	listener := w.listener
	if listener == nil {
		return nil
	}
	return func() { listener(revocation) }
}

// Revoke asks the authority to fail the world for all PEs. Unreachable is the PE that this one has lost, or diag.NoPE.
func (w *World) Revoke(cause error, unreachable int) {
	request := message{Kind: kindRevoke, Epoch: w.Epoch, Text: cause.Error()}
	if unreachable != diag.NoPE {
		request.Unreachable = []int{unreachable}
	}
	w.member.update(func() {
		if w.Epoch != 0 && !w.requested && w.revocation == nil {
			w.requested = true
			w.member.send(request.encode())
		}
	})
}

// awaitAuthority waits for a decision that all survivors must share, or for the revocation. An interruption therefore
// cannot end the wait, and revokes the world instead.
func (w *World) awaitAuthority(decided func() bool, interrupt Interrupt) error {
	return w.member.await(func() bool { return decided() || w.revocation != nil }, func(elapsed time.Duration) error {
		if err := interrupt(elapsed); err != nil {
			w.Revoke(err, diag.NoPE)
		}
		return nil
	})
}

// Exchange is a round among the world's PEs. It succeeds on all survivors or on none. Nothing can be published.
func (w *World) Exchange(mine control.Contribution, interrupt Interrupt) (control.Result, error) {
	if w.Epoch == 0 {
		return mine.Alone(), nil
	}
	if revocation := w.Revocation(); revocation != nil {
		return control.Result{}, revocation.Err
	}
	w.member.send(control.Message{Kind: control.Offer, Number: w.Epoch, Data: mine.Encode(w.Rank)})
	if err := w.awaitAuthority(func() bool { return w.gathered != nil }, interrupt); err != nil {
		return control.Result{}, err
	}
	w.member.mu.Lock()
	defer w.member.mu.Unlock()
	answer := w.gathered
	w.gathered = nil
	switch {
	case answer == nil:
		return control.Result{}, w.revocation.Err
	case answer.Kind == control.Failed:
		return control.Result{}, answer.Err()
	}
	return control.DecodeResult(*answer, w.Size())
}

// Ready tells that this PE has set the world up, or why it has not. The world then forms on all survivors or on none. If it
// does not, and there is no error, the PE is to ask for the next.
func (w *World) Ready(failure error, interrupt Interrupt) (formed bool, err error) {
	if w.Epoch == 0 {
		return failure == nil, failure
	}
	m := w.member
	ready := message{Kind: kindReady, Epoch: w.Epoch}
	if failure != nil {
		ready.Code, ready.Text = diag.CodeOf(failure), failure.Error()
	}
	m.send(ready.encode())
	if err := w.awaitAuthority(func() bool { return w.formed || m.answer != nil }, interrupt); err != nil {
		return false, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answer != nil {
		return false, m.takeAnswer()
	}
	return w.formed, nil
}
