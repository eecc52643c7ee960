package diag

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"time"
)

// revocations holds, by group, the code of the failure that has put its members out of step.
type revocations map[uint64]Code

// verdict is why a wait cannot end. The zero value is a wait that can.
type verdict struct {
	err     error
	revoked revocations // other groups, which fail with this wait
}

// Revoke shows that this PE will take no further part in a group, since one of its calls there has failed.
func (m *Monitor) Revoke(call Call, group uint64, err error) {
	m.job.Failed(call, err)
	m.revoke(revocations{group: CodeOf(err)})
}

// promptRevocations is how many are each shown at once. Later ones are shown in batches, since that writes all of them.
const promptRevocations = 64

func (m *Monitor) revoke(groups revocations) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.status.Revoked == nil {
		m.status.Revoked = revocations{}
	}
	maps.Copy(m.status.Revoked, groups)
	if len(m.status.Revoked) <= promptRevocations {
		m.status.writeTo(m.statusArea)
	} else if !m.batching {
		m.batching = true
		time.AfterFunc(Refresh, m.showBatch)
	}
}

func (m *Monitor) showBatch() {
	m.reading.RLock()
	defer m.reading.RUnlock()
	if !m.closed {
		m.update(func(*status) { m.batching = false })
	}
}

func (m *Monitor) hasRevoked(group uint64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status.Revoked[group] != 0
}

// revocation finds out whether a wait is on a group that another member has revoked. Where no single member blocks
// the wait it asks a random one, and the news spreads since each that hears it shows it too.
func (m *Monitor) revocation(wait Wait) verdict { return revocationAmong(m.read, wait) }

// RevocationCheck returns that test for many waits, which reads each PE's status once.
func (m *Monitor) RevocationCheck() func(Wait) error {
	statuses := map[int]status{}
	read := func(pe int) status {
		if _, known := statuses[pe]; !known {
			statuses[pe] = m.read(pe)
		}
		return statuses[pe]
	}
	return func(wait Wait) error { return revocationAmong(read, wait).err }
}

func revocationAmong(read func(pe int) status, wait Wait) verdict {
	round := wait.Revocable
	if round == nil {
		return verdict{}
	}
	pe := wait.Blocker
	if pe == NoPE {
		pe = round.Members[rand.IntN(len(round.Members))]
	}
	return revokedBy(pe, read(pe), round)
}

func revokedBy(pe int, s status, round *Round) verdict {
	code := s.Revoked[round.Group]
	if code == 0 {
		return verdict{}
	}
	return verdict{RevokedError(code, round.Name, pe), s.Revoked}
}

// RevokedError is the error of a call on a group that a PE has revoked. That may be NoPE.
func RevokedError(code Code, group string, pe int) error {
	outcome := "failed"
	switch code {
	case Timeout:
		outcome = "timed out"
	case Cancelled:
		outcome = "was cancelled"
	}
	if pe != NoPE {
		outcome += fmt.Sprintf(", as PE %d tells", pe)
	}
	return code.Errorf("%s is out of step, since a collective call on it %s. Make collective calls on another team", group, outcome)
}
