package impl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"goshmem/impl/collective"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

var mixedHosts = [][]int{{0, 0, 0}, {0, 1, 0}}

func checkSum(team *Team) error {
	ones := slices.Repeat([]int32{1}, 5000)
	if err := team.Exchange(new(sumOf(ones))); err != nil {
		return err
	}
	if got := ones[len(ones)-1]; got != int32(team.Size()) {
		return fmt.Errorf("the sum is %d on %d members", got, team.Size())
	}
	return nil
}

// withLists turns a sum into a call that has a part of its count for every member, in each direction.
func withLists(x *collective.Exchange, pattern collective.Pattern, rank int) {
	x.Pattern = pattern
	counts := slices.Repeat([]int{int(x.Count)}, 3)
	if x.TakesDests(rank) {
		x.Dests = partsOf(make([]int32, 3*x.Count), counts)
	}
	if x.TakesSources(rank) {
		x.Sources = partsOf(make([]int32, 3*x.Count), counts)
	}
}

func TestExchangesThatDifferAreExplainedToAll(t *testing.T) {
	// Only PE 2 is odd.
	differences := map[string]func(x *collective.Exchange, rank int, odd uint8){
		"counts differ: PE 2 passed 1, PEs 0-1 passed": func(x *collective.Exchange, _ int, odd uint8) {
			x.Count -= uint64(odd) * (x.Count - 1)
		},
		"types differ: PE 2 passed uint32, PEs 0-1 passed int32":     func(x *collective.Exchange, _ int, odd uint8) { x.Element += memory.Element(odd) },
		"operations differ: PE 2 passed product, PEs 0-1 passed sum": func(x *collective.Exchange, _ int, odd uint8) { x.Reduction = memory.Reduction(odd) },
		"roots differ: PE 2 passed 1, PEs 0-1 passed 0": func(x *collective.Exchange, _ int, odd uint8) {
			x.Pattern, x.Root = collective.TeamBroadcast, int(odd)
		},
		"PE 2 called other, PEs 0-1 called test": func(x *collective.Exchange, _ int, odd uint8) {
			if odd == 1 {
				x.Pattern, x.Call = collective.TeamSync, diag.Named("other")
			}
		},
		"PE 2 sends 1 elements, but PE 0 expects": func(x *collective.Exchange, rank int, odd uint8) {
			withLists(x, collective.TeamGatherV, rank)
			x.Count -= uint64(odd) * (x.Count - 1)
		},
		"PE 2 sends 0 elements, but PE 1 expects": func(x *collective.Exchange, rank int, odd uint8) {
			withLists(x, collective.TeamAllToAllV, rank)
			x.Sources[1].Count *= uint64(1 - odd)
		},
		"count lists differ: PE 2 passed one with the sum": func(x *collective.Exchange, rank int, odd uint8) {
			withLists(x, collective.TeamReduceScatterV, rank)
			x.Sources[0].Count -= uint64(odd)
		},
	}
	for _, hosts := range mixedHosts {
		for text, change := range differences {
			runJob(t, hosts, nil, func(pe *PE) (err error) {
				for i, count := range []int{2, 50000} {
					x := sumOf(make([]int32, count))
					change(&x, pe.Rank(), uint8(pe.Rank()/2))
					failure := startOrRun(pe.world, x, (pe.Rank()+i)%2 == 0)()
					err = errors.Join(err, expectError(pe, failure, diag.Mismatch, text), checkSum(pe.world))
				}
				return err
			})
		}
	}
}

func TestWrongExchangesAreRefused(t *testing.T) {
	runJob(t, []int{0, 0}, nil, func(pe *PE) (err error) {
		elements, symmetric := make([]int32, 100), memory.Pointer(symmetricBytes(pe, 64))
		for text, change := range map[string]func(*collective.Exchange){
			"the root 2 is outside 0..1":            func(x *collective.Exchange) { x.Pattern, x.Root = collective.TeamReduce, 2 },
			"dest is NULL, but is to hold 40 bytes": func(x *collective.Exchange) { x.Dest = nil },
			"more than any memory holds":            func(x *collective.Exchange) { x.Count = 1 << 62 },
			"where symmetric memory ends":           func(x *collective.Exchange) { x.Dest, x.Source, x.Count = symmetric, symmetric, 1<<40 },
			"overlap, 4 bytes apart":                func(x *collective.Exchange) { x.Dest = unsafe.Add(x.Dest, 4) },
			"float":                                 func(x *collective.Exchange) { x.Element, x.Reduction = memory.Float32, memory.BitOr },
			"from member 0 and that for member 0 overlap": func(x *collective.Exchange) {
				x.Pattern, x.Dest = collective.TeamAllToAll, unsafe.Add(x.Dest, 8)
			},
			"dests, entry 1: the buffer is NULL": func(x *collective.Exchange) {
				x.Pattern, x.Dests = collective.TeamAllGatherV, []collective.Part{{}, {Count: 1}}
			},
		} {
			x := sumOf(elements[:10])
			change(&x)
			err = errors.Join(err, expectError(pe, startOrRun(pe.world, x, pe.Rank() == 0)(), diag.Argument, text))
		}
		return errors.Join(err, checkSum(pe.world))
	})
}

// Each way of giving up on a member that never comes revokes the team and leaves the others working.
func TestUnfinishedExchangesRevokeTheirTeam(t *testing.T) {
	start := func(team *Team) Request {
		request, _ := team.StartExchange(sumOf(make([]int32, 50000)), NoStream)
		return request
	}
	ways := map[string]func(*PE, *Team) error{
		"time-out": func(pe *PE, team *Team) error {
			team.Group().SetTimeout(20 * time.Millisecond)
			request := start(team)
			team.Group().SetTimeout(time.Hour)
			return expectError(pe, resultOf(request), diag.Timeout, "longer than the team's time-out of 0.02 seconds")
		},
		"time-out behind a request": func(pe *PE, team *Team) error {
			request := start(team)
			defer request.Cancel()
			team.Group().SetTimeout(20 * time.Millisecond)
			err := expectError(pe, checkSum(team), diag.Timeout, "earlier non-blocking calls")
			team.Group().SetTimeout(0)
			return err
		},
		"a later request is cancelled": func(pe *PE, team *Team) error {
			first, second := start(team), start(team)
			second.Cancel()
			return cmp.Or(expectError(pe, resultOf(first), diag.Cancelled, "was cancelled"), expectError(pe, resultOf(second), diag.Cancelled, "was cancelled"))
		},
		"waits are cancelled, and then the request": func(pe *PE, team *Team) error {
			request := start(team)
			processOf(pe).cancelling.Store(true)
			_, waited := request.Await(testCall, NoLimit)
			behind := checkSum(team)
			processOf(pe).cancelling.Store(false)
			if ended, _ := request.Await(testCall, 20*time.Millisecond); ended {
				return errors.New("shmemx_cancel has ended a request")
			}
			request.Cancel()
			return cmp.Or(expectError(pe, waited, diag.Cancelled, "shmemx_cancel"), expectError(pe, behind, diag.Cancelled, "shmemx_cancel"))
		},
	}
	for _, hosts := range mixedHosts {
		for _, giveUp := range ways {
			runJob(t, hosts, nil, func(pe *PE) (err error) {
				if team := duplicate(pe); pe.Rank() == 0 {
					err = giveUp(pe, team)
					if later := checkSum(team); later == nil || team.Group().Revoked() == nil {
						err = errors.Join(err, errors.New("the team still takes calls"))
					}
				}
				return errors.Join(err, checkSum(pe.world))
			})
		}
	}
}

func TestAnEarlyDestroyIsExplainedToTheMembersThatGoOn(t *testing.T) {
	runJob(t, []int{0, 0}, nil, func(pe *PE) error {
		team := duplicate(pe)
		if pe.Rank() == 0 {
			request, err := team.StartDestroy(diag.Named("destroy"))
			return cmp.Or(err, expectError(pe, resultOf(request), diag.Mismatch, "PE 0 called destroy"))
		}
		return cmp.Or(expectError(pe, checkSum(team), diag.Mismatch, "PE 0 called destroy"), expectError(pe, checkSum(team), diag.Mismatch, "out of step"))
	})
}

func TestAQueuedMismatchLeavesAllocationsSymmetric(t *testing.T) {
	offsets := make([]memory.Address, 2)
	runJob(t, []int{0, 0}, func(s *config.Settings) { s.Check = true }, func(pe *PE) error {
		freed := symmetricBytes(pe, 4096)
		symmetricBytes(pe, 4096)
		err := pe.Free(testCall, memory.Pointer(freed))
		if pe.Rank() == 1 {
			time.Sleep(20 * time.Millisecond)
		}
		request, _ := pe.world.StartExchange(sumOf(make([]int32, 1+pe.Rank())), NoStream)
		if pe.Rank() == 1 {
			_ = resultOf(request)
		}
		offsets[pe.Rank()], _ = pe.Addresses.Locate(memory.Pointer(symmetricBytes(pe, 4096)))
		return cmp.Or(err, expectError(pe, resultOf(request), diag.Mismatch, "counts differ"))
	})
	assert.Equal(t, offsets[0], offsets[1])
}

// A window that is not given back would leave the control area growing.
func TestCallsThatNobodyJoinsGiveTheirWindowBack(t *testing.T) {
	runJob(t, []int{0, 0}, nil, func(pe *PE) error {
		teams := []*Team{duplicate(pe), duplicate(pe), duplicate(pe)}
		err := checkSum(pe.world)
		before := pe.router.InUse(memory.Control)
		for _, team := range teams[:3*pe.Rank()] {
			request, _ := team.StartExchange(sumOf(make([]int32, 50000)), NoStream)
			_, _ = request.Await(testCall, 2*time.Millisecond)
			request.Cancel()
			err = cmp.Or(err, expectError(pe, resultOf(request), diag.Cancelled, "cancelled"))
		}
		assert.Equal(t, before, pe.router.InUse(memory.Control))
		return err
	})
}

func TestCancellingARequestEndsTheBlockingCallBeforeIt(t *testing.T) {
	runJob(t, []int{0, 0}, nil, func(pe *PE) error {
		team := duplicate(pe)
		if pe.Rank() == 1 {
			return checkSum(pe.world)
		}
		blocked := make(chan error)
		go func() { blocked <- checkSum(team) }()
		for pe.monitor.Waiting() == "" {
			time.Sleep(time.Millisecond)
		}
		request, _ := team.StartExchange(sumOf(make([]int32, 1)), NoStream)
		request.Cancel()
		return cmp.Or(expectError(pe, <-blocked, diag.Cancelled, "another thread has cancelled"),
			expectError(pe, resultOf(request), diag.Cancelled, "cancelled"), checkSum(pe.world))
	})
}
