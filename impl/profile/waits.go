package profile

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// noise is a wait that the machine alone may cause.
const noise = 20 * time.Millisecond

func (j *Job) slowManagement() Bottleneck {
	b := Bottleneck{
		ID: "slow-management", Name: "Allocation and team calls", Time: j.mean(func(r *Record) time.Duration { return r.timeIn(Management) }),
		Remedy: "Each of them waits for all PEs, and a large block has to be mapped. Allocate once, before the main loop, and no more than is needed.",
	}
	if b.Time >= max(j.duration()/4, noise) {
		chief := j.routines(Management)[0]
		b.Evidence = fmt.Sprintf("PEs spent %s of the run managing memory and teams, chiefly in %s calls of %s.", showShare(b.Time, j.duration()), showCount(chief.Calls), chief.Name)
	}
	return b
}

// unansweredFlags infers loops that watch memory and make no call, from flags for which no call waits. It returns the evidence.
func (j *Job) unansweredFlags() string {
	var flags, waits uint64
	for pe, record := range j.PEs {
		flags += record.Polling.Flags
		waits += record.callsOf(Signal, Barrier, Collective)
		if own := record.atomicsOn(pe); record.matters(own.Time) { // these may be its polls
			waits += own.Count
		}
	}
	if flags < manyWaits*uint64(len(j.PEs)) || waits >= flags/4 {
		return ""
	}
	return fmt.Sprintf("PEs sent %s flags behind their data, and made only %s calls that could wait for one. So the %s in application code includes waits that make no call, which may be little of it or nearly all.",
		showCount(flags), showCount(waits), showShare(j.mean((*Record).application), j.duration()))
}

func (j *Job) unseenPolls() Bottleneck {
	b := Bottleneck{
		ID: unseenPollsID, Name: "Polling own memory", Time: j.mean((*Record).application),
		Remedy: "Poll with shmem_test or wait with a wait_until routine. Those drive the network, and the profile can tell their time from work.",
	}
	if b.Time >= j.duration()/2 {
		b.Evidence = j.unansweredFlags()
	}
	return b
}

const unseenPollsID = "unseen-polls"

func (r *Record) atomicsOn(pe int) Habit {
	if i := slices.IndexFunc(r.Peers, func(p Peer) bool { return p.PE == pe }); i >= 0 {
		return r.Peers[i].Atomics
	}
	return Habit{}
}

func (j *Job) pollingLoops() Bottleneck {
	b := Bottleneck{
		ID: "polling", Name: "Polling for other PEs", Time: j.polling(),
		Remedy: "That time is a wait, for the other PE's work or for the network. Balance the work, or keep more in flight with more or larger buffers. Where there is nothing else to do, call a wait_until routine.",
	}
	if b.Time < max(j.duration()/5, noise) {
		return b
	}
	worst := slices.MaxFunc(j.PEs, func(a, b Record) int { return cmp.Compare(a.Polling.Time, b.Polling.Time) })
	b.Evidence = fmt.Sprintf("PEs spent %s of the run in loops that found nothing new, chiefly around %s.", showShare(b.Time, j.duration()), worst.Polling.Where)
	if more := j.unansweredFlags(); more != "" {
		b.Evidence += " " + more
	}
	return b
}

// barrierWaits blames the program only for what a shortage of cores cannot explain.
func (j *Job) barrierWaits() Bottleneck {
	b := Bottleneck{
		ID: "barrier-waits", Name: "Long barrier waits",
		Time:   j.mean(func(r *Record) time.Duration { return r.timeIn(Barrier, Collective) }),
		Remedy: "The work is out of balance: spread it evenly. Where a PE needs only its neighbours' data, use signals (put_signal and signal_wait_until) in place of barriers.",
	}
	long := max(j.duration()/5, noise)
	if b.Time < long {
		return b
	}
	slowest, rounds := 0, uint64(1)
	work := func(pe int) time.Duration { return j.PEs[pe].application() - j.PEs[pe].Starved }
	for pe := range j.PEs {
		if work(pe) > work(slowest) {
			slowest = pe
		}
	}
	for _, routine := range j.routines(Barrier) {
		rounds += routine.Calls
	}
	usual := j.mean((*Record).application)
	inBarriers := j.sum(func(r *Record) time.Duration { return r.timeIn(Barrier) })
	unexplained := inBarriers/time.Duration(len(j.PEs)) - j.sum(func(r *Record) time.Duration { return r.Starved })
	waits := fmt.Sprintf("PEs spent %s of the run in barriers and collectives", showShare(b.Time, j.duration()))
	if work(slowest)-usual >= max(long/2, noise) {
		b.Evidence = fmt.Sprintf("%s. PE %d spent %s in application code, and the average PE %s.",
			waits, slowest, showTime(j.PEs[slowest].application()), showTime(usual))
	} else if busiest, evidence := j.busiestCaller(); busiest >= max(long/2, noise) {
		b.Evidence = waits + ". " + evidence
	} else if each := inBarriers / time.Duration(rounds); unexplained >= long && each >= time.Millisecond/2 {
		b.Evidence = fmt.Sprintf("%s, about %s in each barrier. No one PE is always the last to arrive.", waits, showTime(each))
	}
	return b
}

// busiestCaller finds a PE with far more transfers and atomics than its share, and returns how much longer than the
// average it works.
func (j *Job) busiestCaller() (excess time.Duration, evidence string) {
	calls := func(pe int) uint64 { return j.PEs[pe].callsOf(Transfer, Atomic) }
	work := func(r *Record) time.Duration { return r.run() - r.waiting() }
	var (
		busiest int
		total   uint64
	)
	for pe := range j.PEs {
		total += calls(pe)
		if calls(pe) > calls(busiest) {
			busiest = pe
		}
	}
	usual := total / uint64(len(j.PEs))
	if calls(busiest) < max(usual*3/2, manyCalls) {
		return 0, ""
	}
	return work(&j.PEs[busiest]) - j.mean(work),
		fmt.Sprintf("PE %d made %s transfers and atomic operations, and the average PE %s.", busiest, showCount(calls(busiest)), showCount(usual))
}
