package ascend

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/device"
	"goshmem/impl/memory"
)

// kernelState keeps an instance's state in step with the copy that kernels read.
type kernelState struct {
	mutex     sync.Mutex
	heap      *heap        // the device heap, or nil while that is closed
	image     *deviceState // nil as well then
	published bool         // the page is there
}

// Published reports whether kernels can find the instance. If not, one PE has said why, and the calls that change
// the state do nothing that a kernel could see.
func (in *Instance) Published() bool {
	in.state.mutex.Lock()
	defer in.state.mutex.Unlock()
	return in.state.published
}

// PublishTeam makes a team of which this PE is a member known to kernels, and clears its barrier words. members are
// world PEs in the team's order. All members use the same index, in 1..MaxTeams-1, and synchronise with each other
// after this call, before a kernel uses the team.
func (in *Instance) PublishTeam(index int, members []int) error {
	return in.changeState(func(s *kernelState) error {
		if index < 1 || index >= MaxTeams || !slices.Contains(members, s.heap.rank) ||
			slices.Min(members) < 0 || slices.Max(members) >= len(s.heap.bases) {
			return fmt.Errorf("%w: team %d of PEs %v, on PE %d", device.ErrInvalid, index, members, s.heap.rank)
		}
		library, base := in.runtime.acl, s.heap.bases[s.heap.rank]
		return cmp.Or(
			library.Zero(base+uintptr(syncPoolOffset+index*syncPoolPerTeam), syncPoolPerTeam),
			library.Zero(base+uintptr(syncCounterOffset+index*syncCounterSize), syncCounterSize),
			s.setTeam(index, members))
	})
}

// RetireTeam takes a team away from kernels. An index without a team is ignored.
func (in *Instance) RetireTeam(index int) error {
	return in.changeState(func(s *kernelState) error {
		if index < 1 || index >= MaxTeams || s.image.teams[index] == 0 {
			return nil
		}
		team := s.image.teams[index]
		return cmp.Or(update(s, &s.image.teams[index], 0), in.runtime.acl.Free.Call(team))
	})
}

// SetEngineConfig changes where kernels keep one engine's buffer.
func (in *Instance) SetEngineConfig(engine Engine, config EngineConfig) error {
	if bits.OnesCount32(uint32(engine)) != 1 || engine > UDMA {
		return fmt.Errorf("%w: %d is not one engine", device.ErrInvalid, engine)
	}
	return in.changeState(func(s *kernelState) error {
		return update(s, &s.image.engines[bits.TrailingZeros32(uint32(engine))], config)
	})
}

// ReadProfile copies the kernels' cycle counts into ProfileSize bytes of host memory. It reports false, and copies
// nothing, unless SHMEM_CYCLE_PROF_PE names this PE.
func (in *Instance) ReadProfile(into unsafe.Pointer) (collected bool, err error) {
	err = in.changeState(func(s *kernelState) error {
		if collected = s.image.profile != 0; !collected {
			return nil
		}
		return in.runtime.acl.Copy(into, memory.At(s.image.profile), ProfileSize)
	})
	return collected, err
}

func (in *Instance) changeState(change func(*kernelState) error) error {
	s := &in.state
	return in.runtime.within(func() error {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if s.heap == nil {
			return fmt.Errorf("%w: the device heap is not open", device.ErrInvalid)
		}
		return change(s)
	})
}

// update sets a field of the image and copies that field alone, so that running kernels see nothing else change.
func update[T any](s *kernelState, field *T, value T) error {
	if *field = value; !s.published {
		return nil
	}
	offset := uintptr(unsafe.Pointer(field)) - uintptr(unsafe.Pointer(s.image))
	return acl.Write(s.heap.runtime.acl, stateAddress(s.entity(deviceSide))+offset, field)
}

func (s *kernelState) entity(side side) uint64 { return 2*s.heap.instance.options.ID + uint64(side) }

// add enters a heap whose peers are mapped. Releasing the heap takes it out again.
func (s *kernelState) add(h *heap) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if h.side == deviceSide {
		if err := s.start(h); err != nil {
			return err
		}
	}
	if !s.published {
		return nil
	}
	library, tableSize := h.runtime.acl, uint64(len(h.bases))*8
	table, err := h.attached.create(&library.Malloc, &library.Free, uintptr(tableSize), acl.MallocHugeFirst)
	if err != nil {
		return err
	}
	entity := s.entity(h.side)
	record := entityRecord{
		id: uint32(entity), rank: uint32(h.rank), ranks: uint32(len(h.bases)),
		stateSize: uint32(unsafe.Sizeof(*s.image)), heapSize: h.size,
	}
	h.attached.add(func() error { return s.withdraw(h.side) })
	return cmp.Or(
		library.Copy(memory.At(table), unsafe.Pointer(&h.bases[0]), tableSize),
		acl.Write(library, recordAddress(entity), &record),
		// The topology list keeps kernels to MTE, but the other tables must not be null pointers.
		update(s, &s.image.peerBases[h.side], [3]uintptr{table, table, table}),
		update(s, &s.image.heapBase[h.side], h.bases[h.rank]))
}

func (s *kernelState) withdraw(side side) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.published {
		return nil
	}
	err := cmp.Or(update(s, &s.image.heapBase[side], 0), update(s, &s.image.peerBases[side], [3]uintptr{}))
	if side == deviceSide {
		err = cmp.Or(err, update(s, &s.image.initialised, false))
	}
	return cmp.Or(err, s.heap.runtime.acl.Zero(recordAddress(s.entity(side)), recordSize))
}

func (s *kernelState) start(h *heap) (err error) {
	r, base := h.runtime, h.bases[h.rank]
	s.heap, s.image = h, &deviceState{
		version: 1<<16 + int32(unsafe.Sizeof(deviceState{})), myPE: int32(h.rank), pes: int32(len(h.bases)),
		heapSize: h.size, signal: base, syncPool: base + syncPoolOffset, syncCounter: base + syncCounterOffset,
		initialised: true, created: true,
		engines: [4]EngineConfig{{0, 16 << 10, 0}, {191 << 10, 64, 0}, {190 << 10, 128, 0}, {189 << 10, 128, 0}},
	}
	h.attached.add(s.stop)
	if err := r.acl.Zero(base, reservedSize); err != nil {
		return err
	}
	if r.settings.CycleProfilePE == h.rank {
		if s.image.profile, err = s.allocateZeroed(ProfileSize); err != nil {
			return err
		}
		if err := acl.Write(r.acl, s.image.profile, &s.image.myPE); err != nil {
			return err
		}
	}
	if h.unpublished = r.page.acquire(r, h.instance.options.ID, &h.attached); h.unpublished != nil {
		return nil // host calls need no page
	}
	s.published = true
	if s.image.coreSyncPool, err = s.allocateZeroed(coreSyncPoolSize + syncCounterSize); err != nil {
		return err
	}
	s.image.coreSyncCounter = s.image.coreSyncPool + coreSyncPoolSize
	world := make([]int, len(h.bases))
	for pe, base := range h.bases {
		if world[pe] = pe; base != 0 {
			s.image.topology[pe] = transportMTE
		}
	}
	return cmp.Or(acl.Write(r.acl, stateAddress(s.entity(deviceSide)), s.image), s.setTeam(0, world))
}

func (s *kernelState) allocateZeroed(size uint64) (uintptr, error) {
	library := s.heap.runtime.acl
	address, err := s.heap.attached.create(&library.Malloc, &library.Free, uintptr(size), acl.MallocHugeFirst)
	if err != nil {
		return 0, err
	}
	return address, library.Zero(address, size)
}

func (s *kernelState) stop() (err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, team := range s.image.teams {
		if team != 0 {
			err = cmp.Or(err, s.heap.runtime.acl.Free.Call(team))
		}
	}
	s.heap, s.image, s.published = nil, nil, false
	return err
}

func (s *kernelState) setTeam(index int, members []int) (err error) {
	if !s.published {
		return nil
	}
	team := &teamState{
		myPE: int32(slices.Index(members, s.heap.rank)), start: int32(members[0]), stride: 1,
		size: int32(len(members)), index: int32(index),
	}
	if len(members) > 1 {
		team.stride = int32(members[1] - members[0])
	}
	for pe := range maxPEs {
		team.toWorld[pe], team.fromWorld[pe] = -1, -1
	}
	for rank, pe := range members {
		team.toWorld[rank], team.fromWorld[pe] = int32(pe), int32(rank)
	}
	library, address := s.heap.runtime.acl, s.image.teams[index]
	if address == 0 {
		if address, err = library.Malloc.Create(unsafe.Sizeof(*team), acl.MallocHugeFirst); err != nil {
			return err
		}
	}
	return cmp.Or(acl.Write(library, address, team), update(s, &s.image.teams[index], address))
}
