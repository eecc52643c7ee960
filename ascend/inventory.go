package ascend

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unsafe"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/config"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
)

// Unknown stands for a number that the runtime does not give.
const Unknown = -1

// Device describes an NPU.
type Device struct {
	// Index is the number that aclrtSetDevice takes, and Physical the one that all processes of the host agree on.
	Index, Physical int
	SoC             string
	Memory          int64
	// Server and Pod say where the device is in a super pod.
	Server, Pod int64
}

func (d Device) isA2() bool  { return strings.Contains(d.SoC, "Ascend910B") }
func (d Device) isA3() bool  { return strings.Contains(d.SoC, "Ascend910_93") }
func (d Device) is950() bool { return strings.Contains(d.SoC, "Ascend950") }

// CyclesPerMicrosecond is the rate of the counter that kernels profile with.
func (d Device) CyclesPerMicrosecond() int64 {
	if d.is950() {
		return 1000
	}
	return 50
}

// Inventory is what a host offers.
type Inventory struct {
	// Library is the runtime's file, and Version its ACL version, or empty if it gives none.
	Library, Version string
	Emulated         bool
	Devices          []Device
}

// Survey lists the visible devices without using any.
func Survey(settings config.Device) (inventory Inventory, err error) {
	library, err := acl.Load(settings.RuntimeHome)
	if err != nil {
		return inventory, err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var release engine.Cleanup
	defer func() { err = cmp.Or(err, release.Run()) }()
	count, err := initialise(library, &release)
	if err != nil {
		return inventory, err
	}
	inventory.Library, inventory.Emulated = library.Path, library.Emulated()
	var v [3]int32
	if library.GetVersion.Call(uintptr(unsafe.Pointer(&v[0])), uintptr(unsafe.Pointer(&v[1])), uintptr(unsafe.Pointer(&v[2]))) == nil {
		inventory.Version = fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2])
	}
	for index := range count {
		device, err := describe(library, index)
		if err != nil {
			return inventory, err
		}
		inventory.Devices = append(inventory.Devices, device)
	}
	return inventory, nil
}

func describe(library *acl.Library, index int) (Device, error) {
	soc, failure := library.SoC()
	attribute := func(which uintptr, invalid int64) int64 {
		var value int64
		err := library.GetDeviceInfo.Call(uintptr(index), which, uintptr(unsafe.Pointer(&value)))
		if !absent(err) {
			failure = cmp.Or(failure, err)
		}
		if err != nil || value == invalid {
			return Unknown
		}
		return value
	}
	device := Device{Index: index, SoC: soc}
	noServer := int64(0x3FF)
	if device.is950() {
		noServer = 0xFFFF
	}
	device.Memory = attribute(acl.AttributeMemorySize, 0)
	device.Server = attribute(acl.AttributeServer, noServer)
	device.Pod = attribute(acl.AttributePod, 0xFFFFFFFF)
	var err error
	device.Physical, err = physicalID(library, index)
	return device, cmp.Or(failure, err)
}

func physicalID(library *acl.Library, index int) (int, error) {
	var id int32
	err := library.GetPhyDevIdByUserDevId.Call(uintptr(index), uintptr(unsafe.Pointer(&id)))
	if absent(err) {
		return Unknown, nil
	}
	return int(id), err
}

// absent reports whether a query failed only because this runtime or SoC does not know the question.
func absent(err error) bool {
	return errors.Is(err, device.ErrNotSupported) || acl.HasCode(err, acl.BadParameter, acl.BadRuntimeParameter)
}
