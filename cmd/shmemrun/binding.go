package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// core is a physical core with those of its hardware threads that the job may use.
type core struct {
	node    int
	threads []int
}

// readTopology lists the allowed cores by NUMA node. Where sysfs says nothing, each CPU is a core of node 0.
func readTopology() ([]core, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("cannot read the allowed cores: %w", err)
	}
	nodeOf := map[int]int{}
	folders, _ := filepath.Glob("/sys/devices/system/node/node[0-9]*")
	for node, folder := range folders {
		for _, cpu := range readCPUList(folder + "/cpulist") {
			nodeOf[cpu] = node
		}
	}
	var cores []core
	for cpu := 0; allowed.Count() > 0; cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		c := core{node: nodeOf[cpu]}
		siblings := readCPUList(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
		for _, thread := range append(siblings, cpu) {
			if allowed.IsSet(thread) {
				allowed.Clear(thread)
				c.threads = append(c.threads, thread)
			}
		}
		cores = append(cores, c)
	}
	slices.SortStableFunc(cores, func(a, b core) int { return cmp.Compare(a.node, b.node) })
	return cores, nil
}

// readCPUList reads the kernel's "0-3,8".
func readCPUList(path string) (cpus []int) {
	text, _ := os.ReadFile(path)
	for run := range strings.SplitSeq(strings.TrimSpace(string(text)), ",") {
		from, to, _ := strings.Cut(run, "-")
		first, err := strconv.Atoi(from)
		last, _ := strconv.Atoi(to)
		for cpu := first; err == nil && cpu <= max(first, last); cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

func threadsOf(cores []core) (threads []int) {
	for _, c := range cores {
		threads = append(threads, c.threads...)
	}
	return threads
}

// share returns part i of n nearly equal parts. With too few items, neighbouring parts get the same one.
func share[T any](items []T, i, n int) []T {
	first := i * len(items) / n
	return items[first:max((i+1)*len(items)/n, first+1)]
}

// bind returns the CPUs of each of a host's PEs.
func bind(policy string, cores []core, count int) [][]int {
	all := threadsOf(cores)
	if policy == "none" || policy == "" && count > len(all) {
		return slices.Repeat([][]int{all}, count)
	}
	var nodes [][]core
	for i, c := range cores {
		if i == 0 || c.node != cores[i-1].node {
			nodes = append(nodes, nil)
		}
		nodes[len(nodes)-1] = append(nodes[len(nodes)-1], c)
	}
	if policy == "" && count < len(nodes) { // whole nodes each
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
			case policy == "numa":
				sets = append(sets, threadsOf(node))
			case policy == "core":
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
