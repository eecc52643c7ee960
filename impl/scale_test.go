package impl

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

// startUpBytes returns the most that any PE but the coordinator sends and receives while a job starts, and the coordinator's.
func startUpBytes(t *testing.T, pes int, hostOf func(rank, pes int) int) (member, coordinator int64) {
	hosts := make([]int, pes)
	for rank := range hosts {
		hosts[rank] = hostOf(rank, pes)
	}
	var mu sync.Mutex
	runJob(t, hosts, nil, func(pe *PE) error {
		traffic := pe.options.Session.Traffic()
		bytes := traffic.Sent.Load() + traffic.Received.Load()
		mu.Lock()
		if pe.Rank() == 0 {
			coordinator = bytes
		} else {
			member = max(member, bytes)
		}
		mu.Unlock()
		assert.Equal(t, hosts[pe.Rank()], hosts[pe.job.Hosts[pe.Rank()]])
		assert.Len(t, pe.job.Machine, pes)
		return pe.members.Barrier() // before any PE looks up an address
	})
	return member, coordinator
}

func TestStartUpCostsAPETheSameInALargerJob(t *testing.T) {
	const perHost = 4
	for name, hostOf := range map[string]func(rank, pes int) int{
		"in blocks": func(rank, _ int) int { return rank / perHost },
		"in turns":  func(rank, pes int) int { return rank % (pes / perHost) },
	} {
		member, coordinator := startUpBytes(t, 64, hostOf)
		memberOfTwice, coordinatorOfTwice := startUpBytes(t, 128, hostOf)
		assert.Greater(t, member, int64(1000), name)
		assert.Less(t, memberOfTwice, member+32, "%s: only some numbers get longer", name)
		assert.Less(t, coordinatorOfTwice, 128*memberOfTwice, name)
		assert.Less(t, coordinatorOfTwice, coordinator*5/2, name)
	}
}
