package ascend

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/agree"
	"goshmem/impl/device"
	"goshmem/impl/memory"
)

// Engine is a mask of data engines, with the values of data_op_engine_type_t.
type Engine uint32

// The engines.
const (
	MTE Engine = 1 << iota
	SDMA
	RoCE
	UDMA
)

// MaxHeapSize bounds InstanceOptions.Size.
const MaxHeapSize = 1 << 40

// InstanceOptions describes one job's heaps. It must be the same on all of the job's PEs.
type InstanceOptions struct {
	// ID is the instance's number, by which kernels find its state. It differs between a Runtime's open instances.
	ID uint64
	// Size is how many bytes each PE can allocate, at least. The library's own area comes on top.
	Size uint64
	// Engines must hold MTE or RoCE. Without MTE no peer is mapped, so all data takes the network.
	Engines Engine
}

// Instance is one job's heaps and the state that its kernels read. Closing the heaps releases all that it holds.
type Instance struct {
	runtime *Runtime
	options InstanceOptions
	heaps   [2]atomic.Pointer[heap] // by side
	state   kernelState
}

// side is where a heap's memory lies. It is also the heap's offset from the instance's first entity number.
type side uint8

const (
	deviceSide side = iota
	hostSide
)

// NewInstance checks the options. It acquires nothing and involves no other PE.
func (r *Runtime) NewInstance(options InstanceOptions) (*Instance, error) {
	switch {
	case options.Size == 0 || options.Size > MaxHeapSize:
		return nil, fmt.Errorf("%w: a heap of %d bytes is outside 1..%d", device.ErrInvalid, options.Size, uint64(MaxHeapSize))
	case options.Engines == 0 || options.Engines > MTE|SDMA|RoCE|UDMA:
		return nil, fmt.Errorf("%w: the engine mask %d is outside 1..15", device.ErrInvalid, options.Engines)
	case options.Engines&(SDMA|UDMA) != 0:
		return nil, fmt.Errorf("%w: the SDMA and UDMA engines need interfaces that ACL does not make public; ask for MTE or ROCE", device.ErrNotSupported)
	}
	return &Instance{runtime: r, options: options}, nil
}

// OpenDeviceHeap is the device.Opener of the DEVICE_SIDE heap. It also publishes the state for kernels, with the
// world team at index 0.
func (in *Instance) OpenDeviceHeap(peers device.Peers) (device.Heap, error) {
	return in.open(peers, deviceSide)
}

// OpenHostHeap is the device.Opener of the HOST_SIDE heap, which has the same size. The device heap must be open.
func (in *Instance) OpenHostHeap(peers device.Peers) (device.Heap, error) {
	return in.open(peers, hostSide)
}

// Sharing names the way in which the device heap is mapped between PEs, as SHMEM_DEVICE_SHARING does.
func (in *Instance) Sharing() string {
	if h := in.heaps[deviceSide].Load(); h != nil {
		return h.sharing.String()
	}
	return "none"
}

func (in *Instance) open(peers device.Peers, side side) (device.Heap, error) {
	r := in.runtime
	size := memory.AlignUp(in.options.Size, acl.PageSize) + extraSize
	identities, err := in.introduce(peers, side, size)
	if err != nil {
		return nil, err
	}
	links := make([]link, peers.Size())
	var mine linkSet
	for pe := range links {
		if pe != peers.Rank() && in.options.Engines&MTE != 0 && r.settings.DeviceSharing != "none" && peers.MayMap(pe) {
			links[pe] = linkBetween(identities[peers.Rank()], identities[pe])
			mine |= 1 << links[pe]
		}
	}
	sets, err := agree.Values(peers, mine, nil)
	if err != nil {
		return nil, err
	}
	var inJob linkSet
	for _, set := range sets {
		inJob |= set
	}
	for _, way := range r.waysToShare(side, inJob) {
		h := &heap{instance: in, runtime: r, peers: peers, side: side, size: size, sharing: way}
		refusal := err
		if err = h.build(identities, links); err == nil {
			if refusal != nil && peers.Rank() == 0 {
				tell(r.options.Warn, "device heaps use SHMEM_DEVICE_SHARING=%s, because %v", way, refusal)
			}
			in.heaps[side].Store(h)
			return h, nil
		}
		if !errors.Is(err, device.ErrNotSupported) {
			break
		}
	}
	return nil, err
}

// introduce exchanges the PEs' identities and makes sure that all ask for the same heap.
func (in *Instance) introduce(peers device.Peers, side side, size uint64) ([]identity, error) {
	var me identity
	err := in.runtime.within(func() (err error) {
		me, err = in.runtime.identify()
		return err
	})
	switch {
	case peers.Size() > maxPEs:
		err = fmt.Errorf("%w: a device heap has at most %d PEs", device.ErrInvalid, maxPEs)
	case in.heaps[side].Load() != nil:
		err = fmt.Errorf("%w: the heap is open already", device.ErrInvalid)
	case side == hostSide && in.heaps[deviceSide].Load() == nil:
		err = fmt.Errorf("%w: the device heap must be opened first", device.ErrInvalid)
	}
	me.Terms = fmt.Sprintf("a %s heap of %d bytes with engine mask %d and SHMEM_DEVICE_SHARING=%s",
		[]string{"DEVICE_SIDE", "HOST_SIDE"}[side], size-extraSize, in.options.Engines, in.runtime.settings.DeviceSharing)
	identities, err := agree.Values(peers, me, err)
	if err != nil {
		return nil, err
	}
	if pe := slices.IndexFunc(identities, func(other identity) bool { return other.Terms != identities[0].Terms }); pe >= 0 {
		if pe == peers.Rank() {
			err = fmt.Errorf("%w: PE 0 asks for %s, but PE %d for %s", device.ErrInvalid, identities[0].Terms, pe, me.Terms)
		}
		return nil, agree.Outcome(peers, err)
	}
	return identities, nil
}

// linkSet has a bit for each kind of link.
type linkSet uint16

func (s linkSet) has(l link) bool { return s&(1<<l) != 0 }

// waysToShare lists what to try for a job with those links, best first. It gives the same list on all PEs.
func (r *Runtime) waysToShare(side side, links linkSet) []sharing {
	handles := []sharing{&handleSharing{runtime: r, hostSide: side == hostSide}}
	if links.has(fabricLink) {
		handles = slices.Insert(handles, 0, sharing(&handleSharing{runtime: r, hostSide: side == hostSide, fabric: true}))
	}
	keys, private := []sharing{keySharing{r.acl, true}}, []sharing{keySharing{r.acl, false}}
	switch asked := r.settings.DeviceSharing; {
	case side == hostSide || asked == "vmm":
		return handles
	case asked == "ipc":
		return keys
	case links&^(1<<noLink) == 0:
		return private
	case links&^(1<<noLink) == 1<<hiddenLink:
		return slices.Concat(keys, private)
	case links.has(hiddenLink): // only an IPC import opens the link to a device that the process cannot name
		return slices.Concat(keys, handles, private)
	}
	return slices.Concat(handles, keys, private)
}
