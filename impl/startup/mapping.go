package startup

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/config"
	"goshmem/impl/memory"
	"goshmem/impl/transport/shm"
)

// errInaccessible means that some PE could not get at a neighbour's memory files.
var errInaccessible = errors.New("the memory of a PE on the same host is out of reach")

// Bases tells, by PE, where each segment is mapped, or 0. A deferred neighbour's are where it will be.
type Bases struct{ Control, Heap, Globals []uintptr }

// opener returns a descriptor of a neighbour's file.
type opener func(rank int, file shm.Handle) (int, error)

// mapMemory maps this PE's memory, and maps or defers its neighbours'.
func (j *Job) mapMemory() error {
	throughProc := func(_ int, file shm.Handle) (int, error) { return file.Open() }
	err := j.mapTogether(throughProc, j.mayDefer())
	j.seesPeers = err == nil && j.options.World.ReportsFailures()
	if !errors.Is(err, errInaccessible) {
		return err
	}
	// PEs in containers of their own, or of a program that may not be read, are hidden from each other in /proc.
	var name string
	if server, err := shm.ServeFiles(j.secret[:], j.own.handles()...); err == nil {
		defer server.Close()
		name = server.Name
	}
	host := strconv.Itoa(j.Hosts[j.rank()])
	result, err := j.round(control.Contribution{Groups: map[string][]byte{host: []byte(name)}}, nil)
	if err != nil {
		return err
	}
	servers := result.Groups[host].ByRank(len(j.Hosts))
	throughSocket := func(rank int, file shm.Handle) (int, error) { return file.Receive(string(servers[rank]), j.secret[:]) }
	return j.mapTogether(throughSocket, false)
}

// SeesPeers reports whether all PEs have found their neighbours in /proc, in a job that reports failures.
func (j *Job) SeesPeers() bool { return j.seesPeers }

// IsPresent reports whether such a neighbour still holds its memory, which it does until it dies or has finalized.
func (j *Job) IsPresent(rank int) bool { return j.neighbours.of(rank).areHeld() }

// mapTogether is one attempt by all PEs.
func (j *Job) mapTogether(open opener, mayDefer bool) error {
	err := j.mapHost(open, mayDefer)
	inaccessible := errors.Is(err, errInaccessible)
	if inaccessible {
		j.options.Debug("%v", err)
		err = nil
	}
	accessible, err := j.vote(!inaccessible, err)
	if err != nil || accessible {
		return err
	}
	j.unmapNeighbours(j.predecessor)
	j.ControlFile.Unmap()
	if j.predecessor == nil {
		j.File.Unmap()
	}
	return errInaccessible
}

func (j *Job) mapHost(open opener, mayDefer bool) error {
	me, size := j.rank(), len(j.Hosts)
	if err := j.mapOwnFiles(); err != nil {
		return err
	}
	j.Bases = Bases{Control: make([]uintptr, size), Heap: make([]uintptr, size), Globals: make([]uintptr, size)}
	j.Bases.Control[me] = uintptr(memory.Pointer(j.ControlFile.Control))
	j.Bases.Heap[me] = uintptr(memory.Pointer(j.File.Heap))
	j.Bases.Globals[me] = j.options.Program.Globals.Base
	var others []int // from the next one on
	for step := 1; step < size; step++ {
		if rank := (me + step) % size; j.Hosts[rank] == j.Hosts[me] {
			others = append(others, rank)
		}
	}
	// The PEs of one subgroup read each other's messages from their first barrier on. On a larger host each maps the next,
	// which shows that all can reach all: those who may open a process's files may also open all that it may.
	if mayDefer && len(others) >= max(j.options.Settings.SubgroupSize, 2) {
		if err := j.deferMappings(others[1:]); err != nil {
			return err
		}
		others = others[:1]
	}
	for _, rank := range others {
		if err := j.mapNeighbour(open, rank); err != nil {
			return err
		}
	}
	if len(j.Deferred()) > 0 { // last, since the mappings above need a descriptor more urgently
		j.prepareForConfinement()
	}
	return nil
}

func (j *Job) mapNeighbour(open opener, rank int) error {
	peer := j.neighbours.of(rank)
	err := j.mapControlAndHeap(open, rank, peer)
	if err == nil && j.mapsGlobalsOf(rank) {
		j.Bases.Globals[rank], err = j.mapFile(open, rank, peer.globals, j.GlobalsSize)
	}
	return err
}

func (j *Job) mapsGlobalsOf(neighbour int) bool {
	_, otherProgram := slices.BinarySearch(j.OtherPrograms, neighbour)
	return !otherProgram && j.SharedGlobals && j.GlobalsSize > 0
}

func (j *Job) mapOwnFiles() error {
	heapSize := j.HeapSize + j.Margins
	if j.ControlFile == j.File {
		return j.File.Map(j.ControlSize, heapSize)
	}
	if err := j.ControlFile.Map(j.ControlSize, 0); err != nil || j.predecessor != nil {
		return err
	}
	return j.File.Map(0, heapSize)
}

func (j *Job) mapControlAndHeap(open opener, rank int, peer files) (err error) {
	heapSize := j.HeapSize + j.Margins
	if j.ControlFile == j.File {
		j.Bases.Control[rank], err = j.mapFile(open, rank, peer.memory, j.ControlSize+heapSize)
		j.Bases.Heap[rank] = j.Bases.Control[rank] + uintptr(j.ControlSize)
		return err
	}
	if j.Bases.Control[rank], err = j.mapFile(open, rank, peer.control, j.ControlSize); err != nil {
		return err
	}
	j.Bases.Heap[rank], err = j.mapFile(open, rank, peer.memory, heapSize)
	return err
}

// unmapNeighbours leaves the mappings that another job has too. That may be nil.
func (j *Job) unmapNeighbours(other *Job) {
	for file, mapping := range j.mappings {
		if other.mappingOf(file) == nil {
			j.Kept.UnmapOthers(mapping)
		}
	}
	clear(j.mappings)
	j.releaseDeferred()
}

func (j *Job) mappingOf(file shm.Identity) []byte {
	if j == nil {
		return nil
	}
	return j.mappings[file]
}

// mapFile takes over the predecessor's mapping if there is one, so that its pages and the program's pointers to it stay.
func (j *Job) mapFile(open opener, rank int, file shm.Handle, size uint64) (_ uintptr, err error) {
	mapping := j.predecessor.mappingOf(file.Identity())
	if mapping == nil {
		if mapping, err = j.mapAnew(open, rank, file, size); err != nil {
			return 0, err
		}
	}
	j.mappings[file.Identity()] = mapping
	return uintptr(memory.Pointer(mapping)), nil
}

func (j *Job) mapAnew(open opener, rank int, file shm.Handle, size uint64) ([]byte, error) {
	descriptor, err := open(rank, file)
	if errors.Is(err, unix.EMFILE) {
		return nil, descriptorShortage(rank, err)
	} else if err != nil {
		return nil, fmt.Errorf("%w: PE %d: %w", errInaccessible, rank, err)
	}
	mapping, err := shm.Map(descriptor, size)
	if errors.Is(err, unix.ENOMEM) {
		return nil, j.addressShortage()
	} else if err != nil {
		return nil, fmt.Errorf("%w: PE %d: %w", errInaccessible, rank, err)
	}
	return mapping, nil
}

func (j *Job) addressShortage() error {
	return fmt.Errorf("this host's PEs, with heaps of %v and global variables of %v each, do not fit the address space. Raise "+
		"ulimit -v, lower SHMEM_SYMMETRIC_SIZE, or set SHMEM_GLOBALS=private", config.Size(j.HeapSize), config.Size(j.GlobalsSize))
}

func descriptorShortage(rank int, err error) error {
	return fmt.Errorf("cannot open the memory of PE %d: %w. Raise ulimit -n", rank, err)
}
