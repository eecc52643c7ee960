package diag

import (
	"fmt"
	"maps"
	"math/rand/v2"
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

func (m *Monitor) revoke(groups revocations) {
	m.update(func(s *status) {
		if s.Revoked == nil {
			s.Revoked = revocations{}
		}
		maps.Copy(s.Revoked, groups)
	})
}

func (m *Monitor) hasRevoked(group uint64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status.Revoked[group] != 0
}

// revocation finds out whether a wait is on a group that another member has revoked. Where no single member blocks
// the wait it asks a random one, and the news spreads since each that hears it shows it too.
func (m *Monitor) revocation(wait Wait) verdict {
	round := wait.Revocable
	if round == nil {
		return verdict{}
	}
	pe := wait.Blocker
	if pe == NoPE {
		pe = round.Members[rand.IntN(len(round.Members))]
	}
	return revokedBy(pe, m.read(pe), round)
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
