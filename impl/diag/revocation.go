package diag

import "math/rand/v2"

// Revoke shows that this PE will take no further part in a group, since one of its calls there failed with that code.
func (m *Monitor) Revoke(group uint64, code Code) {
	m.update(func(s *status) {
		if s.Revoked == nil {
			s.Revoked = map[uint64]Code{}
		}
		s.Revoked[group] = code
	})
}

func (m *Monitor) hasRevoked(group uint64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status.Revoked[group] != 0
}

// revocation returns an error if a wait is on a group that another member has revoked. Where no single member blocks
// the wait it asks a random one, and the news spreads since each that hears it revokes the group too.
func (m *Monitor) revocation(wait Wait) error {
	round := wait.Revocable
	if round == nil {
		return nil
	}
	pe := wait.Blocker
	if pe == NoPE {
		pe = round.Members[rand.IntN(len(round.Members))]
	}
	code := m.read(pe).Revoked[round.Group]
	if code == 0 {
		return nil
	}
	return RevokedError(code, round.Name, pe)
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
