package diag

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// stoppedPeer is a job of two, as PE 0 sees it when PE 1 does not answer.
type stoppedPeer struct {
	Job
	board   []byte
	resumed chan struct{}
	message chan string
}

func (j stoppedPeer) ReadBoard(pe int, into []byte) {
	if pe == 0 {
		copy(into, j.board)
	} else {
		<-j.resumed
	}
}

func (stoppedPeer) Shareable(text string) string { return text }
func (stoppedPeer) Claim() bool                  { return true }
func (stoppedPeer) Threaded() bool               { return false }
func (stoppedPeer) Entered() map[uint64]uint64   { return nil }

func (j stoppedPeer) End(message string) {
	j.message <- message
	runtime.Goexit()
}

func TestAStoppedPEDoesNotDefeatTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := stoppedPeer{board: make([]byte, BoardSize), resumed: make(chan struct{}), message: make(chan string)}
		defer close(job.resumed)
		go func() {
			monitor, watch := NewMonitor(job, 0, 2, job.board, new(atomic.Uint64), 10*time.Second), &Watch{}
			wait := Wait{Call: Named("shmem_barrier_all"), Blocker: 1, Meeting: &Meeting{Name: "SHMEM_TEAM_WORLD", Members: []int{0, 1}}}
			for start := time.Now(); ; time.Sleep(Refresh) {
				monitor.Observe(watch, wait, time.Since(start))
			}
		}()
		require.Equal(t, "shmem_barrier_all: PE 0 has waited longer than SHMEM_TIMEOUT=10 seconds.\n"+
			"  PE 0: in shmem_barrier_all: on SHMEM_TEAM_WORLD, where PE 1 has not arrived\n  PE 1: no answer", <-job.message)
	})
}
