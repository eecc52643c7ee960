package profile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"goshmem/impl/diag"
)

// Bottleneck is a likely reason why the job is slow.
type Bottleneck struct {
	ID       string        `json:"id"`
	Name     string        `json:"name"`
	Evidence string        `json:"evidence"`
	Remedy   string        `json:"remedy"`
	Time     time.Duration `json:"time"` // what it takes on a PE that has it
}

// bottlenecks lists them, the most costly first.
func (j *Job) bottlenecks() []Bottleneck {
	found := []Bottleneck{}
	for _, b := range []Bottleneck{j.smallTransfers(), j.barrierWaits(), j.hotAtomicTarget(), j.serialPeers(), j.misalignedBuffers()} {
		if b.Evidence != "" {
			found = append(found, b)
		}
	}
	slices.SortStableFunc(found, func(a, b Bottleneck) int { return cmp.Compare(b.Time, a.Time) })
	return found
}

// matters reports whether a time is 2% or more of a PE's own work, which does not include waiting for a core.
func (r *Record) matters(took time.Duration) bool {
	busy := r.Duration - r.waiting()
	return took >= max(busy-r.Starved, min(busy, r.CPU))/50
}

// blame completes a bottleneck if some PEs have a habit often enough. Its evidence follows "PEs 0-3 made 100".
func (j *Job) blame(b Bottleneck, least uint64, pick func(*Record) Habit) Bottleneck {
	var (
		pes   []int
		worst Habit
		count uint64
	)
	for pe := range j.PEs {
		if habit := pick(&j.PEs[pe]); habit.Count >= least && j.PEs[pe].matters(habit.Time) {
			if pes, count, b.Time = append(pes, pe), count+habit.Count, b.Time+habit.Time; habit.Count > worst.Count {
				worst = habit
			}
		}
	}
	if pes == nil {
		return Bottleneck{}
	}
	b.Time /= time.Duration(len(pes))
	b.Evidence = fmt.Sprintf("%s made %s %s, chiefly in %s. That took %s of the run there.",
		diag.PEs(pes), showCount(count), b.Evidence, worst.Where, showShare(b.Time, j.duration()))
	return b
}

func (j *Job) smallTransfers() Bottleneck {
	return j.blame(Bottleneck{
		ID: "small-transfers", Name: "Many small transfers",
		Evidence: fmt.Sprintf("transfers of %d bytes or less, in bursts to the same PE", smallSize),
		Remedy:   "Merge them: pack what goes to one PE into a buffer and send that with one put, or use a strided put or get.",
	}, 500, func(r *Record) Habit { return r.Habits.Small })
}

func (j *Job) serialPeers() Bottleneck {
	return j.blame(Bottleneck{
		ID: "serial-peers", Name: "Peers served one at a time",
		Evidence: "visits to one peer after another, each time waiting for that peer alone",
		Remedy:   "Use non-blocking calls (_nbi) for all peers and then one quiet, so that the transfers overlap on a network or between devices.",
	}, 12, func(r *Record) Habit { return r.Habits.Serial })
}

func (j *Job) misalignedBuffers() Bottleneck {
	return j.blame(Bottleneck{
		ID: "misaligned-buffers", Name: "Misaligned buffers",
		Evidence: fmt.Sprintf("transfers of %d bytes or more whose source or dest is not a multiple of %d", alignedSize, alignment),
		Remedy:   "Align both buffers, best to 64 bytes: allocate with shmem_align or aligned_alloc, and pad headers and rows.",
	}, 8, func(r *Record) Habit { return r.Habits.Misaligned })
}

func (j *Job) hotAtomicTarget() Bottleneck {
	incoming, senders := make([]uint64, len(j.PEs)), make([]int, len(j.PEs))
	var total uint64
	for pe, record := range j.PEs {
		for _, p := range record.Peers {
			if p.Atomics.Count > 0 {
				senders[p.PE]++
			}
			if p.PE != pe { // a PE may poll its own word
				incoming[p.PE], total = incoming[p.PE]+p.Atomics.Count, total+p.Atomics.Count
			}
		}
	}
	hot := slices.Index(incoming, slices.Max(incoming))
	if senders[hot] < 2 || incoming[hot] < 500 || incoming[hot] < 3*(total-incoming[hot])/uint64(len(j.PEs)-1) {
		return Bottleneck{}
	}
	return j.blame(Bottleneck{
		ID: "hot-atomic", Name: "A hot atomic target",
		Evidence: fmt.Sprintf("atomic operations on PE %d, which got %s of all remote ones", hot, showShare(incoming[hot], total)),
		Remedy:   "Aggregate: count locally and add once, or take work in larger chunks. To combine values from all PEs, use a tree or a reduction.",
	}, 1, func(r *Record) Habit {
		if i := slices.IndexFunc(r.Peers, func(p Peer) bool { return p.PE == hot }); i >= 0 {
			return r.Peers[i].Atomics
		}
		return Habit{}
	})
}

// barrierWaits blames the program only for what a shortage of cores cannot explain.
func (j *Job) barrierWaits() Bottleneck {
	b := Bottleneck{
		ID: "barrier-waits", Name: "Long barrier waits",
		Time:   j.mean(func(r *Record) time.Duration { return r.timeIn(Barrier, Collective) }),
		Remedy: "The work is out of balance: spread it evenly. Where a PE needs only its neighbours' data, use signals (put_signal and signal_wait_until) in place of barriers.",
	}
	const noise = 20 * time.Millisecond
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
	for _, routine := range j.routines() {
		if routine.Kind == Barrier {
			rounds += routine.Calls
		}
	}
	usual := j.mean((*Record).application)
	inBarriers := j.sum(func(r *Record) time.Duration { return r.timeIn(Barrier) })
	unexplained := inBarriers/time.Duration(len(j.PEs)) - j.sum(func(r *Record) time.Duration { return r.Starved })
	waits := fmt.Sprintf("PEs spent %s of the run in barriers and collectives", showShare(b.Time, j.duration()))
	if work(slowest)-usual >= max(long/2, noise) {
		b.Evidence = fmt.Sprintf("%s. PE %d spent %s in application code, and the average PE %s.",
			waits, slowest, showTime(j.PEs[slowest].application()), showTime(usual))
	} else if each := inBarriers / time.Duration(rounds); unexplained >= long && each >= time.Millisecond/2 {
		b.Evidence = fmt.Sprintf("%s, about %s in each barrier. No one PE is always the last to arrive.", waits, showTime(each))
	}
	return b
}
