package diag

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"goshmem/impl/memory"
	"goshmem/impl/system"
)

// Job is what a monitor needs from its PE.
type Job interface {
	// ReadBoard reads the start of a PE's board, whatever that PE is doing.
	ReadBoard(pe int, into []byte)
	// RequestSample stores a ticket, or 0, in the word by which a PE knows that it is to show whether it polls.
	RequestSample(pe int, ticket uint64)
	// Shareable prepares a text for other PEs to print.
	Shareable(text string) string
	// Claim returns true to the first PE of the job that asks.
	Claim() bool
	// Entered returns, by group, the last meeting that this PE has entered.
	Entered() map[uint64]uint64
	// Threaded reports whether other threads may call the library while one waits.
	Threaded() bool
	// Holds reports whether a PE holds a lock.
	Holds(pe int, lock memory.Address) bool
	// End ends the job with a failure and shows the message, if any. It does not return.
	End(message string)
}

// Monitor shows a PE's long waits on its board, and reads other PEs' boards to find out why they last.
// Nothing here runs before a wait has lasted for Notice.
type Monitor struct {
	job        Job
	rank, size int
	timeout    time.Duration

	mu     sync.Mutex
	board  []byte
	status status
	serial uint64

	sampler

	reading            sync.RWMutex
	closed             bool
	failing, inquiring atomic.Bool
}

const (
	// Notice is how long a wait lasts before the monitor hears of it.
	Notice = 10 * time.Millisecond
	// Refresh is how often it hears again.
	Refresh = 100 * time.Millisecond

	firstInquiry, lastInquiry = 200 * time.Millisecond, 2 * time.Second
)

// NewMonitor watches one PE. A wait that outlasts the timeout, if there is one, ends the job. Ticket is the word
// that RequestSample sets.
func NewMonitor(job Job, rank, size int, board []byte, ticket *atomic.Uint64, timeout time.Duration) *Monitor {
	return &Monitor{job: job, rank: rank, size: size, board: board, timeout: timeout, sampler: sampler{ticket: ticket}}
}

// Close waits for reads in progress. The job's memory is not touched afterwards.
func (m *Monitor) Close() {
	m.reading.Lock()
	defer m.reading.Unlock()
	m.closed = true
}

// Watch is the monitor's record of one wait. The zero value is a wait that it has not heard of.
type Watch struct {
	serial  uint64
	inquiry time.Duration
}

// Observe takes the latest description of a wait, and ends the job if the wait cannot end or has run out of time.
func (m *Monitor) Observe(watch *Watch, wait Wait, elapsed time.Duration) {
	if wait.Passing && wait.Call.Name == nil { // the library's own, as when it reads a board
		return
	}
	wait = m.show(watch, wait)
	if m.timeout > 0 && elapsed >= m.timeout {
		m.Fail(func() string {
			time.Sleep(3 * Notice) // lets waits that began with this one show
			return fmt.Sprintf("%s: PE %d has waited longer than SHMEM_TIMEOUT=%g seconds.\n%s",
				wait.Routine, m.rank, m.timeout.Seconds(), m.Report())
		})
	}
	if wait.Blocker != NoPE && elapsed >= max(watch.inquiry, firstInquiry) {
		watch.inquiry = elapsed + min(elapsed, lastInquiry)
		if cause := m.inquire(wait); cause != "" {
			m.Fail(func() string {
				return fmt.Sprintf("%s: PE %d: deadlock: %s.\n%s", wait.Routine, m.rank, cause, m.report(m.surveyUntil(settled)))
			})
		}
	}
}

// inquire is deadlock with a time limit, since a stopped PE does not answer over the network. Until it does, no
// further inquiry starts.
func (m *Monitor) inquire(wait Wait) string {
	if m.inquiring.Swap(true) {
		return ""
	}
	var answer atomic.Value
	system.Within(answerLimit, func() {
		answer.Store(m.deadlock(wait))
		m.inquiring.Store(false)
	})
	cause, _ := answer.Load().(string)
	return cause
}

// ThreadLevelRaised notes that the PE tells active sets by their pSync from now on, which the others must do too.
func (m *Monitor) ThreadLevelRaised() {
	m.update(func(s *status) { s.Raised = m.job.Entered() })
}

// Waiting returns the routine in which some thread of this PE has been waiting for a while, if there is one.
func (m *Monitor) Waiting() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.status.Waits) == 0 {
		return ""
	}
	return m.status.Waits[0].Routine
}

func (m *Monitor) complete(wait Wait) Wait {
	wait.Routine, wait.Site = wait.Call.Routine(), siteOf(wait.Call.Caller)
	wait.Text = m.job.Shareable(wait.Text)
	return wait
}

func (m *Monitor) show(watch *Watch, wait Wait) Wait {
	wait = m.complete(wait)
	m.update(func(s *status) {
		if watch.serial == 0 {
			m.serial++
			watch.serial = m.serial
		}
		wait.Serial = watch.serial
		s.Waits = append(slices.DeleteFunc(s.Waits, withSerial(watch.serial)), wait)
		if !wait.Passing && !m.job.Threaded() {
			s.Entered = m.job.Entered()
		}
	})
	return wait
}

// Finish notes that a wait has ended.
func (m *Monitor) Finish(watch *Watch) {
	if watch.serial != 0 {
		m.update(func(s *status) { s.Waits, s.Entered = slices.DeleteFunc(s.Waits, withSerial(watch.serial)), nil })
	}
}

func withSerial(serial uint64) func(Wait) bool {
	return func(wait Wait) bool { return wait.Serial == serial }
}

func (m *Monitor) update(change func(*status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
	m.status.writeTo(m.board)
}

// Fail ends the job with one message, however many PEs and threads fail together. It does not return.
func (m *Monitor) Fail(message func() string) {
	var lost atomic.Bool
	lost.Store(m.failing.Swap(true))
	if !lost.Load() {
		system.Within(answerLimit, func() {
			m.reading.RLock()
			defer m.reading.RUnlock()
			lost.Store(!m.closed && !m.job.Claim())
		})
	}
	if lost.Load() {
		time.Sleep(5 * answerLimit) // the winner reads this PE's board, and then ends it
		m.job.End("")
	}
	m.job.End(message())
}

// Linger keeps a PE that exits without finalizing in the job until leave returns, since others may still use its
// memory. It ends the job if they turn out to wait for the PE itself.
func (m *Monitor) Linger(leave func()) {
	m.update(func(s *status) { s.Exited = true })
	left := make(chan struct{})
	go func() {
		defer close(left)
		leave()
	}()
	var before []status
	for pause := firstInquiry; ; pause = min(2*pause, lastInquiry) {
		select {
		case <-left:
			return
		case <-time.After(pause):
		}
		now := m.survey()
		if slices.ContainsFunc(now, m.needsThisPE) || (pause == lastInquiry && standstill(before, now)) {
			m.Fail(func() string {
				now = m.surveyUntil(settled)
				return fmt.Sprintf("shmem: %s exited without calling shmem_finalize while other PEs still wait. Every PE must "+
					"reach shmem_finalize; to end the whole job early, call shmem_global_exit.\n%s",
					PEs(where(now, func(s status) bool { return s.Exited })), m.report(now))
			})
		}
		before = now
	}
}

func (m *Monitor) needsThisPE(s status) bool {
	entered := m.job.Entered()
	return slices.ContainsFunc(s.Waits, func(wait Wait) bool {
		if wait.Lock != nil {
			return wait.Blocker == m.rank && m.job.Holds(m.rank, *wait.Lock)
		}
		meeting := wait.Meeting
		return meeting != nil && slices.Contains(meeting.Members, m.rank) && entered[meeting.Group] < meeting.Sequence
	})
}

// standstill reports whether some PEs have sat in the same waits between two surveys, and all others have exited.
func standstill(before, now []status) bool {
	waiting := false
	for pe, s := range now {
		if s.Exited {
			continue
		}
		if s.Entered == nil || len(s.Waits) != 1 || len(before[pe].Waits) != 1 || s.Waits[0].Serial != before[pe].Waits[0].Serial {
			return false
		}
		waiting = true
	}
	return waiting
}

func where(statuses []status, test func(status) bool) (pes []int) {
	for pe, s := range statuses {
		if test(s) {
			pes = append(pes, pe)
		}
	}
	return pes
}
