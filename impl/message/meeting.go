package message

import (
	"encoding/json"
	"fmt"
	"slices"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// Meeting is some members of a team that exchange one value each, while the others do anything else. It is an agree.Peers.
//
// The lowest member leads: the others apply to it, and it alone decides and answers. So all get the same outcome, and a
// failed meeting leaves nothing that could pass for a part of the next.
type Meeting struct {
	Team    *Team
	Call    diag.Call
	Members []int // by their numbers in the team, in an order that all must agree on
	Tag     int   // tells meetings apart that go on at the same time
	// Unanswered is set when this PE has given up without the leader's answer. The others may still succeed, with its value.
	Unanswered bool
}

// The tags of a meeting's messages. The applications' has the meeting's tag in its low bits, and an answer's the number
// of the attempt that it is for.
const applicationTags, answerTags = 1 << 32, 2 << 32

// application is what a member tells the leader. One without members takes the last one back.
type application struct {
	Members []int
	Attempt uint32
	Value   []byte
}

// answer is the outcome of a meeting.
type answer struct {
	Values [][]byte
	Code   diag.Code
	Error  string
}

// Rank is this PE's number in the job.
func (m *Meeting) Rank() int { return m.Team.service.router.Rank }

// Check refuses a meeting that is wrong in itself.
func (m *Meeting) Check() error {
	t := m.Team
	if m.Tag < 0 || m.Tag > MaxTag {
		return badTag(m.Tag)
	}
	seen := make(map[int]int, len(m.Members))
	for i, member := range m.Members {
		if member < 0 || member >= len(t.members) {
			return diag.Argument.Errorf("members[%d] is %d, which is outside 0..%d. PEs count within %s", i, member, len(t.members)-1, t.group.Name())
		}
		if first, twice := seen[member]; twice {
			return diag.Argument.Errorf("members[%d] and members[%d] are both %d. List each PE once", first, i, member)
		}
		seen[member] = i
	}
	if _, listed := seen[t.rank]; !listed {
		return diag.Argument.Errorf("the members are %s, without this PE, which is number %d of %s. Only the members may call",
			listOf(m.Members), t.rank, t.group.Name())
	}
	return nil
}

func listOf(members []int) string {
	const most = 32
	if len(members) > most {
		return fmt.Sprintf("%v and %d more", members[:most], len(members)-most)
	}
	return fmt.Sprint(members)
}

// Allgather returns every member's value, in the members' order.
func (m *Meeting) Allgather(value []byte) ([][]byte, error) {
	attempt, err := m.begin()
	if err != nil {
		return nil, err
	}
	defer m.end()
	mine := application{Members: m.Members, Attempt: attempt, Value: value}
	if leader := slices.Min(m.Members); leader != m.Team.rank {
		return m.apply(leader, mine)
	}
	return m.lead(mine)
}

func (m *Meeting) begin() (attempt uint32, err error) {
	t, s := m.Team, m.Team.service
	s.mu.Lock()
	defer s.unlock()
	if t.meetings[m.Tag] {
		return 0, diag.Argument.Errorf("another thread is making a team of %s with the tag %d too. Give each its own tag", t.group.Name(), m.Tag)
	}
	if t.meetings == nil {
		t.meetings = map[int]bool{}
	}
	t.meetings[m.Tag] = true
	s.serial++
	return uint32(s.serial), nil
}

func (m *Meeting) end() {
	m.Team.service.mu.Lock()
	defer m.Team.service.unlock()
	delete(m.Team.meetings, m.Tag)
}

func encode(content any) []byte {
	text, _ := json.Marshal(content) // it holds only numbers, bytes and text
	return text
}

// send starts a message that nobody has to wait for.
func (m *Meeting) send(member, tag int, text []byte) *Request {
	r := &Request{
		Operation: Operation{Element: memory.Uint8, Buffer: memory.Pointer(text), PE: member, Tag: tag},
		call:      m.Call, team: m.Team, size: uint64(len(text)), unattended: true,
	}
	r.post()
	return r
}

func (m *Meeting) receive(member, tag int) *Request {
	r := &Request{Operation: Operation{Receive: true, Element: memory.Uint8, PE: member, Tag: tag}, call: m.Call, team: m.Team, allocates: true}
	r.post()
	return r
}

func (r *Request) decode(content any) error {
	if r.err != nil {
		return r.err
	}
	return json.Unmarshal(memory.Bytes(r.Buffer, r.size), content)
}

// awaiting words the wait for some members, by their numbers in the team.
func (m *Meeting) awaiting(missing []int) string {
	t := m.Team
	pes := make([]int, len(missing))
	for i, member := range missing {
		pes[i] = t.members[member]
	}
	return fmt.Sprintf("waiting for %s to make a team of the members %s %s", diag.PEs(pes), listOf(m.Members), t.topic(m.Tag))
}

// describe is that wait. It may be over if something has come meanwhile.
func (m *Meeting) describe(missing []int, over func() bool) diag.Wait {
	t := m.Team
	t.service.mu.Lock()
	defer t.service.unlock()
	if len(missing) == 0 {
		return diag.Wait{Call: m.Call, Blocker: diag.NoPE, Transient: true, Text: "answering the members of a new team"}
	}
	return t.waitFor(missing[0], diag.Wait{Call: m.Call, Text: m.awaiting(missing)}, over)
}

// apply is the part of a member that does not lead.
func (m *Meeting) apply(leader int, mine application) ([][]byte, error) {
	answered := m.receive(leader, answerTags|int(mine.Attempt))
	applied := m.send(leader, applicationTags|m.Tag, encode(mine))
	over := func() bool { return answered.Ended() || applied.Ended() && applied.err != nil }
	review := func() diag.Wait {
		answered.checkPeers()
		return m.describe([]int{leader}, over)
	}
	if err := m.Team.service.drive(over, review); err != nil {
		answered.stop(err)
	} else if !answered.Ended() {
		answered.stop(applied.err)
	}
	var outcome answer
	if err := answered.decode(&outcome); err != nil {
		m.Unanswered = true
		applied.stop(err)
		m.send(leader, applicationTags|m.Tag, encode(application{}))
		return nil, err
	}
	if outcome.Code != 0 {
		return nil, outcome.Code.Errorf("%s", outcome.Error)
	}
	return outcome.Values, nil
}
