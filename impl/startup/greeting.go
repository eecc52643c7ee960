package startup

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"goshmem/impl/config"
)

const (
	// The PEs compare notes after each round, so one PE's failure ends the wait of all. Counting rounds, and not time,
	// keeps a PE that is slow to start, or stopped, from counting against the network.
	greetingRound = 250 * time.Millisecond
	// leastGreetingLimit is what greetings get however low SHMEM_PEER_TIMEOUT is, since they also have to connect.
	leastGreetingLimit = 5 * time.Second
	// greetingLimitWithoutTimeout stands in for a SHMEM_PEER_TIMEOUT of 0, which is meant for stopped PEs and not for a dead fabric.
	greetingLimitWithoutTimeout = 30 * time.Second
)

// greeter is a transport that can show at the start whether it carries packets.
type greeter interface {
	Greet(ranks []int)
	AwaitGreetings(limit time.Duration, last bool) (arrived bool, err error)
}

// exchangeGreetings fails on all PEs unless each hears from its partners.
func (j *Job) exchangeGreetings(network greeter) error {
	network.Greet(partners(j.Hosts, j.rank()))
	for left := greetingLimit(j.options.Settings.Network); ; left -= greetingRound {
		arrived, failure := network.AwaitGreetings(greetingRound, left <= greetingRound)
		if all, err := j.vote(arrived, failure); err != nil || all {
			return err
		}
	}
}

// greetingLimit is short where TCP can take over, since the job then goes on.
func greetingLimit(settings config.Network) time.Duration {
	limit := cmp.Or(settings.PeerTimeout, greetingLimitWithoutTimeout)
	if settings.Transport == "auto" {
		limit /= 6
	}
	return max(leastGreetingLimit, limit)
}

// partners are the PEs that one greets, and is greeted by. The hosts form a ring, in which each PE chooses one PE of the
// next host. So every PE takes part, and a job has no more pairs than PEs.
func partners(hosts []int, rank int) []int {
	members := map[int][]int{}
	for pe, host := range hosts {
		members[host] = append(members[host], pe)
	}
	ring := slices.Sorted(maps.Keys(members))
	if len(ring) == 1 {
		return nil
	}
	var chosen []int
	for i, host := range ring {
		next := members[ring[(i+1)%len(ring)]]
		for place, pe := range members[host] {
			switch partner := next[place%len(next)]; rank {
			case pe:
				chosen = append(chosen, partner)
			case partner:
				chosen = append(chosen, pe)
			}
		}
	}
	slices.Sort(chosen)
	return slices.Compact(chosen)
}
