package devices

import (
	"fmt"

	"goshmem/ascend"
	"goshmem/capi/instance"
	"goshmem/cuda"
	"goshmem/impl"
	"goshmem/impl/config"
	"goshmem/impl/device"
)

// kind is one vendor's accelerators.
type kind struct {
	name string
	// open takes a negative index for the calling thread's device.
	open func(settings config.Device, index int, warn func(string)) (*impl.Selection, error)
}

var (
	gpus = kind{"CUDA", openGPU}
	npus = kind{"Ascend", openNPU}
)

func describe(kindName string, index int) string {
	if index < 0 {
		return fmt.Sprintf("the current %s device", kindName)
	}
	return fmt.Sprintf("%s device %d", kindName, index)
}

func (k *kind) selection(pe *impl.PE, index int) (*impl.Selection, error) {
	settings, err := instance.Settings()
	if err != nil {
		return nil, err
	}
	warn := func(message string) { instance.Print(fmt.Sprintf("shmem: PE %d: warning: %s.", pe.Rank(), message)) }
	selection, err := k.open(settings.Device, index, warn)
	if err != nil {
		return nil, err
	}
	selection.Kind = k.name
	if settings.Info && pe.Rank() == 0 {
		selection.OpenHeap = namingItsSharing(selection.OpenHeap)
	}
	return selection, nil
}

// namingItsSharing prints what SHMEM_INFO cannot know at the start.
func namingItsSharing(open device.Opener) device.Opener {
	return func(peers device.Peers) (device.Heap, error) {
		heap, err := open(peers)
		if shared, ok := heap.(interface{ Sharing() string }); ok {
			instance.Print("The device heap is shared by " + shared.Sharing())
		}
		return heap, err
	}
}

func openGPU(settings config.Device, index int, warn func(string)) (*impl.Selection, error) {
	runtime, err := cuda.Open(settings, cuda.Options{Ordinal: max(index, cuda.CallersDevice), Warn: warn})
	if err != nil {
		return nil, err
	}
	openHeap := func(peers device.Peers) (device.Heap, error) {
		heap, err := runtime.OpenHeap(peers, cuda.HeapOptions{FixedSize: settings.DeviceHeapSize, FixedSetting: "SHMEM_DEVICE_HEAP_SIZE"})
		if err != nil {
			return nil, err
		}
		return heap, nil
	}
	return &impl.Selection{Local: runtime.Local(), Index: runtime.Device().Ordinal, OpenHeap: openHeap, Close: runtime.Close}, nil
}

func openNPU(settings config.Device, index int, warn func(string)) (*impl.Selection, error) {
	options := ascend.Options{DefaultContext: true, Warn: warn}
	if index >= 0 {
		options.Index = &index
	}
	runtime, err := ascend.Open(settings, options)
	if err != nil {
		return nil, err
	}
	return &impl.Selection{Local: runtime.Local(), Index: runtime.Device().Index, OpenHeap: runtime.OpenHeap, Close: runtime.Close}, nil
}
