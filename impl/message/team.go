package message

import (
	"fmt"
	"time"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// Group is a team as its messages need to know it.
type Group interface {
	// Key is the same on all members, and no other team of the job ever has it.
	Key() uint64
	Name() string
	// Members lists the PEs by their number in the job.
	Members() []int
	Rank() int
	// Timeout limits a wait in place of SHMEM_TIMEOUT, unless it is 0.
	Timeout() time.Duration
}

// Team matches one team's messages with its receives. It is safe for concurrent use.
type Team struct {
	service *Service
	group   Group // nil while only messages tell of the team, since this PE is still making it
	key     uint64
	members []int
	rank    int
	left    bool

	arrivals      list[arrival] // that no receive has matched, oldest first
	unexpected    index[arrival]
	posted        index[Request]
	wildcards     int    // posted receives from any source or with any tag
	latestMatched uint64 // the highest serial of a receive that has matched a message
	meetings      map[int]bool

	asked  map[int]inquiry // by PE
	askers []*link         // those that want this PE's farewell
}

// Join lets a team's members exchange messages. Unless the PE is starting, that is part of Form.
func (s *Service) Join(group Group) *Team {
	s.mu.Lock()
	defer s.unlock()
	t := s.teams[group.Key()]
	if t == nil {
		t = s.addTeam(group.Key())
	}
	t.group, t.members, t.rank = group, group.Members(), group.Rank()
	return t
}

func (s *Service) addTeam(key uint64) *Team {
	s.teams[key] = &Team{service: s, key: key}
	return s.teams[key]
}

// Form notes that this PE is making teams, until done is called. A member that is quicker may send on them already. At
// any other time, a message on an unknown team is for one that has been destroyed.
func (s *Service) Form() (done func()) {
	s.mu.Lock()
	defer s.unlock()
	s.forming++
	return func() {
		s.mu.Lock()
		defer s.unlock()
		if s.forming--; s.forming > 0 {
			return
		}
		for _, t := range s.early {
			if t.group == nil {
				t.dissolve()
			}
		}
		s.early = nil
	}
}

// teamOf returns the team of a message, or nil if that is gone.
func (s *Service) teamOf(key uint64) *Team {
	t := s.teams[key]
	if t == nil && s.forming > 0 && !s.leaving[key] {
		t = s.addTeam(key)
		s.early = append(s.early, t)
	}
	return t
}

func (t *Team) dissolve() {
	s := t.service
	if t.left {
		return
	}
	if s.pending.first != nil && t.group != nil {
		err := diag.Cancelled.Errorf("%s was destroyed before this message. Wait for its requests first", t.group.Name())
		s.abortAll(err, func(r *Request) bool { return r.team == t })
	}
	t.left = true
	delete(s.teams, t.key)
	for m := range t.arrivals.all {
		m.unlist()
		m.link.decline(&m.frame, frame{kind: teamGone})
		m.link.report()
	}
	for _, l := range t.askers {
		l.reply(frame{kind: farewell, team: t.key})
	}
}

// describe names a member by its number in the job, as all reports do.
func (t *Team) describe(member int) string {
	if member == Any {
		return "any PE"
	}
	if pe := t.members[member]; pe != member {
		return fmt.Sprintf("PE %d (member %d)", pe, member)
	}
	return fmt.Sprintf("PE %d", member)
}

func (t *Team) topic(tag int) string {
	if tag == Any {
		return "with any tag on " + t.group.Name()
	}
	return fmt.Sprintf("with tag %d on %s", tag, t.group.Name())
}

// party is the sender or the receiver of a message, with its buffer.
type party struct {
	member  int
	element memory.Element
	size    uint64
}

func (t *Team) misfit(tag int, from, to party) error {
	remedy := "Give the receive room for the whole message"
	if from.element != to.element {
		remedy = "Use the same type on both sides"
	}
	return diag.Mismatch.Errorf("the message %s does not fit its receive, and is dropped: %s sent %d of %v, and %s expects up to %d of %v. %s",
		t.topic(tag), t.describe(from.member), from.size/from.element.Size(), from.element,
		t.describe(to.member), to.size/to.element.Size(), to.element, remedy)
}
