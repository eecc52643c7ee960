package heap

import (
	"math/bits"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
	"goshmem/impl/pages"
	"goshmem/impl/system"
)

// Memory is how many bytes the host, and the control groups of this process, can back.
type Memory struct{ Total, Available uint64 }

// Host reads those figures. The zero value is ready.
type Host struct {
	root      string            // of the file system, if not /
	firstUsed map[string]uint64 // by control group
}

// Memory returns the present figures. Committed is what the job's heaps hold on this host, and counts as available.
func (h *Host) Memory(committed uint64) Memory {
	var m Memory
	if info := figures(h.path("proc/meminfo")); len(info) > 0 {
		m = Memory{(info["MemTotal:"] + info["SwapTotal:"]) << 10, (info["MemAvailable:"]+info["SwapFree:"])<<10 + committed}
	} else {
		var info unix.Sysinfo_t
		_ = unix.Sysinfo(&info) // it fails only for a bad pointer
		m.Total = (info.Totalram + info.Totalswap) * uint64(info.Unit)
		m.Available = m.Total // its free memory leaves out the cache
	}
	for line := range strings.Lines(system.Text(h.path("proc/self/cgroup"))) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case fields[1] == "":
			m = h.narrow(m, cgroupV2, fields[2], committed)
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			m = h.narrow(m, cgroupV1, fields[2], committed)
		}
	}
	return m
}

func (h *Host) path(parts ...string) string { return path.Join("/", h.root, path.Join(parts...)) }

// cgroupFiles names the files of one version of control groups.
type cgroupFiles struct{ mount, limit, usage, statPrefix string }

var (
	cgroupV1 = cgroupFiles{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}
	cgroupV2 = cgroupFiles{"sys/fs/cgroup", "memory.max", "memory.current", ""}
)

// narrow applies the limits of a control group and of its ancestors.
func (h *Host) narrow(m Memory, files cgroupFiles, group string, committed uint64) Memory {
	for group = path.Join("/", group); ; group = path.Dir(group) {
		folder := h.path(files.mount, group)
		if limit, err := strconv.ParseUint(system.Text(path.Join(folder, files.limit)), 10, 64); err == nil && limit < 1<<62 {
			used := h.usedBeside(folder, files, committed)
			m = Memory{min(m.Total, limit), min(m.Available, limit-min(limit, used))}
		}
		if group == "/" {
			return m
		}
	}
}

// usedBeside returns what a control group holds beside the heaps and the cached files, which give way.
func (h *Host) usedBeside(folder string, files cgroupFiles, committed uint64) uint64 {
	used, _ := strconv.ParseUint(system.Text(path.Join(folder, files.usage)), 10, 64)
	stat := figures(path.Join(folder, "memory.stat"))
	used -= min(used, stat[files.statPrefix+"active_file"]+stat[files.statPrefix+"inactive_file"])
	if h.firstUsed == nil {
		h.firstUsed = map[string]uint64{}
	}
	if _, seen := h.firstUsed[folder]; !seen {
		h.firstUsed[folder] = used
	}
	// A page counts in the group of whoever touched it first, or may be in swap. So the heaps' part of this group is
	// no more than its shared memory or, where the kernel does not tell that, than its growth.
	inGroup, told := stat[files.statPrefix+"shmem"]
	if !told {
		inGroup = used - min(used, h.firstUsed[folder])
	}
	return used - min(used, inGroup, committed)
}

// figures reads lines that hold a name and a number.
func figures(name string) map[string]uint64 {
	found := map[string]uint64{}
	for line := range strings.Lines(system.Text(name)) {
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
	if probe, err := unix.MmapPtr(-1, 0, nil, 1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err == nil {
		room = 1 << bits.Len(uint(uintptr(probe))) / 4
		pages.Unmap(memory.Bytes(probe, 1))
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil && limit.Cur != unix.RLIM_INFINITY {
		used := figures("/proc/self/status")["VmSize:"] << 10
		room = min(room, (limit.Cur-min(limit.Cur, used))/2)
	}
	return room
}

// FileLimit is the size of the largest file, a memory file too, that this process may have.
func FileLimit() uint64 {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(unix.RLIMIT_FSIZE, &limit)
	return limit.Cur
}

// homeNode returns the NUMA node that holds every CPU this process may run on, if the host has several.
func homeNode() (int, bool) {
	var allowed unix.CPUSet
	if !strings.ContainsAny(system.Text("/sys/devices/system/node/online"), ",-") || unix.SchedGetaffinity(0, &allowed) != nil {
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
