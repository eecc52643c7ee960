package tcp

import (
	"cmp"
	"net/netip"
	"slices"
)

// leg makes one of the two connections of a path through a relay. It dials all of a PE's addresses at once, since the
// pair has already waited, and keeps the first that connects.
type leg struct {
	backend *backend
	sockets []*socket
	err     error
	done    func(*socket, error)
}

// start calls done once, perhaps before it returns, unless cancel comes first.
func (l *leg) start(b *backend, rank int, done func(*socket, error)) {
	*l = leg{backend: b, done: done}
	if b.peers.Find(rank) == nil {
		b.waitingLegs[l] = rank
		return
	}
	addresses := b.addressesOf(rank)
	// An address that this host has too, such as a container bridge's, would win the race and lead back here.
	foreign := slices.DeleteFunc(slices.Clone(addresses), func(a address) bool {
		return slices.ContainsFunc(b.networks, func(n netip.Prefix) bool { return n.Addr() == a.port.Addr() })
	})
	if len(foreign) > 0 {
		addresses = foreign
	}
	for _, a := range addresses {
		s, err := b.connect(a)
		if err != nil {
			l.err = cmp.Or(l.err, err)
			continue
		}
		s.owner = l
		l.sockets = append(l.sockets, s)
	}
	if len(l.sockets) == 0 {
		done(nil, l.err)
	}
}

func (b *backend) startWaitingLegs() {
	for l, rank := range b.waitingLegs {
		if b.peers.Find(rank) != nil {
			delete(b.waitingLegs, l)
			l.start(b, rank, l.done)
		}
	}
}

func (l *leg) underWay() bool {
	_, waits := l.backend.waitingLegs[l]
	return waits || len(l.sockets) > 0
}

func (l *leg) ready(s *socket, _ uint32) {
	if err := s.connectError(); err != nil {
		l.broken(s, err)
		return
	}
	l.forget(s)
	l.cancel()
	l.done(s, nil)
}

func (l *leg) broken(s *socket, err error) {
	l.backend.discard(s)
	l.forget(s)
	l.err = cmp.Or(l.err, err)
	if len(l.sockets) == 0 {
		l.done(nil, l.err)
	}
}

func (l *leg) forget(s *socket) {
	l.sockets = slices.DeleteFunc(l.sockets, func(other *socket) bool { return other == s })
}

func (l *leg) cancel() {
	if l.backend != nil { // or else it has never started
		delete(l.backend.waitingLegs, l)
	}
	for _, s := range l.sockets {
		l.backend.discard(s)
	}
	l.sockets = nil
}
