package impl

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"goshmem/impl/collective"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
	"goshmem/impl/symheap"
)

// expectError returns nil if err has a code and its message holds a text.
func expectError(pe *PE, err error, code diag.Code, text string) error {
	if diag.CodeOf(err) != code || !strings.Contains(pe.Explain(testCall, err), text) {
		return fmt.Errorf("PE %d wants code %d and %q, and has code %d: %w", pe.Rank(), code, text, diag.CodeOf(err), err)
	}
	return nil
}

// buffers are a PE's source and dest, of int64.
type buffers struct{ source, dest []byte }

func newBuffers(pe *PE) buffers { return buffers{symmetricBytes(pe, 4<<20), symmetricBytes(pe, 4<<20)} }

func (b buffers) call(kind collective.Kind, count uint64) collective.Call {
	call := collective.Call{Call: testCall, Kind: kind, Count: count, Width: 8, DestStride: 1, SourceStride: 1}
	call.Element = memory.Int64
	call.Dest.Pointer, call.Source.Pointer = memory.Pointer(b.dest), memory.Pointer(b.source)
	return call
}

// sum checks that a team can still add up its members' numbers.
func (b buffers) sum(pe *PE, team *Team, count uint64) error {
	for i := range count {
		encode(memory.Int64, b.source[8*i:], uint64(team.Rank()+1))
	}
	if err := pe.Collective(team.Group(), b.call(collective.Reduce, count)); err != nil {
		return err
	}
	if got, want := *(*int64)(memory.Pointer(b.dest[8*(count-1):])), int64(team.Size()*(team.Size()+1)/2); got != want {
		return fmt.Errorf("the sum is %d, not %d", got, want)
	}
	return nil
}

func TestEveryMemberGetsAMismatchAndTheTeamWorksOn(t *testing.T) {
	kinds := []collective.Kind{collective.Broadcast, collective.FCollect, collective.AllToAll, collective.Reduce, collective.InclusiveScan, collective.Allocate}
	counts := []uint64{1, 600, 5000, 20000} // inline, wide and direct
	type choice struct {
		Kind  collective.Kind
		Count uint64
	}
	drawChoice := rapid.Custom(func(t *rapid.T) choice {
		return choice{rapid.SampledFrom(kinds).Draw(t, "kind"), rapid.SampledFrom(counts).Draw(t, "count")}
	})
	rapid.Check(t, func(t *rapid.T) {
		size, hostCount := rapid.IntRange(2, 6).Draw(t, "PEs"), rapid.SampledFrom([]int{2, 1, 3, 6}).Draw(t, "hosts")
		hosts := rapid.SliceOfN(rapid.IntRange(0, hostCount-1), size, size).Draw(t, "host of each PE")
		subgroup, culprit := rapid.SampledFrom([]int{16, 1, 2}).Draw(t, "subgroup"), rapid.IntRange(0, size-1).Draw(t, "culprit")
		choices := rapid.SliceOfNDistinct(drawChoice, 2, 2, rapid.ID).Draw(t, "the culprit's call and the others'")
		before, after := rapid.SampledFrom(counts).Draw(t, "count before"), rapid.SampledFrom(counts).Draw(t, "count after")
		runJob(t, hosts, func(s *config.Settings) { s.SubgroupSize = subgroup }, func(pe *PE) error {
			b, mine := newBuffers(pe), choices[1]
			if pe.Rank() == culprit {
				mine = choices[0]
			}
			err := b.sum(pe, pe.World(), before)
			var mismatch error
			if mine.Kind == collective.Allocate {
				_, mismatch = pe.Allocate(testCall, symheap.Request{Segment: memory.Heap, Size: mine.Count})
			} else {
				call := b.call(mine.Kind, mine.Count)
				call.Call = diag.Named(fmt.Sprint("collective_", mine.Kind))
				mismatch = pe.Collective(pe.World().Group(), call)
			}
			err = errors.Join(err, expectError(pe, mismatch, diag.Mismatch, fmt.Sprintf("PE %d ", culprit)), b.sum(pe, pe.World(), after))
			// A different offset would be a mismatch too.
			return errors.Join(err, pe.Free(testCall, memory.Pointer(symmetricBytes(pe, 64))))
		})
	})
}

func onEachLayout(t *testing.T, test func(t *testing.T, hosts []int)) {
	for name, hosts := range map[string][]int{"one host": {0, 0, 0, 0}, "two hosts": {0, 1, 0, 1}, "four hosts": {0, 1, 2, 3}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, hosts)
		})
	}
}

func TestAMemberThatWithdrawsTellsTheOthers(t *testing.T) {
	onEachLayout(t, func(t *testing.T, hosts []int) {
		runJob(t, hosts, nil, func(pe *PE) error {
			b := newBuffers(pe)
			uneven := b.call(collective.AllToAllV, 0)
			uneven.Varied = &collective.Varied{
				SourceCounts: []uint64{1, 1, 1, 1}, SourceOffsets: []uint64{0, 1, 2, 3}, DestCounts: []uint64{1, 1, 1, 1}, DestOffsets: []uint64{0, 2, 4, 6},
			}
			tooShort := b.call(collective.Collect, 1)
			if pe.Rank() == 2 {
				uneven.Varied.DestCounts[1] = 2
				tooShort.Dest.Pointer = memory.Pointer(b.dest[len(b.dest)-8:])
			}
			return errors.Join(
				expectError(pe, pe.Collective(pe.World().Group(), uneven), diag.Mismatch, "test: PE 2: counts differ: PE 1 sends 1 elements"),
				expectError(pe, pe.Collective(pe.World().Group(), tooShort), diag.Mismatch, "test: PE 2: dest covers 32 bytes"),
				b.sum(pe, pe.World(), 1))
		})
	})
}

// No member has a short time limit, so only the news from the one that was cancelled can end the others' waits.
func TestACancelledCollectiveRevokesOnlyItsTeam(t *testing.T) {
	onEachLayout(t, func(t *testing.T, hosts []int) {
		runJob(t, hosts, nil, func(pe *PE) error {
			b := newBuffers(pe)
			team, err := pe.Split(testCall, pe.World(), Triplet{0, 1, pe.Size()})
			if err != nil {
				return err
			}
			if pe.Rank() == 1 {
				processOf(pe).cancelling.Store(true)
				err = expectError(pe, team.Barrier(testCall), diag.Cancelled, "shmemx_cancel")
				processOf(pe).cancelling.Store(false)
			}
			err = errors.Join(err, pe.World().Barrier(testCall))
			// Where all read each other's messages, the first barrier finds that PE 1 did arrive in it.
			_ = team.Barrier(testCall)
			return errors.Join(err,
				expectError(pe, team.Barrier(testCall), diag.Cancelled, "the team of PEs 0-3 is out of step"),
				pe.Destroy(testCall, team),
				b.sum(pe, pe.World(), 5000))
		})
	})
}

func TestACancelledWaitForALockPassesTheLockOn(t *testing.T) {
	onEachLayout(t, func(t *testing.T, hosts []int) {
		runJob(t, hosts, nil, func(pe *PE) (err error) {
			pe.AllowThreads() // or the wait below would be a deadlock
			word := memory.Pointer(symmetricBytes(pe, 8))
			lock := func() error {
				_, err := pe.Lock(testCall, word, route.Blocking)
				return err
			}
			if pe.Rank() == 0 {
				err = lock()
			}
			err = errors.Join(err, pe.World().Barrier(testCall))
			if pe.Rank()%2 == 1 {
				time.AfterFunc(300*time.Millisecond, func() { processOf(pe).cancelling.Store(true) })
				err = errors.Join(err, expectError(pe, lock(), diag.Cancelled, "shmemx_cancel"))
				processOf(pe).cancelling.Store(false)
			}
			err = errors.Join(err, pe.World().Barrier(testCall))
			if pe.Rank() == 0 {
				err = errors.Join(err, pe.Unlock(testCall, word))
			}
			if pe.Rank() != 3 { // which never asks again
				err = errors.Join(err, lock(), pe.Unlock(testCall, word))
			}
			return errors.Join(err, pe.World().Barrier(testCall))
		})
	})
}

func TestEveryPEGetsTheReasonForARefusal(t *testing.T) {
	runJob(t, []int{0, 1, 0}, nil, func(pe *PE) error {
		if pe.Rank() == 1 {
			pe.Heap.Backing = 1 << 20
		}
		block, err := pe.Allocate(testCall, symheap.Request{Segment: memory.Heap, Size: 2 << 20})
		assert.Nil(t, block)
		assert.True(t, diag.IsRefusal(err))
		return errors.Join(
			expectError(pe, err, diag.System, "test: PE 1: returns NULL for 2097152 bytes: the host's memory can back 1"),
			pe.Free(testCall, memory.Pointer(symmetricBytes(pe, 64))))
	})
}
