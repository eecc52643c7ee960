package ascend

import (
	"slices"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/agree"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
	"goshmem/impl/memory"
)

// OpenHeap is the device.Opener of a heap that belongs to no Instance, and of which kernels are told nothing. It has the
// largest SHMEM_DEVICE_HEAP_SIZE of any PE, and does not grow for the reason that InstanceOptions.GrowTo gives.
func (r *Runtime) OpenHeap(peers device.Peers) (device.Heap, error) {
	sizes, err := agree.Values(peers, uint64(r.settings.DeviceHeapSize), nil)
	if err != nil {
		return nil, err
	}
	heap, err := engine.OpenHeap(r.engine, peers, topology{driver: r.driver, side: deviceSide, asked: r.settings.DeviceSharing}, engine.HeapOptions{
		Size:        memory.AlignUp(slices.Max(sizes), acl.PageSize),
		FixedRemedy: "This heap cannot grow, so raise SHMEM_DEVICE_HEAP_SIZE",
	})
	if err != nil {
		return nil, err
	}
	return heap, nil
}
