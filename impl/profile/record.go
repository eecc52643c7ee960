// Package profile records where a PE's time goes, and turns the records of a job into a summary, a timeline and a page.
package profile

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Version is that of the files' format. It changes when a field goes or changes its meaning.
const Version = 1

// Kind is what a call spends its time on.
type Kind uint8

// The kinds. In those from Barrier on, a PE waits for others to act.
const (
	Transfer   Kind = iota
	Atomic          // but for signals, which belong to their transfer
	Completion      // a quiet or fence, which may be part of another routine
	Barrier
	Collective
	Signal // a wait or test
	Lock
	Management // of memory and teams
	kinds      = iota
)

func (k Kind) String() string {
	return [kinds]string{"transfers", "atomics", "quiet and fence", "barriers", "collectives", "waits and tests", "locks", "memory and teams"}[k]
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
	Tracks   [][]slice     `json:"tracks,omitempty"` // these go to the timeline's file instead
}

// Routine sums the calls of a routine, or the part of them that is a Completion.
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

// Habits counts the transfers that could be made in a better way.
type Habits struct {
	Small      Habit `json:"small"`
	Serial     Habit `json:"serial"`
	Misaligned Habit `json:"misaligned"`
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

// waiting is the time in calls that depend on other PEs' progress.
func (r *Record) waiting() time.Duration {
	return r.timeIn(Barrier, Collective, Signal, Lock, Management)
}

// application is the time outside the library. Threads can be inside for longer than the run lasts.
func (r *Record) application() time.Duration { return max(r.Duration-r.timeIn(), 0) }

func (j *Job) sum(part func(*Record) time.Duration) (sum time.Duration) {
	for i := range j.PEs {
		sum += part(&j.PEs[i])
	}
	return sum
}

func (j *Job) mean(part func(*Record) time.Duration) time.Duration {
	return j.sum(part) / time.Duration(len(j.PEs))
}

func (j *Job) duration() time.Duration {
	return max(j.mean(func(r *Record) time.Duration { return r.Duration }), 1)
}

// routines sums each routine over all PEs, the most costly first.
func (j *Job) routines() []Routine {
	byName := map[string]Routine{}
	completions := map[string]uint64{}
	for _, record := range j.PEs {
		for _, part := range record.Routines {
			sum, known := byName[part.Name]
			if !known || part.Kind != Completion {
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
