package impl

import (
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"goshmem/impl/collective"
	"goshmem/impl/config"
	"goshmem/impl/memory"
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

// startOnOneCPU is Start for a PE that tells the others that it has only the first of this process's CPUs.
func startOnOneCPU(options Options) (*PE, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed, first unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	for cpu := 0; first.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			first.Set(cpu)
		}
	}
	if err := unix.SchedSetaffinity(0, &first); err != nil {
		return nil, err
	}
	pe, err := Start(options)
	return pe, errors.Join(err, unix.SchedSetaffinity(0, &allowed))
}

// The leaders of crowded PEs fold along a tree, and wake each other. The counts lie on both sides of a message's capacity.
func TestCollectivesOfCrowdedPEs(t *testing.T) {
	for _, hosts := range [][]int{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, {0, 0, 0, 0, 0, 1, 1, 1, 2, 3, 0, 4, 5}} {
		runJobFrom(t, startOnOneCPU, hosts, func(s *config.Settings) { s.SubgroupSize = 2 }, func(pe *PE) (err error) {
			assert.True(t, pe.router.Waiter.Crowded())
			source, dest := symmetricBytes(pe, 1<<20), symmetricBytes(pe, 1<<20)
			for i, r := range []trial{
				{Kind: collective.Reduce, Count: 1}, {Kind: collective.Reduce, Count: 510}, {Kind: collective.Reduce, Count: 511},
				{Kind: collective.Reduce, Count: 3000}, {Kind: collective.Broadcast, Count: 7, Root: 5}, {Kind: collective.FCollect, Count: 9},
			} {
				r.Members, r.Strides, r.Laggard = Triplet{0, 1, len(hosts)}, [2]uint64{1, 1}, 2*i
				r.Arithmetic.Element = memory.Uint64
				err = errors.Join(err, r.run(pe, source, dest))
			}
			return err
		})
	}
}
