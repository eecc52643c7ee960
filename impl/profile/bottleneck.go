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
	orElse := func(special, general Bottleneck) Bottleneck {
		if special.Evidence != "" {
			return special
		}
		return general
	}
	for _, b := range []Bottleneck{
		j.smallTransfers(), orElse(j.barrierWaits(), j.frequentBarriers()), orElse(j.hotAtomicTarget(), j.manyAtomics()),
		j.serialPeers(), j.misalignedBuffers(), orElse(j.pollingLoops(), j.unseenPolls()), j.manyQueries(), j.frequentQuiets(), j.slowManagement(),
	} {
		if b.Evidence != "" {
			found = append(found, b)
		}
	}
	slices.SortStableFunc(found, func(a, b Bottleneck) int { return cmp.Compare(b.Time, a.Time) })
	return found
}

// matters reports whether a time is 2% or more of a PE's own work, which does not include waiting for a core.
func (r *Record) matters(took time.Duration) bool {
	busy := r.run() - r.waiting()
	return took >= max(busy-r.Starved, min(busy, r.CPU))/50
}

// blame completes a bottleneck if some PEs have a habit often enough. Its evidence follows "PEs 0-3 made 100".
func (j *Job) blame(b Bottleneck, least uint64, pick func(*Record) Habit) Bottleneck {
	var (
		pes   []int
		worst Habit
		count uint64
		run   time.Duration
	)
	for pe := range j.PEs {
		if habit := pick(&j.PEs[pe]); habit.Count >= least && j.PEs[pe].matters(habit.Time) {
			run += j.PEs[pe].run()
			if pes, count, b.Time = append(pes, pe), count+habit.Count, b.Time+habit.Time; habit.Count > worst.Count {
				worst = habit
			}
		}
	}
	if pes == nil {
		return Bottleneck{}
	}
	b.Time /= time.Duration(len(pes))
	run /= time.Duration(len(pes))
	b.Evidence = fmt.Sprintf("%s made %s %s, chiefly in %s. That took %s of the run there.",
		diag.PEs(pes), showCount(count), b.Evidence, worst.Where, showShare(b.Time, run))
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

// How many cheap calls, and how many that wait, a PE must make for their number to be the trouble.
const manyCalls, manyWaits = 5000, 500

// prominent gives a PE's habit only if it takes some fraction of that PE's run.
func prominent(divisor time.Duration, pick func(*Record) Habit) func(*Record) Habit {
	return func(r *Record) Habit {
		if habit := pick(r); habit.Time >= r.run()/divisor {
			return habit
		}
		return Habit{}
	}
}

func (j *Job) manyAtomics() Bottleneck {
	return j.blame(Bottleneck{
		ID: "many-atomics", Name: "Many single atomics", Evidence: "atomic operations",
		Remedy: "Aggregate: collect the updates for each PE in a buffer, send that with one put, and let the owner apply them. Where no result is needed, use atomics that fetch nothing, and one quiet at the end.",
	}, manyCalls, prominent(5, func(r *Record) Habit { return r.Habits.Atomics }))
}

func (j *Job) manyQueries() Bottleneck {
	return j.blame(Bottleneck{
		ID: "many-queries", Name: "Queries in an inner loop", Evidence: "queries",
		Remedy: "Ask once, outside the loop, and keep the answer. If the queries are in assertions, build with -DNDEBUG.",
	}, manyCalls, prominent(5, func(r *Record) Habit { return r.Habits.Queries }))
}

func (j *Job) frequentBarriers() Bottleneck {
	return j.blame(Bottleneck{
		ID: "frequent-barriers", Name: "Frequent barriers", Evidence: "barriers and collective calls",
		Remedy: "Do more work between them, or merge several collectives into one. Where a PE needs only its neighbours' data, use signals.",
	}, manyWaits, prominent(3, func(r *Record) Habit { return r.Habits.Barriers }))
}

func (j *Job) frequentQuiets() Bottleneck {
	return j.blame(Bottleneck{
		ID: "frequent-quiets", Name: "Frequent quiets", Evidence: "quiets and fences",
		Remedy: "Over a network a quiet waits for a round trip. Complete many operations with one, and announce data with put_signal, or behind a fence.",
	}, manyWaits, prominent(4, func(r *Record) Habit { return r.Habits.Quiets }))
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
	}, 1, func(r *Record) Habit { return r.atomicsOn(hot) })
}
