package heap

import (
	"math"
	"math/bits"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Memory is how many bytes the host, and the control groups of this process, can back.
type Memory struct{ Total, Available uint64 }

// HostMemory reads the present figures. Pages of a sparse file are committed when first touched, and a process that
// then finds none is killed, so an allocation has to be judged beforehand.
func HostMemory() Memory { return memoryUnder("/") }

func memoryUnder(root string) Memory {
	m := Memory{math.MaxUint64, math.MaxUint64}
	if info := figures(path.Join(root, "proc/meminfo")); len(info) > 0 {
		m = Memory{(info["MemTotal:"] + info["SwapTotal:"]) << 10, (info["MemAvailable:"] + info["SwapFree:"]) << 10}
	}
	for line := range strings.Lines(text(path.Join(root, "proc/self/cgroup"))) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case fields[1] == "":
			m.narrow(path.Join(root, "sys/fs/cgroup"), fields[2], "memory.max", "memory.current", "")
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			m.narrow(path.Join(root, "sys/fs/cgroup/memory"), fields[2], "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
		}
	}
	return m
}

// narrow applies the limits of a control group and of its ancestors.
func (m *Memory) narrow(mount, group, limitFile, usageFile, statPrefix string) {
	for group = path.Join("/", group); ; group = path.Dir(group) {
		folder := path.Join(mount, group)
		if limit, err := strconv.ParseUint(text(path.Join(folder, limitFile)), 10, 64); err == nil && limit < 1<<62 {
			used, _ := strconv.ParseUint(text(path.Join(folder, usageFile)), 10, 64)
			stat := figures(path.Join(folder, "memory.stat"))
			used -= min(used, stat[statPrefix+"active_file"]+stat[statPrefix+"inactive_file"]) // cached files give way
			*m = Memory{min(m.Total, limit), min(m.Available, limit-min(limit, used))}
		}
		if group == "/" {
			return
		}
	}
}

// text returns a small file's content, or nothing if it cannot be read.
func text(name string) string {
	content, _ := os.ReadFile(name)
	return strings.TrimSpace(string(content))
}

// figures reads lines that hold a name and a number.
func figures(name string) map[string]uint64 {
	found := map[string]uint64{}
	for line := range strings.Lines(text(name)) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			found[fields[0]], _ = strconv.ParseUint(fields[1], 10, 64)
		}
	}
	return found
}

// AddressSpace is how many bytes of addresses the library may take for all of its mappings.
func AddressSpace() uint64 {
	// The kernel places a new mapping near the top of the address space, which shows how wide that is.
	var room uint64 = 1 << 36
	if probe, err := unix.Mmap(-1, 0, 1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err == nil {
		room = 1 << bits.Len(uint(uintptr(unsafe.Pointer(&probe[0])))) / 4
		_ = unix.Munmap(probe)
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
		used := figures("/proc/self/status")["VmSize:"] << 10
		room = min(room, (limit.Cur-min(limit.Cur, used))/2)
	}
	return room
}

// homeNode returns the NUMA node that holds every CPU this process may run on, if the host has several.
func homeNode() (int, bool) {
	var allowed unix.CPUSet
	if !strings.ContainsAny(text("/sys/devices/system/node/online"), ",-") || unix.SchedGetaffinity(0, &allowed) != nil {
		return 0, false
	}
	var cpu, node uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), uintptr(unsafe.Pointer(&node)), 0)
	entries, _ := os.ReadDir("/sys/devices/system/node/node" + strconv.Itoa(int(node)))
	for _, entry := range entries {
		if number, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), "cpu")); err == nil {
			allowed.Clear(number)
		}
	}
	return int(node), allowed.Count() == 0
}
