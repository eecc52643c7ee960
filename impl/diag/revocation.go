package diag

import (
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

// Revoke shows that this PE will take no further part in a group, since one of its calls there failed with that code.
func (m *Monitor) Revoke(group uint64, code Code) { m.revoke(revocations{group: code}) }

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

// RevokedError is the error of a call on a group that a PE has revoked.
func RevokedError(code Code, group string, pe int) error {
	outcome := "failed"
	switch code {
	case Timeout:
		outcome = "timed out"
	case Cancelled:
		outcome = "was cancelled"
	}
	return code.Errorf("%s is out of step, since an earlier collective call on it %s on PE %d. Make collective calls on another team", group, outcome, pe)
}
