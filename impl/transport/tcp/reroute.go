package tcp

import (
	"math/rand/v2"
	"slices"
	"time"
)

// maxDetours is how many relays a PE asks at a time for one peer, and how many in a row before it pauses.
const maxDetours = 4

// rerouting is an endpoint's search for a relay, and later for the way back to a direct path.
type rerouting struct {
	searched       time.Duration // in vain for a direct path
	detours        []*detour     // under way, oldest first
	failedDetours  []*detour     // the latest, for the message
	detourFailures int
	turn           int // chooses the next relay
	nextDetour     time.Duration
	nextProbe      time.Duration
}

// relayed reports whether this PE has made the pair's connection through a relay. The other PE cannot tell.
func (ep *endpoint) relayed() bool {
	return ep.connection != nil && ep.connection.path != nil && ep.connection.path.relayed
}

// relayDelay lets each of the peer's own addresses have its turn first.
func (ep *endpoint) relayDelay() time.Duration { return time.Duration(len(ep.paths)+1) * headStart }

func (ep *endpoint) needsRelay() bool {
	mayWork := func(p *path) bool { return p.err == nil || wasReset(p.err) }
	return len(ep.paths) > 0 && !ep.listened() && (ep.searched >= ep.relayDelay() || !slices.ContainsFunc(ep.paths, mayWork))
}

// detoursPerRound is 0 if there is no third host.
func (b *backend) detoursPerRound(ep *endpoint) int {
	return min(b.hosts().thirdHosts(b.config.Rank, ep.Rank), maxDetours)
}

// reroute asks the next relay, if the direct paths fail and one is due. They stay in the race.
func (b *backend) reroute(ep *endpoint) {
	if !ep.needsRelay() || !b.peers.FindAll() || b.detoursPerRound(ep) == 0 {
		return
	}
	now := b.Now()
	b.retireDetours(ep)
	if now < ep.nextDetour || len(ep.detours) == maxDetours {
		return
	}
	ep.nextDetour = now + headStart
	if relay, found := b.nextRelay(ep); found {
		b.startDetour(ep, relay)
	} else if len(ep.detours) == 0 {
		ep.detourFailures++ // all that were looked at have been given up
	}
}

// retireDetours records those that have failed. A silent one, as to a stopped PE, ends only to make room.
func (b *backend) retireDetours(ep *endpoint) {
	if len(ep.detours) == maxDetours && b.Now()-ep.detours[0].started >= max(b.stall(), time.Second) {
		ep.detours[0].cancel()
	}
	ep.detours = slices.DeleteFunc(ep.detours, func(d *detour) bool {
		if !d.over() {
			return false
		}
		others := slices.DeleteFunc(ep.failedDetours, func(old *detour) bool { return old.relay == d.relay })
		ep.failedDetours = append(others[max(len(others)+1-maxDetours, 0):], d)
		if d.tunnelled { // the peer lives, and may have chosen another connection
			ep.detourFailures = 0
			return true
		}
		ep.detourFailures++
		if ep.detourFailures%b.detoursPerRound(ep) != 0 {
			ep.nextDetour = 0
		}
		return true
	})
}

// nextRelay goes round the third hosts, and on each round to their next PEs. A random start spreads the pairs' load.
func (b *backend) nextRelay(ep *endpoint) (relay int, found bool) {
	hosts := b.hosts()
	if ep.turn == 0 {
		ep.turn = rand.IntN(1 << 30)
	}
	for range hosts.members {
		ep.turn++
		host := ep.turn % len(hosts.members)
		members := hosts.members[host]
		relay = members[ep.turn/len(hosts.members)%len(members)]
		isThird := host != hosts.of[b.config.Rank] && host != hosts.of[ep.Rank]
		givenUp := b.endpoints[relay] != nil && b.endpoints[relay].Failed()
		asked := slices.ContainsFunc(ep.detours, func(d *detour) bool { return d.relay == relay })
		if isThird && !givenUp && !asked {
			return relay, true
		}
	}
	return 0, false
}

// relaysHaveFailed reports whether a round of relays has found no way either.
func (b *backend) relaysHaveFailed(ep *endpoint) bool {
	return b.peers.FindAll() && ep.detourFailures >= b.detoursPerRound(ep)
}

// endRerouting ends the search, once the endpoint has a connection or has been given up.
func (b *backend) endRerouting(ep *endpoint) {
	for _, d := range ep.detours {
		d.cancel()
	}
	ep.rerouting = rerouting{}
	if ep.relayed() {
		ep.searched = ep.relayDelay() // if this relay fails, the next is due at once
		ep.nextProbe = b.Now() + b.stall()
	}
}

// probeDirectPaths dials a relayed peer now and then. A connection that comes of it replaces the relay's.
func (b *backend) probeDirectPaths(ep *endpoint) {
	if b.Now() >= ep.nextProbe {
		ep.nextProbe = b.Now() + b.stall()
		for _, p := range ep.paths {
			if p.socket == nil {
				p.err = b.dial(ep, p)
			}
		}
	}
	b.Schedule(ep.nextProbe)
}
