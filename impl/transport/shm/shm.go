// Package shm is the route within a host: a PE maps its neighbours' memory files and then needs no engine.
package shm

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"goshmem/impl/heap"
	"goshmem/impl/memory"
	"goshmem/impl/system"
)

// Place tells where a process runs, from the widest circle to the narrowest.
type Place struct {
	Kernel  string // processes under one kernel compete for its cores and memory
	Network string // those in one network namespace of it share a loopback interface
	Host    string // those on one host can open each other's files
}

// Here returns this process's place. A label sets apart hosts that are only simulated.
func Here(label string) Place {
	name, _ := os.Hostname()
	processes, _ := os.Readlink("/proc/self/ns/pid")
	place := Place{Kernel: system.Kernel(), Network: system.Network()}
	place.Host = fmt.Sprint(place.Network, processes, os.Geteuid(), name, label)
	return place
}

// Handle leads to a memory file of another process on this host.
type Handle struct {
	Thread, Descriptor int
	Inode              uint64
}

// Offer makes the handle of one of this process's files, which serves while the calling thread lives. The process's
// own id would lead nowhere once its main thread has left.
func Offer(descriptor int) Handle {
	var stat unix.Stat_t
	_ = unix.Fstat(descriptor, &stat) // a peer that finds another inode refuses the handle
	return Handle{unix.Gettid(), descriptor, stat.Ino}
}

// Mappings are the files of peers that one PE has mapped.
type Mappings [][]byte

// Map maps the start of a peer's file and returns its address. The kernel lets only the file's user open it.
func (m *Mappings) Map(handle Handle, size uint64) (uintptr, error) {
	path := fmt.Sprintf("/proc/%d/fd/%d", handle.Thread, handle.Descriptor)
	descriptor, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	defer unix.Close(descriptor)
	if Offer(descriptor).Inode != handle.Inode {
		return 0, fmt.Errorf("%s is another file", path)
	}
	mapping, err := heap.MapShared(descriptor, 0, size)
	if err != nil {
		return 0, err
	}
	*m = append(*m, mapping)
	return uintptr(memory.Pointer(mapping)), nil
}

// Close unmaps them all.
func (m *Mappings) Close() {
	for _, mapping := range *m {
		heap.Unmap(mapping)
	}
	*m = nil
}
