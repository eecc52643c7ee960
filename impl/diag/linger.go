package diag

import (
	"fmt"
	"slices"
	"time"
)

// Linger keeps a PE that exits without finalizing in the job until leave returns, since others may still use its
// memory. It returns an error instead if they turn out to wait for the PE itself.
func (m *Monitor) Linger(leave func()) error {
	m.update(func(s *status) { s.Exited = true })
	left := make(chan struct{})
	go func() {
		defer close(left)
		leave()
	}()
	var before []status
	for pause := m.firstInquiry; ; pause = min(2*pause, m.lastInquiry) {
		select {
		case <-left:
			return nil
		case <-time.After(pause):
		}
		now := m.survey()
		if slices.ContainsFunc(now, m.needsThisPE) || (pause == m.lastInquiry && standstill(before, now)) {
			return jobError(PEFailed, m.explainEarlyExit)
		}
		before = now
	}
}

func (m *Monitor) explainEarlyExit() string {
	statuses := m.surveyUntil(settled)
	exited := where(statuses, func(s status) bool { return s.Exited })
	return fmt.Sprintf("shmem: %s exited without calling shmem_finalize while other PEs still wait. Every PE must "+
		"reach shmem_finalize; to end the whole job early, call shmem_global_exit.\n%s", PEs(exited), m.report(statuses))
}

func (m *Monitor) needsThisPE(s status) bool {
	entered := m.job.Entered()
	return slices.ContainsFunc(s.Waits, func(wait Wait) bool {
		if wait.Lock != nil {
			return wait.Blocker == m.rank && m.job.Holds(m.rank, *wait.Lock)
		}
		round := wait.Round
		return round != nil && slices.Contains(round.Members, m.rank) && entered[round.Group] < round.Sequence && !m.hasRevoked(round.Group)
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
