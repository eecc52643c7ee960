package tcp

import "net/netip"

// hosts groups the job's PEs by the addresses at which they listen.
type hosts struct {
	of      []int   // by rank
	members [][]int // by host
}

// hosts is worked out at the first fault, so that a healthy job does not pay for it. It needs every address.
func (b *backend) hosts() *hosts {
	if b.knownHosts != nil {
		return b.knownHosts
	}
	h := &hosts{of: make([]int, b.config.Size)}
	numbers := map[[maxAddresses]netip.Addr]int{}
	for rank := range b.config.Size {
		var key [maxAddresses]netip.Addr
		for i, a := range b.addressesOf(rank) {
			key[i] = a.port.Addr()
		}
		number, known := numbers[key]
		if !known {
			number = len(h.members)
			numbers[key] = number
			h.members = append(h.members, nil)
		}
		h.of[rank] = number
		h.members[number] = append(h.members[number], rank)
	}
	b.knownHosts = h
	return h
}

// thirdHosts counts the hosts that could relay between two PEs. None helps within one host.
func (h *hosts) thirdHosts(one, other int) int {
	if h.of[one] == h.of[other] {
		return 0
	}
	return len(h.members) - 2
}

// addressesOf returns a PE's addresses, best first, once they are known.
func (b *backend) addressesOf(rank int) []address {
	addresses, _ := parseAddresses(b.peers.Find(rank), b.config.Reach) // SetPeers has checked it
	preferNear(addresses, b.networks)
	return addresses
}
