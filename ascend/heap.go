package ascend

import (
	"fmt"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/agree"
	"goshmem/impl/config"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
	"goshmem/impl/memory"
)

// OpenHeap is the device.Opener of a heap that belongs to no Instance, and of which kernels are told nothing. It grows up
// to the largest device's memory where it can, and otherwise has the largest SHMEM_DEVICE_HEAP_SIZE of any PE.
func (r *Runtime) OpenHeap(peers device.Peers) (device.Heap, error) {
	type sizes struct{ Memory, Fixed uint64 }
	all, err := agree.Values(peers, sizes{Memory: uint64(max(r.Device().Memory, 0)), Fixed: uint64(r.settings.DeviceHeapSize)}, nil)
	if err != nil {
		return nil, err
	}
	var most sizes
	for _, s := range all {
		most = sizes{Memory: max(most.Memory, s.Memory), Fixed: max(most.Fixed, s.Fixed)}
	}
	heap, err := engine.OpenHeap(r.engine, peers, topology{driver: r.driver, side: deviceSide, asked: r.settings.DeviceSharing}, engine.HeapOptions{
		Size:         memory.AlignUp(most.Fixed, acl.PageSize),
		GrowTo:       memory.AlignUp(most.Memory, acl.PageSize),
		FixedRemedy:  "This heap cannot grow, so raise SHMEM_DEVICE_HEAP_SIZE",
		GrowToRemedy: fmt.Sprintf("An NPU of this job has at most %v, so ask for less", config.Size(most.Memory)),
	})
	if err != nil {
		return nil, err
	}
	return heap, nil
}
