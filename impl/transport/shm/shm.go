// Package shm is the route within a host: a PE maps its neighbours' memory files and then needs no engine.
package shm

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"goshmem/impl/heap"
	"goshmem/impl/system"
)

// Place tells where a process runs, from the widest circle to the narrowest.
type Place struct {
	Kernel  string // processes under one kernel compete for its cores and memory
	Network string // those in one network namespace of it share a loopback interface, and can pass descriptors
	Host    string // the same, unless hosts are simulated
}

// Here returns this process's place. A label sets apart hosts that are only simulated.
func Here(label string) Place {
	network := system.Network()
	return Place{Kernel: system.Kernel(), Network: network, Host: network + " " + label}
}

// Handle leads to a memory file of another process on this host.
type Handle struct {
	Thread, Descriptor int
	Device, Inode      uint64
}

// Offer makes the handle of one of this process's files, which serves while the calling thread lives. The process's
// own id would lead nowhere once its main thread has left.
func Offer(descriptor int) Handle {
	var stat unix.Stat_t
	_ = unix.Fstat(descriptor, &stat) // a peer that finds another inode refuses the handle
	return Handle{unix.Gettid(), descriptor, stat.Dev, stat.Ino}
}

// Open opens a peer's file through /proc. The kernel allows that only to those who could debug the peer.
func (h Handle) Open() (descriptor int, err error) { return h.openThrough(h.Thread) }

// OpenIn is Open for a file whose offering thread may have ended since, in a process that may have lost its main thread too.
func (h Handle) OpenIn(process int) (descriptor int, err error) {
	if descriptor, err = h.Open(); err == nil {
		return descriptor, nil
	}
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", process)) // a process that has ended has none
	for _, task := range tasks {
		thread, _ := strconv.Atoi(task.Name())
		if descriptor, err := h.openThrough(thread); err == nil {
			return descriptor, nil
		}
	}
	return -1, err
}

func (h Handle) openThrough(thread int) (descriptor int, err error) {
	// In another PID namespace the path may lead to any file, even a device, so it is checked first.
	path, err := h.pathThrough(thread)
	if err != nil {
		return -1, err
	}
	return unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
}

// IsOpenIn reports whether the process that offered the file still has it open.
func (h Handle) IsOpenIn(process int) bool {
	if _, err := h.pathThrough(process); err == nil {
		return true
	}
	_, err := h.pathThrough(h.Thread) // the main thread may have left
	return err == nil
}

func (h Handle) pathThrough(thread int) (string, error) {
	path := fmt.Sprintf("/proc/%d/fd/%d", thread, h.Descriptor)
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if stat.Dev != h.Device || stat.Ino != h.Inode {
		return "", fmt.Errorf("%s is another file", path)
	}
	return path, nil
}

// Identity tells a file from all others that are in use.
type Identity struct{ Device, Inode uint64 }

// Identity returns the file's.
func (h Handle) Identity() Identity { return Identity{h.Device, h.Inode} }

// Map maps the start of a peer's file, and closes the descriptor.
func Map(descriptor int, size uint64) ([]byte, error) {
	defer unix.Close(descriptor)
	return heap.MapShared(descriptor, 0, size)
}
