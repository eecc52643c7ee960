// Package profile records where a PE's time goes, and turns the records of a job into a summary, a timeline and a page.
package profile

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Version is that of the files' format. It changes when a field goes or changes its meaning.
// Version 1 timed every call, summed the times of threads, and had no polls, queries or cost.
const Version = 2

// Kind is what a call spends its time on.
type Kind uint8

// The kinds. In those from Barrier to Management, a PE waits for others to act.
const (
	Transfer   Kind = iota
	Atomic          // but for signals, which belong to their transfer
	Completion      // a quiet or fence, which may be part of another routine
	Barrier
	Collective
	Signal // a wait or test
	Lock
	Management // of memory and teams
	Query      // and whatever else involves no other PE
	kinds      = iota
)

func (k Kind) waits() bool { return k >= Barrier && k <= Management }

// tellsMoreThan compares two kinds of one routine. That may begin with a quiet, and it is a mere query on a PE where it
// has nothing to do, as for a team of which that PE is no member.
func (k Kind) tellsMoreThan(other Kind) bool {
	return other == Query || (other == Completion && k != Query)
}

func (k Kind) String() string {
	return [kinds]string{"transfers", "atomics", "quiet and fence", "barriers", "collectives", "waits and tests", "locks", "memory and teams", "queries"}[k]
}

// Job is the content of profile.json. Times are in nanoseconds.
type Job struct {
	Version     int          `json:"version"`
	Command     []string     `json:"command"`
	Bottlenecks []Bottleneck `json:"bottlenecks"`
	PEs         []Record     `json:"pes"`
}

// Record is what one PE did.
type Record struct {
	Host     string        `json:"host"`
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"duration"`
	CPU      time.Duration `json:"cpu"`     // of the whole process
	Starved  time.Duration `json:"starved"` // how long the main thread was ready to run and had no core
	Routines []Routine     `json:"routines"`
	Peers    []Peer        `json:"peers"` // only those that it dealt with
	Sizes    []uint64      `json:"sizes"` // element i counts the puts and gets of more than 2^(i-1) and at most 2^i bytes
	Habits   Habits        `json:"habits"`
	Polling  Polling       `json:"polling,omitzero"`
	Cost     Cost          `json:"cost,omitzero"`
	Tracks   [][]slice     `json:"tracks,omitempty"` // these go to the timeline's file instead
}

// Polling is the time in loops that wait for another PE, both in their calls and between them.
type Polling struct {
	Time  time.Duration `json:"time"`
	Where string        `json:"where"`
	Flags uint64        `json:"flags"` // the words that this PE stored behind data, for others to wait for
}

// Cost is what the profile itself took.
type Cost struct {
	Calls   time.Duration `json:"calls"`   // the part of the run that went into counting them
	Sampler time.Duration `json:"sampler"` // the CPU time of its thread
	Samples uint64        `json:"samples"`
}

// Routine sums the calls of a routine, or the part of them that is a Completion. Its time leaves out that of polls.
type Routine struct {
	Name  string        `json:"name"`
	Kind  Kind          `json:"kind"`
	Calls uint64        `json:"calls"`
	Time  time.Duration `json:"time"`
	Bytes uint64        `json:"bytes"`
}

// Peer sums a PE's dealings with another, or with itself.
type Peer struct {
	PE         int    `json:"pe"`
	Put        uint64 `json:"put"` // bytes
	Got        uint64 `json:"got"`
	Collective uint64 `json:"collective"` // bytes of input that went into its results
	Atomics    Habit  `json:"atomics"`
}

// Habits counts the calls that could be made in a better way. The first three are estimated from the traced calls.
type Habits struct {
	Small      Habit `json:"small"`
	Serial     Habit `json:"serial"`
	Misaligned Habit `json:"misaligned"`
	Atomics    Habit `json:"atomics,omitzero"`
	Quiets     Habit `json:"quiets,omitzero"` // and fences
	Queries    Habit `json:"queries,omitzero"`
	Barriers   Habit `json:"barriers,omitzero"` // and collectives
}

// Habit sums some operations, and names where most of them come from.
type Habit struct {
	Count uint64        `json:"count"`
	Time  time.Duration `json:"time"`
	Where string        `json:"where,omitempty"`
}

func (r *Record) timeIn(wanted ...Kind) (sum time.Duration) {
	for _, routine := range r.Routines {
		if len(wanted) == 0 || slices.Contains(wanted, routine.Kind) {
			sum += routine.Time
		}
	}
	return sum
}

func (r *Record) callsOf(wanted ...Kind) (sum uint64) {
	for _, routine := range r.Routines {
		if slices.Contains(wanted, routine.Kind) {
			sum += routine.Calls
		}
	}
	return sum
}

// waiting is the time that depends on other PEs' progress.
func (r *Record) waiting() time.Duration {
	return r.timeIn(Barrier, Collective, Signal, Lock, Management) + r.Polling.Time
}

// run is the time without the profile's own, of which all shares are given.
func (r *Record) run() time.Duration { return max(r.Duration-r.Cost.Calls, 0) }

// application is the time in which the program does its own work.
func (r *Record) application() time.Duration { return max(r.run()-r.timeIn()-r.Polling.Time, 0) }

// fitted scales times down that add up to more than the run, as a mix of measurements and estimates may, and as those
// of several threads do in version 1.
func (r Record) fitted() Record {
	whole, sum := r.run(), r.timeIn()+r.Polling.Time
	fit := func(d *time.Duration) { *d = min(scale(*d, min(whole, sum), sum), whole) }
	r.Routines, r.Peers = slices.Clone(r.Routines), slices.Clone(r.Peers)
	for i := range r.Routines {
		fit(&r.Routines[i].Time)
	}
	for i := range r.Peers {
		fit(&r.Peers[i].Atomics.Time)
	}
	h := &r.Habits
	for _, d := range []*time.Duration{&r.Polling.Time, &h.Small.Time, &h.Serial.Time, &h.Misaligned.Time, &h.Atomics.Time, &h.Quiets.Time, &h.Queries.Time, &h.Barriers.Time} {
		fit(d)
	}
	return r
}

func (j *Job) sum(part func(*Record) time.Duration) (sum time.Duration) {
	for i := range j.PEs {
		sum += part(&j.PEs[i])
	}
	return sum
}

func (j *Job) mean(part func(*Record) time.Duration) time.Duration {
	return j.sum(part) / time.Duration(len(j.PEs))
}

func (j *Job) polling() time.Duration {
	return j.mean(func(r *Record) time.Duration { return r.Polling.Time })
}

func (j *Job) duration() time.Duration {
	return max(j.mean((*Record).run), 1)
}

// routines sums each routine of some kinds, or of any, over all PEs, the most costly first.
func (j *Job) routines(wanted ...Kind) []Routine {
	byName := map[string]Routine{}
	completions := map[string]uint64{}
	for _, record := range j.PEs {
		for _, part := range record.Routines {
			if len(wanted) > 0 && !slices.Contains(wanted, part.Kind) {
				continue
			}
			sum, known := byName[part.Name]
			if !known || part.Kind.tellsMoreThan(sum.Kind) {
				sum.Name, sum.Kind = part.Name, part.Kind
			}
			if sum.Time, sum.Bytes = sum.Time+part.Time, sum.Bytes+part.Bytes; part.Kind == Completion {
				completions[part.Name] += part.Calls
			} else {
				sum.Calls += part.Calls
			}
			byName[part.Name] = sum
		}
	}
	list := slices.SortedFunc(maps.Values(byName), func(a, b Routine) int { return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Name, b.Name)) })
	for i := range list {
		list[i].Calls = cmp.Or(list[i].Calls, completions[list[i].Name])
	}
	return list
}
