package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// binding is how a host places its PEs on its CPUs.
type binding struct {
	Map       level // PEs go round these objects
	PerObject int   // or this many fill each
	Objects   int   // how many of them the number of PEs counts on, or 0
	To        level // each PE is bound to such an object
	Depth     int   // or to this many units
	Unit      level // by default cores
	Order     level // PEs are numbered round these objects
	Cores     []int // the only ones to use, by their positions
	Lists     [][]int

	ByThread bool // hardware threads count as cores
	ByNumber bool // PEs go round the CPUs in the order of their numbers
	Overload bool // PEs may share units
	Report   bool
}

// place returns the CPUs of each of a host's PEs.
func (b binding) place(cores []core, count int) ([][]int, error) {
	if b.ByNumber {
		b.Lists = slices.Collect(slices.Chunk(slices.Sorted(slices.Values(threadsOf(cores))), 1))
	}
	if b.Lists != nil {
		return b.placeByLists(threadsOf(cores), count)
	}
	cores, err := b.chosen(cores)
	if err != nil {
		return nil, err
	}
	if err := b.checkPattern(cores, count); err != nil {
		return nil, err
	}
	all := threadsOf(cores)
	unstated := b.To == noLevel && b.Depth == 0
	anywhere := b.Map == noLevel || b.Map == hostLevel
	var sets [][]int
	switch {
	case b.To == hostLevel, unstated && count > len(all) && (anywhere || b.PerObject == 0):
		return slices.Repeat([][]int{all}, count), nil
	case unstated && anywhere, b.Depth == 0 && b.Map == noLevel && (b.To == coreLevel || b.To == numaLevel):
		sets = shareOut(b.To, cores, count)
	default:
		if sets, err = b.placeByObjects(cores, count); err != nil {
			return nil, err
		}
	}
	return b.ordered(cores, sets), nil
}

func (b binding) placeByLists(allowed []int, count int) ([][]int, error) {
	sets := make([][]int, count)
	for i := range sets {
		sets[i] = b.Lists[i%len(b.Lists)]
		for _, cpu := range sets[i] {
			if !slices.Contains(allowed, cpu) {
				return nil, fmt.Errorf("cannot bind to CPU %d: the job may use only %s. Choose from those", cpu, nameCPUs(allowed))
			}
		}
	}
	return sets, nil
}

// processor is what counts as one CPU.
func (b binding) processor() level {
	if b.ByThread || b.To == threadLevel {
		return threadLevel
	}
	return coreLevel
}

func (b binding) chosen(cores []core) (chosen []core, err error) {
	if b.Cores == nil {
		return cores, nil
	}
	units := objectsOf(cores, b.processor())
	for _, position := range b.Cores {
		if position >= len(units) {
			return nil, fmt.Errorf("--cpu-set names %v %d, and the job may use only 0 to %d. Choose from those", b.processor(), position, len(units)-1)
		}
		chosen = append(chosen, units[position]...)
	}
	return chosen, nil
}

// checkPattern sees that ppr:N:OBJECT, which was counted on the launcher's host, holds here too.
func (b binding) checkPattern(cores []core, count int) error {
	if b.PerObject == 0 {
		return nil
	}
	objects := len(objectsOf(cores, b.Map))
	if b.Objects != 0 && objects != b.Objects {
		return fmt.Errorf("the number of %vs is %d here and %d on the launcher's host. Give the PEs per host with -N", b.Map, objects, b.Objects)
	}
	if b.Map != hostLevel && count > b.PerObject*objects {
		return fmt.Errorf("a host is to run %d PEs, and %d per %v allows %d. Use fewer PEs", count, b.PerObject, b.Map, b.PerObject*objects)
	}
	return nil
}

// placeByObjects maps each PE to an object, and binds it in or around that.
func (b binding) placeByObjects(cores []core, count int) ([][]int, error) {
	mapped := cmp.Or(b.Map, b.To)
	if b.Depth > 0 && b.PerObject == 0 && b.Map <= coreLevel { // one core cannot hold a deep PE
		mapped = hostLevel
	}
	homes := objectsOf(cores, mapped)
	members := make([][]int, len(homes))
	for pe := range count {
		home := pe / max(b.PerObject, 1) % len(homes)
		members[home] = append(members[home], pe)
	}
	sets := make([][]int, count)
	for i, home := range homes {
		choices, err := b.choices(cores, home, len(members[i]))
		if err != nil {
			return nil, fmt.Errorf("%w in one %v. Use fewer PEs on each host (-N) or a smaller depth, or --oversubscribe", err, mapped)
		}
		for turn, pe := range members[i] {
			sets[pe] = choices[turn%len(choices)]
		}
	}
	return sets, nil
}

// choices returns the sets of CPUs that the PEs of one object take in turn.
func (b binding) choices(cores, home []core, count int) ([][]int, error) {
	if b.Depth == 0 {
		return mapSlice(touching(objectsOf(cores, cmp.Or(b.To, b.Map)), threadsOf(home)), threadsOf), nil
	}
	unit := cmp.Or(b.Unit, b.processor())
	need := count * b.Depth
	if b.Unit == noLevel && need > len(home) && b.To != coreLevel {
		unit = threadLevel
	}
	units := objectsOf(home, unit)
	if need > len(units) && !b.Overload {
		return nil, fmt.Errorf("%d PEs of depth %d need %d %vs, and the job may use %d", count, b.Depth, need, unit, len(units))
	}
	sets := make([][]int, count)
	for pe := range sets {
		for i := range min(b.Depth, len(units)) {
			sets[pe] = append(sets[pe], threadsOf(units[(pe*b.Depth+i)%len(units)])...)
		}
		if b.To > unit {
			sets[pe] = threadsOf(slices.Concat(touching(objectsOf(cores, b.To), sets[pe])...))
		}
	}
	return sets, nil
}

// ordered numbers the PEs round the objects that --rank-by names.
func (b binding) ordered(cores []core, sets [][]int) [][]int {
	if b.Order == noLevel {
		return sets
	}
	objects := objectsOf(cores, b.Order)
	groups := make([][][]int, len(objects))
	for _, set := range sets {
		i := slices.IndexFunc(objects, func(object []core) bool { return hasAny(object, set[:1]) })
		groups[i] = append(groups[i], set)
	}
	if b.Order <= coreLevel { // PEs that are bound to the same larger object stay together
		return slices.Concat(groups...)
	}
	return interleave(groups)
}

// interleave takes one item from each group in turn.
func interleave[T any](groups [][]T) (items []T) {
	for round := 0; len(groups) > 0; round++ {
		groups = slices.DeleteFunc(groups, func(group []T) bool { return len(group) <= round })
		for _, group := range groups {
			items = append(items, group[round])
		}
	}
	return items
}

// nameCPUs writes CPUs as the kernel does: 0-3,8.
func nameCPUs(cpus []int) (text string) {
	cpus = slices.Compact(slices.Sorted(slices.Values(cpus)))
	for i, cpu := range cpus {
		switch {
		case i == 0:
			text = fmt.Sprint(cpu)
		case cpu != cpus[i-1]+1:
			text += fmt.Sprint(",", cpu)
		case i+1 == len(cpus) || cpus[i+1] != cpu+1:
			text += fmt.Sprint("-", cpu)
		}
	}
	return text
}

// share returns part i of n nearly equal parts. With too few items, neighbouring parts get the same one.
func share[T any](items []T, i, n int) []T {
	first := i * len(items) / n
	return items[first:max((i+1)*len(items)/n, first+1)]
}

// shareOut spreads PEs evenly over the NUMA nodes. Each gets a core, its node, or with no level an equal share.
func shareOut(to level, cores []core, count int) [][]int {
	nodes := objectsOf(cores, numaLevel)
	if to == noLevel && count < len(nodes) { // whole nodes each
		merged := make([][]core, count)
		for i := range merged {
			merged[i] = slices.Concat(share(nodes, i, count)...)
		}
		return mapSlice(merged, threadsOf)
	}
	var sets [][]int
	for n, pes := range apportion(nodes, count, count > len(cores)) {
		node := nodes[n]
		for i := range pes {
			switch {
			case to == numaLevel:
				sets = append(sets, threadsOf(node))
			case to == coreLevel:
				sets = append(sets, share(node, i, pes)[0].threads)
			case pes <= len(node):
				sets = append(sets, threadsOf(share(node, i, pes)))
			default:
				sets = append(sets, share(threadsOf(node), i, pes))
			}
		}
	}
	return sets
}

// apportion says how many PEs each node takes. Each PE goes where it finds the most cores, or hardware threads.
func apportion(nodes [][]core, count int, byThread bool) []int {
	room := mapSlice(nodes, func(node []core) int {
		if byThread {
			return len(threadsOf(node))
		}
		return len(node)
	})
	taken := make([]int, len(nodes))
	for range count {
		best := 0
		for n := range nodes {
			if room[n]*(taken[best]+1) > room[best]*(taken[n]+1) {
				best = n
			}
		}
		taken[best]++
	}
	return taken
}

func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// confine sets the calling thread's CPUs, which the next child inherits from its first instruction on.
func confine(cpus []int) error {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return unix.SchedSetaffinity(0, &set)
}

// relaxTimers lets the timers of the next children run late on a badly crowded host. There the short
// sleeps of each PE's Go runtime would take the processors from the PEs that have work.
func relaxTimers(pes, cpus int) {
	if crowd := pes / cpus; crowd > 8 {
		slack := min(time.Duration(crowd)*64*time.Microsecond, 16*time.Millisecond) // which keeps a CPU's wake-ups level
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0)             // only speed depends on it
	}
}
