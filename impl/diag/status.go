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
	Call    Call            `json:"-"`
	Blocker int             // the PE that must act next, or NoPE
	Text    string          `json:",omitempty"` // what is awaited, unless it is a meeting
	Lock    *memory.Address `json:",omitempty"` // in whose queue Blocker is next ahead
	Meeting *Meeting        `json:",omitempty"`
	Passing bool            `json:"-"` // it ends whatever the other PEs' programs do, so it has no part in a deadlock

	// The monitor fills in the rest.
	Routine string
	Site    site
	Serial  uint64
}

// Meeting is one step of a collective call, which no member leaves before all have entered it.
type Meeting struct {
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

// Term is an argument on which the members of a meeting must agree.
type Term struct{ Noun, Verb, Value string }

// status is what a PE shows to the others.
type status struct {
	Waits    []Wait            `json:",omitempty"` // one per thread that has waited for a while
	Entered  map[uint64]uint64 `json:",omitempty"` // by group, the last meeting entered; absent if other threads may enter more
	Raised   map[uint64]uint64 `json:",omitempty"` // the same, from when the PE began to tell active sets by their pSync
	Poll     *poll             `json:",omitempty"`
	Exited   bool              `json:",omitempty"`
	noAnswer bool
}

// in returns the PE's wait in a meeting, or nil.
func (s status) in(meeting *Meeting) *Wait {
	for i, wait := range s.Waits {
		if m := wait.Meeting; m != nil && m.Group == meeting.Group && m.Sequence == meeting.Sequence {
			return &s.Waits[i]
		}
	}
	return nil
}

// BoardSize is the room that a PE keeps for its status.
const BoardSize = 512 << 10

// A board starts with the length and checksum of its text, by which a reader notices a write in progress.
const boardHeader = 8

func (s status) writeTo(board []byte) {
	text, _ := json.Marshal(s)
	for len(text) > len(board)-boardHeader {
		if s.Entered == nil && s.Raised == nil {
			s.Waits = s.Waits[:len(s.Waits)/2]
		}
		s.Entered, s.Raised = nil, nil
		text, _ = json.Marshal(s)
	}
	copy(board[boardHeader:], text)
	binary.LittleEndian.PutUint64(board, uint64(len(text))<<32|uint64(crc32.ChecksumIEEE(text)))
}

func (m *Monitor) read(pe int) status {
	m.reading.RLock()
	defer m.reading.RUnlock()
	board := make([]byte, 1024)
	for attempt := 0; attempt < 20 && !m.closed; attempt++ {
		m.job.ReadBoard(pe, board)
		header := binary.LittleEndian.Uint64(board)
		var s status
		switch end := boardHeader + min(header>>32, BoardSize-boardHeader); {
		case header == 0:
			return s
		case end > uint64(len(board)):
			board = make([]byte, end)
		case crc32.ChecksumIEEE(board[boardHeader:end]) == uint32(header) && json.Unmarshal(board[boardHeader:end], &s) == nil:
			return s
		default:
			time.Sleep(time.Millisecond)
		}
	}
	return status{noAnswer: true}
}

// survey reads every PE's status, and gives up on those that take too long.
func (m *Monitor) survey() []status {
	pes := make([]int, m.size)
	for pe := range pes {
		pes[pe] = pe
	}
	return m.ask(pes, m.read)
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
