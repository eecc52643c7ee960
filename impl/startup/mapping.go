package startup

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"goshmem/impl/agree"
	"goshmem/impl/config"
	"goshmem/impl/memory"
	"goshmem/impl/transport/shm"
)

// errInaccessible means that some PE could not get at a neighbour's memory files.
var errInaccessible = errors.New("the memory of a PE on the same host is out of reach")

// Bases tells, by PE, where each segment is mapped, or 0.
type Bases struct{ Control, Heap, Globals []uintptr }

// opener returns a descriptor of a neighbour's file.
type opener func(rank int, file shm.Handle) (int, error)

// mapMemory maps this PE's memory and its neighbours'.
func (j *Job) mapMemory(peers []peerInfo) error {
	err := j.mapTogether(peers, func(_ int, file shm.Handle) (int, error) { return file.Open() })
	if err == nil && j.options.World.ReportsFailures() {
		j.seenPeers = peers
	}
	if !errors.Is(err, errInaccessible) {
		return err
	}
	// PEs in containers of their own, or of a program that may not be read, are hidden from each other in /proc.
	var name string
	mine := peers[j.rank()]
	if server, err := shm.ServeFiles(j.secret[:], mine.Memory, mine.Globals); err == nil {
		defer server.Close()
		name = server.Name
	}
	servers, err := agree.Bytes(j.options.World, []byte(name), nil)
	if err != nil {
		return err
	}
	return j.mapTogether(peers, func(rank int, file shm.Handle) (int, error) {
		return file.Receive(string(servers[rank]), j.secret[:])
	})
}

// SeesPeers reports whether all PEs have found their neighbours in /proc, in a job that reports failures.
func (j *Job) SeesPeers() bool { return j.seenPeers != nil }

// IsPresent reports whether such a neighbour still holds its memory, which it does until it dies or has finalized.
func (j *Job) IsPresent(rank int) bool {
	peer := &j.seenPeers[rank]
	return peer.Memory.IsOpenIn(peer.Process)
}

// mapTogether is one attempt by all PEs.
func (j *Job) mapTogether(peers []peerInfo, open opener) error {
	err := j.mapHost(peers, open)
	inaccessible := errors.Is(err, errInaccessible)
	if inaccessible {
		j.options.Debug("%v", err)
		err = nil
	}
	all, err := agree.Values(j.options.World, inaccessible, err)
	if slices.Contains(all, true) {
		j.mappings.Close()
		j.File.Unmap()
		return errInaccessible
	}
	return err
}

func (j *Job) mapHost(peers []peerInfo, open opener) error {
	me, heapSize := j.rank(), j.HeapSize+j.Margins
	if err := j.File.Map(j.ControlSize, heapSize); err != nil {
		return err
	}
	j.Bases = Bases{Control: make([]uintptr, len(peers)), Heap: make([]uintptr, len(peers)), Globals: make([]uintptr, len(peers))}
	j.Bases.Control[me] = uintptr(memory.Pointer(j.File.Control))
	j.Bases.Heap[me] = uintptr(memory.Pointer(j.File.Heap))
	j.Bases.Globals[me] = j.options.Program.Globals.Base
	for rank, peer := range peers {
		if rank == me || j.Hosts[rank] != j.Hosts[me] {
			continue
		}
		base, err := j.mapFile(open, rank, peer.Memory, j.ControlSize+heapSize)
		if err != nil {
			return err
		}
		j.Bases.Control[rank] = base
		j.Bases.Heap[rank] = base + uintptr(j.ControlSize)
		if _, otherProgram := slices.BinarySearch(j.OtherPrograms, rank); otherProgram || !j.SharedGlobals || j.GlobalsSize == 0 {
			continue
		}
		if j.Bases.Globals[rank], err = j.mapFile(open, rank, peer.Globals, j.GlobalsSize); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) mapFile(open opener, rank int, file shm.Handle, size uint64) (uintptr, error) {
	descriptor, err := open(rank, file)
	if errors.Is(err, unix.EMFILE) {
		return 0, fmt.Errorf("cannot open the memory of PE %d: %w. Raise ulimit -n", rank, err)
	} else if err != nil {
		return 0, fmt.Errorf("%w: PE %d: %w", errInaccessible, rank, err)
	}
	base, err := j.mappings.Map(descriptor, size)
	if errors.Is(err, unix.ENOMEM) {
		return 0, fmt.Errorf("this host's PEs, with heaps of %v and global variables of %v each, do not fit the address space. Raise "+
			"ulimit -v, lower SHMEM_SYMMETRIC_SIZE, or set SHMEM_GLOBALS=private", config.Size(j.HeapSize), config.Size(j.GlobalsSize))
	} else if err != nil {
		return 0, fmt.Errorf("%w: PE %d: %w", errInaccessible, rank, err)
	}
	return base, nil
}
