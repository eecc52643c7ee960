package ucx

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"goshmem/impl/diag"
)

// Greet sends a packet of the full size to some peers, each of which greets this PE too. UCX starts and creates
// endpoints happily on a fabric that delivers nothing, or only small packets.
func (b *backend) Greet(ranks []int) {
	b.Lock()
	defer b.Unlock()
	b.greeted = ranks
	for _, rank := range ranks {
		ep := b.endpoint(rank)
		ep.owesGreeting = true
		b.sendGreeting(ep)
	}
	b.Schedule(b.Now())
}

// sendGreeting does nothing until the peer's address is known.
func (b *backend) sendGreeting(ep *endpoint) {
	if ep.owesGreeting && b.connect(ep) {
		ep.owesGreeting = false
		padding := b.buffer()
		clear(padding)
		b.sendPacket(ep, kindGreeting, padding)
	}
}

// AwaitGreetings waits for those peers' packets, and reports whether all have come. If it is the last wait, a missing
// one is an error.
func (b *backend) AwaitGreetings(limit time.Duration, last bool) (bool, error) {
	for deadline := b.Now() + limit; ; {
		silent, err := b.silentPeers()
		switch {
		case err != nil:
			return false, b.explain(err)
		case len(silent) == 0:
			return true, nil
		case b.Now() >= deadline && last:
			return false, b.explain(fmt.Errorf("UCX has delivered nothing from %s in %v", diag.PEs(silent), b.Now().Round(time.Second)))
		case b.Now() >= deadline:
			return false, nil
		case !b.Progress():
			b.Sleep(recheck)
		}
	}
}

// silentPeers returns those that have not greeted yet, or the reason why some never will.
func (b *backend) silentPeers() (silent []int, err error) {
	if firstHeld(refusesLocking) != "" {
		return nil, fmt.Errorf("UCX cannot start: %w", errLockedMemory)
	}
	b.Lock()
	defer b.Unlock()
	for _, rank := range b.greeted {
		switch ep := b.endpoint(rank); {
		case ep.lost != nil:
			return nil, fmt.Errorf("UCX cannot connect to PE %d: %w", rank, ep.lost)
		case !ep.hasGreeted || ep.Failed():
			silent = append(silent, rank)
		}
	}
	return silent, nil
}

// refusesLocking recognises a failure of which UCX tells only its log, and after which it waits for ever.
func refusesLocking(line logLine) bool {
	return line.isError && strings.Contains(line.text, "ulimit -l")
}

// explain adds to a failure at the start what UCX has said about it, and the remedy.
func (b *backend) explain(err error) error {
	refusal := firstHeld(refusesLocking)
	said := cmp.Or(refusal, firstHeld(func(line logLine) bool { return line.isError }), firstHeld(func(logLine) bool { return true }))
	if said != "" {
		said = fmt.Sprintf(" (UCX says: %s)", said)
	}
	remedy := ". Check UCX_TLS and UCX_NET_DEVICES against ucx_info -d, and on RoCE UCX_IB_GID_INDEX"
	if refusal != "" || errors.Is(err, errLockedMemory) {
		remedy = b.lockAdvice()
	}
	return diag.System.Errorf("%w%s%s", err, said, remedy)
}
