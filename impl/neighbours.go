package impl

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"goshmem/impl/config"
	"goshmem/impl/memory"
	"goshmem/impl/transport/shm"
)

// errInaccessible means that some PE could not get at a neighbour's memory files.
var errInaccessible = errors.New("the memory of a PE on the same host is out of reach")

// bases tells, by PE, where each segment is mapped, or 0.
type bases struct{ control, heap, globals []uintptr }

// opener returns a descriptor of a neighbour's file.
type opener func(rank int, file shm.Handle) (int, error)

// mapMemory maps this PE's memory and its neighbours', and calls ready before any of them goes on to use it. It fails
// on all PEs or on none.
func (pe *PE) mapMemory(portraits []portrait, ready func(bases)) error {
	mapWith := func(open opener) error {
		at, err := pe.mapHost(portraits, open)
		var inaccessible []byte
		if errors.Is(err, errInaccessible) {
			pe.debug("%v", err)
			inaccessible, err = []byte{1}, nil
		} else if err == nil {
			ready(at)
		}
		all, err := pe.agree(inaccessible, err)
		if slices.ContainsFunc(all, func(answer []byte) bool { return len(answer) > 0 }) {
			pe.mappings.Close()
			pe.file.Unmap()
			return errInaccessible
		}
		return err
	}
	err := mapWith(func(_ int, file shm.Handle) (int, error) { return file.Open() })
	if !errors.Is(err, errInaccessible) {
		return err
	}
	// PEs in containers of their own, or of a program that may not be read, are hidden from each other in /proc.
	var name string
	if server, err := shm.ServeFiles(pe.job.secret[:], portraits[pe.rank].Memory, portraits[pe.rank].Globals); err == nil {
		defer server.Close()
		name = server.Name
	}
	servers, err := pe.agree([]byte(name), nil)
	if err != nil {
		return err
	}
	return mapWith(func(rank int, file shm.Handle) (int, error) {
		return file.Receive(string(servers[rank]), pe.job.secret[:])
	})
}

func (pe *PE) mapHost(portraits []portrait, open opener) (bases, error) {
	job := &pe.job
	at := bases{make([]uintptr, pe.size), make([]uintptr, pe.size), make([]uintptr, pe.size)}
	if err := pe.file.Map(job.controlSize, job.heapSize+job.margins); err != nil {
		return at, err
	}
	at.control[pe.rank] = uintptr(memory.Pointer(pe.file.Control))
	at.heap[pe.rank] = uintptr(memory.Pointer(pe.file.Heap))
	at.globals[pe.rank] = pe.options.Program.Globals.Base
	for rank, peer := range portraits {
		if rank == pe.rank || job.hosts[rank] != job.hosts[pe.rank] {
			continue
		}
		var err error
		at.control[rank], err = pe.mapFile(open, rank, peer.Memory, job.controlSize+job.heapSize+job.margins)
		at.heap[rank] = at.control[rank] + uintptr(job.controlSize)
		if err == nil && job.sharedGlobals && job.globalsSize > 0 && pe.SameProgram(rank) {
			at.globals[rank], err = pe.mapFile(open, rank, peer.Globals, job.globalsSize)
		}
		if err != nil {
			return at, err
		}
	}
	return at, nil
}

func (pe *PE) mapFile(open opener, rank int, file shm.Handle, size uint64) (uintptr, error) {
	descriptor, err := open(rank, file)
	if errors.Is(err, unix.EMFILE) {
		return 0, fmt.Errorf("cannot open the memory of PE %d: %w. Raise ulimit -n", rank, err)
	} else if err != nil {
		return 0, fmt.Errorf("%w: PE %d: %w", errInaccessible, rank, err)
	}
	base, err := pe.mappings.Map(descriptor, size)
	if errors.Is(err, unix.ENOMEM) {
		return 0, fmt.Errorf("this host's PEs, with heaps of %v and global variables of %v each, do not fit the address space. Raise "+
			"ulimit -v, lower SHMEM_SYMMETRIC_SIZE, or set SHMEM_GLOBALS=private", config.Size(pe.job.heapSize), config.Size(pe.job.globalsSize))
	} else if err != nil {
		return 0, fmt.Errorf("%w: PE %d: %w", errInaccessible, rank, err)
	}
	return base, nil
}
