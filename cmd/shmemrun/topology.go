package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// level is a kind of object in a host.
type level int

const (
	noLevel level = iota
	threadLevel
	coreLevel
	l1Level
	l2Level
	l3Level
	numaLevel
	socketLevel
	hostLevel
)

func (l level) String() string {
	return [...]string{"", "hardware thread", "core", "L1 cache", "L2 cache", "L3 cache", "NUMA node", "socket", "host"}[l]
}

// maxCPUs is what an affinity mask holds.
const maxCPUs = 1024

// core is a physical core with those of its hardware threads that the job may use.
type core struct {
	threads []int
	within  [hostLevel + 1]int // by level above the core, a number that tells its object from the others
}

func (c core) node() int { return c.within[numaLevel] }

// readTopology lists the allowed cores by NUMA node. Where sysfs says nothing, each CPU is a core with its own caches,
// in one socket.
func readTopology() ([]core, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("cannot read the allowed cores: %w", err)
	}
	return readCores("/sys/devices/system", allowed), nil
}

func readCores(system string, allowed unix.CPUSet) (cores []core) {
	nodeOf := map[int]int{}
	folders, _ := filepath.Glob(system + "/node/node[0-9]*")
	for _, folder := range folders {
		node, _ := strconv.Atoi(strings.TrimPrefix(filepath.Base(folder), "node"))
		for _, cpu := range readCPUList(folder + "/cpulist") {
			nodeOf[cpu] = node
		}
	}
	for cpu := 0; allowed.Count() > 0; cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		folder := fmt.Sprintf("%s/cpu/cpu%d", system, cpu)
		c := core{}
		c.within[numaLevel] = nodeOf[cpu]
		c.within[socketLevel] = readNumber(folder + "/topology/physical_package_id")
		c.readCaches(folder, cpu)
		for _, thread := range append(readCPUList(folder+"/topology/thread_siblings_list"), cpu) {
			if allowed.IsSet(thread) {
				allowed.Clear(thread)
				c.threads = append(c.threads, thread)
			}
		}
		cores = append(cores, c)
	}
	slices.SortStableFunc(cores, func(a, b core) int { return cmp.Compare(a.node(), b.node()) })
	return cores
}

// readCaches names each cache by the first CPU that shares it.
func (c *core) readCaches(folder string, cpu int) {
	for cache := l1Level; cache <= l3Level; cache++ {
		c.within[cache] = cpu
	}
	for index := 0; ; index++ {
		entry := fmt.Sprintf("%s/cache/index%d", folder, index)
		sharers := readCPUList(entry + "/shared_cpu_list")
		if sharers == nil {
			return
		}
		if cache := coreLevel + level(readNumber(entry+"/level")); l1Level <= cache && cache <= l3Level {
			c.within[cache] = sharers[0]
		}
	}
}

func readNumber(path string) int {
	text, _ := os.ReadFile(path)
	number, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return number
}

func readCPUList(path string) []int {
	text, _ := os.ReadFile(path)
	cpus, _ := parseCPUList(string(text))
	return cpus
}

// parseCPUList reads "0-3,8".
func parseCPUList(text string) (cpus []int, err error) {
	for run := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(run, "-")
		if !isRange {
			to = from
		}
		first, badFirst := parseAtLeast(0, from)
		last, badLast := parseAtLeast(first, to)
		if badFirst != nil || badLast != nil || len(cpus)+last-first >= 16*maxCPUs {
			return nil, fmt.Errorf("%.40q is not a list of CPUs. Write numbers and ranges, as in 0-3,8", text)
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

func threadsOf(cores []core) (threads []int) {
	for _, c := range cores {
		threads = append(threads, c.threads...)
	}
	return threads
}

// objectsOf groups cores by their objects of a level. A hardware thread is a core that has only that thread.
func objectsOf(cores []core, l level) (objects [][]core) {
	index := map[int]int{}
	for _, c := range cores {
		switch l {
		case threadLevel:
			for _, thread := range c.threads {
				objects = append(objects, []core{{threads: []int{thread}, within: c.within}})
			}
		case coreLevel:
			objects = append(objects, []core{c})
		default:
			if _, known := index[c.within[l]]; !known {
				index[c.within[l]] = len(objects)
				objects = append(objects, nil)
			}
			objects[index[c.within[l]]] = append(objects[index[c.within[l]]], c)
		}
	}
	return objects
}

// touching returns the objects that have any of the CPUs.
func touching(objects [][]core, cpus []int) (touched [][]core) {
	for _, object := range objects {
		if hasAny(object, cpus) {
			touched = append(touched, object)
		}
	}
	return touched
}

func hasAny(object []core, cpus []int) bool {
	return slices.ContainsFunc(threadsOf(object), func(cpu int) bool { return slices.Contains(cpus, cpu) })
}
