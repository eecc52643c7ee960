package ascend

import (
	"cmp"
	"errors"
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

// Release is a release of CANN.
type Release = acl.Release

// Device describes an NPU.
type Device struct {
	// Index is the number that aclrtSetDevice takes, and Physical the one that all processes of the host agree on.
	Index, Physical int
	SoC             string
	Memory          int64
	// Server and Pod say where the device is in a super pod.
	Server, Pod int64
	// Release is that of the runtime which drives it.
	Release Release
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
	Release          Release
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
	if version, err := library.Version(); err == nil {
		inventory.Version = version.String()
	}
	for index := range count {
		device, err := describe(library, index)
		if err != nil {
			return inventory, err
		}
		inventory.Release = device.Release
		inventory.Devices = append(inventory.Devices, device)
	}
	return inventory, nil
}

func describe(library *acl.Library, index int) (Device, error) {
	soc, failure := library.SoC()
	ask := func(which uintptr, invalid int64) int64 {
		value, err := attribute(library, index, which)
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
	device.Memory = ask(acl.AttributeMemorySize, 0)
	device.Server = ask(acl.AttributeServer, noServer)
	device.Pod = ask(acl.AttributePod, 0xFFFFFFFF)
	var err error
	if device.Physical, err = physicalID(library, index); !absent(err) {
		failure = cmp.Or(failure, err)
	}
	device.Release, err = library.Release()
	return device, cmp.Or(failure, err)
}

func attribute(library *acl.Library, index int, which uintptr) (value int64, err error) {
	err = library.GetDeviceInfo.Call(uintptr(index), which, uintptr(unsafe.Pointer(&value)))
	return value, err
}

// physicalID returns Unknown with any error.
func physicalID(library *acl.Library, index int) (int, error) {
	query := &library.GetPhyDevIdByUserDevId
	if acl.Require(query) != nil {
		// Whatever its name and page say, this takes the same number, and applies ASCEND_RT_VISIBLE_DEVICES itself.
		query = &library.GetPhyDevIdByLogicDevId
	}
	var id int32
	if err := query.Call(uintptr(index), uintptr(unsafe.Pointer(&id))); err != nil {
		return Unknown, err
	}
	return int(id), nil
}

// absent reports whether a query failed only because this runtime or SoC does not know the question.
func absent(err error) bool {
	return errors.Is(err, device.ErrNotSupported) || acl.HasCode(err, acl.BadParameter, acl.BadRuntimeParameter)
}
