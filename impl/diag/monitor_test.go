package diag

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// stoppedPeer is a job of two, as PE 0 sees it when PE 1 does not answer.
type stoppedPeer struct {
	Job
	area    []byte
	resumed chan struct{}
}

func (j stoppedPeer) ReadStatus(pe int, into []byte) error {
	if pe == 0 {
		copy(into, j.area)
	} else {
		<-j.resumed
	}
	return nil
}

func (stoppedPeer) Shareable(text string) string { return text }
func (stoppedPeer) Failed(Call, error)           {}
func (stoppedPeer) Threaded() bool               { return false }
func (stoppedPeer) Traffic() *Traffic            { return nil }
func (stoppedPeer) Entered() map[uint64]uint64   { return nil }
func (stoppedPeer) Exits() Exits                 { return nil }

func TestAStoppedPEDoesNotDefeatTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := stoppedPeer{area: make([]byte, StatusSize), resumed: make(chan struct{})}
		defer close(job.resumed)
		monitor := NewMonitor(Options{Job: job, Size: 2, StatusArea: job.area, Sample: new(atomic.Uint64), Timeout: 10 * time.Second})
		round := &Round{Name: "SHMEM_TEAM_WORLD", Members: []int{0, 1}}
		wait := Wait{Call: Named("shmem_barrier_all"), Blocker: 1, Round: round, Revocable: round}
		var (
			entry Entry
			err   error
		)
		for start := time.Now(); err == nil; time.Sleep(Refresh) {
			err = monitor.Observe(&entry, wait, time.Since(start))
		}
		monitor.Finish(&entry)
		require.Equal(t, Timeout, CodeOf(err))
		require.EqualError(t, err, "shmem_barrier_all: PE 0 has waited longer than SHMEM_TIMEOUT=10 seconds.\n"+
			"  PE 0: in shmem_barrier_all: on SHMEM_TEAM_WORLD, where PE 1 has not arrived\n  PE 1: no answer")
	})
}

// gonePeer is a job of two, as PE 0 sees it when PE 1's status no longer changes.
type gonePeer struct {
	stoppedPeer
	last []byte
}

func (j gonePeer) ReadStatus(pe int, into []byte) error {
	copy(into, [][]byte{j.area, j.last}[pe])
	return nil
}

func TestAMismatchIsExplainedWithoutWaitingForAMemberThatHasGone(t *testing.T) {
	for _, last := range []status{{Exited: true}, {Revoked: revocations{7: Cancelled}}} {
		synctest.Test(t, func(t *testing.T) {
			job := gonePeer{stoppedPeer{area: make([]byte, StatusSize)}, make([]byte, StatusSize)}
			last.writeTo(job.last)
			monitor := NewMonitor(Options{Job: job, Size: 2, StatusArea: job.area})
			round := &Round{Group: 7, Name: "the team", Members: []int{0, 1}}
			start := time.Now() // of the test's own clock, which only sleeps advance
			err := monitor.Disagree(new(Entry), Wait{Call: Named("shmem_team_sync"), Blocker: NoPE, Round: round})
			require.ErrorContains(t, err, "collective calls differ on the team: PE 0 called shmem_team_sync, and PE 1 has left it.")
			require.Zero(t, time.Since(start))
		})
	}
}
