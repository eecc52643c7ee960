package impl

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"goshmem/impl/collective"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// tryTeam checks a team's numbering, and that its collectives and messages follow it. Counts beyond 510 take the direct algorithms.
func tryTeam(pe *PE, team *Team, want []int, b buffers, count uint64) error {
	if err := errors.Join(checkTeam(pe, team, want), b.sum(pe, team, count)); err != nil {
		return err
	}
	for i := range count {
		encode(memory.Int64, b.source[8*i:], uint64(pe.Rank()))
	}
	err := pe.Collective(team.Group(), b.call(collective.FCollect, count))
	for member, rank := range want {
		if got := *(*int64)(memory.Pointer(b.dest[8*count*uint64(member):])); got != int64(rank) {
			err = errors.Join(err, fmt.Errorf("member %d of %v has brought the data of PE %d", member, want, got))
		}
	}
	return errors.Join(err, team.passSmallRound())
}

// Every PE makes its teams in the order of the lists, with one tag, and takes no notice of the others. The parent has a
// collective pending all the while.
func TestTeamsFromLists(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.SliceOfN(rapid.IntRange(0, rapid.IntRange(0, 2).Draw(t, "last host")), 2, 5).Draw(t, "hosts")
		size := len(hosts)
		lists := rapid.SliceOfN(rapid.SliceOfNDistinct(rapid.IntRange(0, size-1), 1, size, rapid.ID), 2, 2).Draw(t, "lists")
		subgroup, count := rapid.SampledFrom([]int{16, 1, 2}).Draw(t, "subgroup"), rapid.SampledFrom([]uint64{3, 1200}).Draw(t, "count")
		runJob(t, hosts, func(s *config.Settings) { s.SubgroupSize = subgroup }, func(pe *PE) error {
			b := newBuffers(pe)
			parent, err := pe.Split(testCall, pe.world, Triplet{size - 1, -1, size})
			if err != nil {
				return err
			}
			var pending Request
			if pe.Rank() > 0 {
				pending, _ = parent.StartExchange(sumOf([]int32{1}), NoStream)
			}
			for _, list := range lists {
				if !slices.Contains(list, parent.Rank()) {
					continue
				}
				team, err := pe.Create(testCall, parent, list, 0)
				if err != nil {
					return err
				}
				want := make([]int, len(list))
				for i, member := range list {
					want[i] = size - 1 - member
				}
				if err := errors.Join(tryTeam(pe, team, want, b, count), pe.Destroy(testCall, team)); err != nil {
					return err
				}
			}
			if pe.Rank() == 0 {
				pending, _ = parent.StartExchange(sumOf([]int32{1}), NoStream)
			}
			return resultOf(pending)
		})
	})
}

func TestTagsTellConcurrentCreationsApart(t *testing.T) {
	lists := [][]int{{2, 0, 1}, {1, 2, 0}, {2, 0, 1}, {0, 1, 2}}
	runJob(t, []int{0, 1, 0}, nil, func(pe *PE) error {
		pe.AllowThreads()
		faults := make([]error, len(lists))
		var threads sync.WaitGroup
		for tag, list := range lists {
			threads.Go(func() {
				team, err := pe.Create(testCall, pe.world, list, tag)
				if err == nil {
					err = errors.Join(checkTeam(pe, team, list), team.run(sendTo((team.Rank()+1)%3, 0, contents(tag, 8))),
						team.expectMessage((team.Rank()+2)%3, 0, contents(tag, 8)))
				}
				faults[tag] = err
			})
		}
		threads.Wait()
		return errors.Join(faults...)
	})
}

func TestMembersWithDifferentListsAreToldAndCanTryAgain(t *testing.T) {
	for text, lists := range map[string][][]int{
		"PE 1 passed [0 2 1], PEs 0,2 passed [0 1 2]": {{0, 1, 2}, {0, 2, 1}, {0, 1, 2}},
		"PE 0 passed [0 1], PEs 1-2 passed [0 1 2]":   {{0, 1}, {0, 1, 2}, {0, 1, 2}},
		"PE 0 passed [0 1 2], PE 1 passed [0 1]":      {{0, 1, 2}, {0, 1}, nil},
	} {
		t.Run(text, func(t *testing.T) {
			t.Parallel()
			runJob(t, []int{0, 0, 1}, nil, func(pe *PE) (err error) {
				if list := lists[pe.Rank()]; list != nil {
					_, refusal := pe.Create(testCall, pe.world, list, 5)
					err = expectError(pe, refusal, diag.Mismatch, "with tag 5 on SHMEM_TEAM_WORLD differ: "+text)
				}
				err = errors.Join(err, pe.world.Barrier(testCall))
				team, refusal := pe.Create(testCall, pe.world, []int{2, 1, 0}, 5)
				if refusal != nil {
					return refusal
				}
				return errors.Join(err, checkTeam(pe, team, []int{2, 1, 0}))
			})
		})
	}
}

// First a member gives up on the leader, and then the leader on a member.
func TestACreationThatTimesOutCanBeRepeated(t *testing.T) {
	onBothRoutes(t, func(pe *PE) (err error) {
		members := []int{1, 0}
		for _, alone := range members {
			if pe.Rank() == alone {
				pe.world.group.SetTimeout(time.Millisecond)
				_, refusal := pe.Create(testCall, pe.world, members, 0)
				pe.world.group.SetTimeout(0)
				text := fmt.Sprintf("waiting for PE %d to make a team of the members [1 0] with tag 0 on SHMEM_TEAM_WORLD", 1-alone)
				err = errors.Join(err, expectError(pe, refusal, diag.Timeout, text))
			}
			err = errors.Join(err, pe.world.Barrier(testCall))
			team, refusal := pe.Create(testCall, pe.world, members, 0)
			if refusal != nil {
				return refusal
			}
			err = errors.Join(err, checkTeam(pe, team, members), team.passSmallRound())
		}
		return err
	})
}

func TestAMemberWithoutASlotRefusesTheTeamForAll(t *testing.T) {
	runJob(t, []int{0, 0}, nil, func(pe *PE) error {
		for taken := pe.Rank() == 1; taken; {
			_, taken = pe.workspace.TakeSlot()
		}
		_, refusal := pe.Create(testCall, pe.world, []int{0, 1}, 0)
		return expectError(pe, refusal, diag.System, "PE 1 is in as many teams as it can be")
	})
}
