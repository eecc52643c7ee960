package diag

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"goshmem/impl/memory"
	"goshmem/impl/system"
)

// NoPE stands where no single PE is meant.
const NoPE = -1

// Wait describes why a call has not returned.
type Wait struct {
	Call      Call            `json:"-"`
	Blocker   int             // the PE that must act next, or NoPE
	Text      string          `json:",omitempty"` // what is awaited or, in a round, why the PE has withdrawn from it
	Lock      *memory.Address `json:",omitempty"` // in whose queue Blocker is next ahead
	Round     *Round          `json:",omitempty"`
	Transient bool            `json:"-"`          // it ends whatever the other PEs' programs do, so it has no part in a deadlock
	Message   bool            `json:",omitempty"` // it is for a message from or to Blocker
	// Traffic comes with such a wait, and the monitor adds it to others that may be part of a deadlock.
	Traffic *Traffic `json:",omitempty"`
	// Limit, unless 0, stands for SHMEM_TIMEOUT in this wait.
	Limit time.Duration `json:"-"`
	// Where Blocker is NoPE, AnyOf may list the PEs of which one must act. AnyPE stands for all of the job's.
	AnyOf []int `json:"-"`
	AnyPE bool  `json:"-"`
	// Revocable is set in a collective call, even where no Round is shown.
	Revocable *Round `json:"-"`
	// Ended, unless nil, is the error with which the wait is to end now.
	Ended error `json:"-"`

	// The monitor fills in the rest.
	Routine string
	Site    site
	Serial  uint64
}

// Round is one step of a collective call, which no member leaves before all have entered it.
type Round struct {
	Group    uint64 // the same on all members
	Sequence uint64
	Name     string
	Members  []int
	Class    string // equal for routines that may meet each other
	Terms    []Term
	Set      SetIdentity `json:",omitempty"`
	Last     bool        `json:",omitempty"` // a member enters it only when its other threads and streams have no call left
}

// SetIdentity says what a PE tells a call's active set from others by.
type SetIdentity uint8

// The identities. A call on a team has none.
const (
	SetByMembers SetIdentity = iota + 1
	SetBySync                // and by its members
)

// Term is an argument on which the members of a round must agree.
type Term struct{ Noun, Verb, Value string }

// status is what a PE shows to the others.
type status struct {
	Waits    []Wait            `json:",omitempty"` // one per thread that has waited for a while
	Entered  map[uint64]uint64 `json:",omitempty"` // by group, the last round entered; absent if other threads may enter more
	Raised   map[uint64]uint64 `json:",omitempty"` // the same, from when the PE began to tell active sets by their pSync
	Revoked  revocations       `json:",omitempty"` // those that the PE knows of
	Poll     *poll             `json:",omitempty"`
	Exited   bool              `json:",omitempty"`
	Final    Rounds            `json:",omitempty"` // Entered at that exit, in a job that goes on
	noAnswer bool
}

// in returns the PE's wait in a round, or nil.
func (s status) in(round *Round) *Wait {
	for i, wait := range s.Waits {
		if m := wait.Round; m != nil && m.Group == round.Group && m.Sequence == round.Sequence {
			return &s.Waits[i]
		}
	}
	return nil
}

// StatusSize is the room that a PE keeps for its status.
const StatusSize = 512 << 10

// A status area starts with the length and checksum of its text, by which a reader notices a write in progress.
const statusHeader = 8

func (s status) writeTo(area []byte) {
	text, _ := json.Marshal(s)
	for len(text) > len(area)-statusHeader {
		switch {
		case s.Entered != nil || s.Raised != nil:
			s.Entered, s.Raised = nil, nil
		case len(s.Waits) > 0:
			s.Waits = s.Waits[:len(s.Waits)/2]
		case s.Final != nil:
			s.Final = nil
		default:
			s.Revoked = nil
		}
		text, _ = json.Marshal(s)
	}
	copy(area[statusHeader:], text)
	binary.LittleEndian.PutUint64(area, uint64(len(text))<<32|uint64(crc32.ChecksumIEEE(text)))
}

func (m *Monitor) read(pe int) status {
	m.reading.RLock()
	defer m.reading.RUnlock()
	area := make([]byte, 1024)
	for attempt := 0; attempt < 20 && !m.closed; attempt++ {
		if m.job.ReadStatus(pe, area) != nil {
			break
		}
		header := binary.LittleEndian.Uint64(area)
		var s status
		switch end := statusHeader + min(header>>32, StatusSize-statusHeader); {
		case header == 0:
			return s
		case end > uint64(len(area)):
			area = make([]byte, end)
		case crc32.ChecksumIEEE(area[statusHeader:end]) == uint32(header) && json.Unmarshal(area[statusHeader:end], &s) == nil:
			return s
		default:
			time.Sleep(time.Millisecond)
		}
	}
	return status{noAnswer: true}
}

// survey reads every PE's status, and gives up on those that take too long.
func (m *Monitor) survey() []status { return m.ask(m.everyone(), m.read) }

func (m *Monitor) everyone() []int {
	pes := make([]int, m.size)
	for pe := range pes {
		pes[pe] = pe
	}
	return pes
}

// ask gets a status from each of some PEs, several at a time, and gives up on those that take too long.
func (m *Monitor) ask(pes []int, read func(pe int) status) []status {
	var (
		mu       sync.Mutex
		statuses = make([]status, len(pes))
		readers  sync.WaitGroup
		queue    = make(chan int, len(pes))
	)
	for i := range statuses {
		statuses[i].noAnswer = true
		queue <- i
	}
	close(queue)
	for range min(len(pes), 8) {
		readers.Go(func() {
			for i := range queue {
				s := read(pes[i])
				mu.Lock()
				statuses[i] = s
				mu.Unlock()
			}
		})
	}
	system.Within(answerLimit, readers.Wait)
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(statuses)
}

// surveyUntil gives PEs that are on their way into a wait some time to show it.
func (m *Monitor) surveyUntil(complete func([]status) bool) []status {
	statuses := m.survey()
	for start := time.Now(); !complete(statuses) && time.Since(start) < answerLimit; statuses = m.survey() {
		time.Sleep(2 * Notice)
	}
	return statuses
}

// settled reports whether every PE waits or has exited.
func settled(statuses []status) bool {
	return !slices.ContainsFunc(statuses, func(s status) bool { return !s.Exited && len(s.Waits) == 0 })
}

// answerLimit is how long a diagnosis waits for other PEs, which may be the fault themselves.
const answerLimit = 1500 * time.Millisecond

func where(statuses []status, test func(status) bool) (pes []int) {
	for pe, s := range statuses {
		if test(s) {
			pes = append(pes, pe)
		}
	}
	return pes
}
