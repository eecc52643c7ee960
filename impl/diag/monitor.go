package diag

import (
	"cmp"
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
	// ReadStatus reads the start of a PE's status area, whatever that PE is doing.
	ReadStatus(pe int, into []byte) error
	// RequestSample stores a sample's number, or 0, in the word by which a PE knows that it is to show whether it polls.
	RequestSample(pe int, sample uint64) error
	// Claim returns true to the first PE of the job that asks.
	Claim() (bool, error)
	// Holds reports whether a PE is known to hold a lock.
	Holds(pe int, lock memory.Address) bool
	// Shareable prepares a text for other PEs to print.
	Shareable(text string) string
	// Entered returns, by group, the last round that this PE has entered.
	Entered() map[uint64]uint64
	// Exits returns the other PEs whose programs have ended, in a job that goes on without them.
	Exits() Exits
	// Loss returns the death that is about to fail all waits of such a job, or nil.
	Loss() error
	// Traffic returns the state of this PE's messages, or nil if one may move by itself.
	Traffic() *Traffic
	// Threaded reports whether other threads may call the library while one waits.
	Threaded() bool
	// Revoked hears of a group that has been revoked outside its own calls.
	Revoked(group uint64, code Code)
	// Failed hears of an error that involves other PEs, while the status still shows the wait that it ends, if any.
	Failed(call Call, err error)
}

// Monitor shows a PE's long waits in its status, and reads other PEs' statuses to find out why they last.
// Nothing here runs before a wait has lasted for Notice.
type Monitor struct {
	job                       Job
	rank, size                int
	timeout                   time.Duration
	firstInquiry, lastInquiry time.Duration // the first and the longest pause between a wait's looks at other PEs

	mu         sync.Mutex
	statusArea []byte
	status     status
	serial     uint64
	batching   bool // status has revocations that are still to be written

	sampler

	reading            sync.RWMutex
	closed             bool
	claimed, inquiring atomic.Bool
}

// Options describe a monitor's PE.
type Options struct {
	Job        Job
	Rank, Size int
	StatusArea []byte         // of StatusSize bytes, which other PEs can read
	Sample     *atomic.Uint64 // the word that RequestSample sets
	Timeout    time.Duration  // of any wait; 0 means none
	PEsPerCPU  int            // on the job's fullest machine
}

const (
	// Notice is how long a wait lasts before the monitor hears of it.
	Notice = 10 * time.Millisecond
	// Refresh is how often it hears again.
	Refresh = 100 * time.Millisecond

	firstInquiry, lastInquiry = 200 * time.Millisecond, 2 * time.Second
	// inquiryPerPE delays inquiries where many PEs share a CPU. There a healthy wait lasts until each has had its turn, and
	// all PEs' inquiries would lengthen it, and so cause more.
	inquiryPerPE = 16 * time.Millisecond
)

// NewMonitor watches one PE.
func NewMonitor(o Options) *Monitor {
	turn := time.Duration(o.PEsPerCPU) * inquiryPerPE
	return &Monitor{
		job: o.Job, rank: o.Rank, size: o.Size, statusArea: o.StatusArea, timeout: o.Timeout, sampler: sampler{requested: o.Sample},
		firstInquiry: max(firstInquiry, turn), lastInquiry: max(lastInquiry, turn),
	}
}

// Close waits for reads in progress. The job's memory is not touched afterwards.
func (m *Monitor) Close() {
	m.reading.Lock()
	defer m.reading.Unlock()
	m.closed = true
}

// Entry is the monitor's record of one wait. The zero value is a wait that it has not heard of.
type Entry struct {
	serial      uint64
	nextInquiry time.Duration

	// These are for a job from which PEs have exited.
	neededExits []int // at the last observation
	survey      []status
	nextSurvey  time.Duration
}

// Observe takes the latest description of a wait, and returns an error if the wait cannot end or has run out of time.
func (m *Monitor) Observe(entry *Entry, wait Wait, elapsed time.Duration) error {
	if wait.Transient && wait.Call.Name == nil { // the library's own, as when it reads a status
		return nil
	}
	wait = m.show(entry, wait)
	v := m.exitVerdict(entry, wait, elapsed)
	switch limit := cmp.Or(wait.Limit, m.timeout); {
	case v.err != nil:
	case limit > 0 && elapsed >= limit:
		v.err = m.timedOut(wait)
	case (wait.Blocker != NoPE || wait.Revocable != nil) && elapsed >= max(entry.nextInquiry, m.firstInquiry):
		entry.nextInquiry = elapsed + min(elapsed, m.lastInquiry)
		v = m.inquire(wait)
		v.err = m.rootCause(entry, v.err)
	}
	if v.err == nil {
		return nil
	}
	m.job.Failed(wait.Call, v.err)
	m.revoke(v.revoked)
	for group, code := range v.revoked {
		m.job.Revoked(group, code)
	}
	if wait.Revocable != nil {
		m.revoke(revocations{wait.Revocable.Group: CodeOf(v.err)})
	}
	// The wait stays shown for the message, which takes a while, but no longer counts towards a deadlock.
	m.update(func(s *status) { s.Entered = nil })
	Settle(v.err)
	return v.err
}

// Settle writes an error's message now, while the statuses that it tells of are still shown.
func Settle(err error) { _ = err.Error() }

// jobError is an error that takes the statuses of several PEs to explain.
func jobError(code Code, message func() string) error {
	return explained(code.Errorf("the job is stuck"), message)
}

func (m *Monitor) timedOut(wait Wait) error {
	return jobError(Timeout, func() string {
		time.Sleep(3 * Notice) // lets waits that began with this one show
		limit := fmt.Sprintf("SHMEM_TIMEOUT=%g", m.timeout.Seconds())
		if wait.Limit > 0 {
			limit = fmt.Sprintf("the team's time-out of %g", wait.Limit.Seconds())
		}
		return fmt.Sprintf("%s: PE %d has waited longer than %s seconds.\n%s", wait.Routine, m.rank, limit, m.Report())
	})
}

// inquire asks whether a wait can still end. It has a time limit, since a stopped PE does not answer over the network.
// Until that does, no further inquiry starts.
func (m *Monitor) inquire(wait Wait) verdict {
	if m.inquiring.Swap(true) {
		return verdict{}
	}
	answer := make(chan verdict, 1)
	system.Within(answerLimit, func() {
		defer m.inquiring.Store(false)
		v := m.revocation(wait)
		if v.err == nil {
			v = m.deadlock(wait)
		}
		answer <- v
	})
	if len(answer) == 0 {
		return verdict{}
	}
	return <-answer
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
	wait.Routine = wait.Call.Routine()
	wait.Site = siteOf(wait.Call.Caller)
	wait.Text = m.job.Shareable(wait.Text)
	return wait
}

func (m *Monitor) show(entry *Entry, wait Wait) Wait {
	wait = m.complete(wait)
	if wait.Blocker != NoPE && !wait.Message && !wait.Transient {
		wait.Traffic = m.job.Traffic()
	}
	m.update(func(s *status) {
		if entry.serial == 0 {
			m.serial++
			entry.serial = m.serial
		}
		wait.Serial = entry.serial
		s.Waits = append(slices.DeleteFunc(s.Waits, withSerial(entry.serial)), wait)
		if !wait.Transient && !m.job.Threaded() {
			s.Entered = m.job.Entered()
		}
	})
	return wait
}

// Finish notes that a wait has ended.
func (m *Monitor) Finish(entry *Entry) {
	if entry.serial == 0 {
		return
	}
	m.update(func(s *status) {
		s.Waits = slices.DeleteFunc(s.Waits, withSerial(entry.serial))
		s.Entered = nil
	})
	*entry = Entry{}
}

func withSerial(serial uint64) func(Wait) bool {
	return func(wait Wait) bool { return wait.Serial == serial }
}

func (m *Monitor) update(change func(*status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
	m.status.writeTo(m.statusArea)
}

// ClaimReport returns true to one thread of the whole job, so that a job shows one message however many PEs and threads
// fail together. If the other PEs cannot be asked, it returns true once on each PE.
func (m *Monitor) ClaimReport() bool {
	if m.claimed.Swap(true) {
		return false
	}
	var lost atomic.Bool
	system.Within(answerLimit, func() {
		m.reading.RLock()
		defer m.reading.RUnlock()
		if !m.closed {
			first, err := m.job.Claim()
			lost.Store(err == nil && !first)
		}
	})
	return !lost.Load()
}

// ReportLimit bounds how long the thread that has claimed the report needs the other PEs' statuses.
const ReportLimit = 5 * answerLimit
