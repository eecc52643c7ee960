package ascend

import (
	"os"
	"slices"
	"unsafe"

	"goshmem/impl/system"
)

// identity is what the other PEs must know of a PE to tell whether they can map its heap.
type identity struct {
	Device Device
	Boot   string // tells hosts apart
	PID    int32  // as the driver sees it, outside any container
	// Visible holds the physical numbers of the process's devices by index, and Reachable those of them that its
	// own device has a link to.
	Visible, Reachable []int
	// Terms are the heap's parameters, which must be the same on all PEs.
	Terms string
}

func (r *Runtime) identify() (identity, error) {
	me := identity{Device: r.device, Boot: system.Kernel()}
	if err := r.acl.DeviceGetBareTgid.Call(uintptr(unsafe.Pointer(&me.PID))); absent(err) {
		me.PID = int32(os.Getpid())
	} else if err != nil {
		return me, err
	}
	var count uint32
	if err := r.acl.GetDeviceCount.Call(uintptr(unsafe.Pointer(&count))); err != nil {
		return me, err
	}
	for index := range int(count) {
		physical, err := physicalID(r.acl, index)
		if err != nil {
			return me, err
		}
		me.Visible = append(me.Visible, physical)
		if index == r.device.Index {
			continue
		}
		var linked int32
		err = r.acl.DeviceCanAccessPeer.Call(uintptr(unsafe.Pointer(&linked)), uintptr(r.device.Index), uintptr(index))
		if err != nil && !absent(err) {
			return me, err
		}
		if linked != 0 {
			me.Reachable = append(me.Reachable, physical)
		}
	}
	return me, nil
}

// link is how the devices of two PEs are connected. It is the same seen from either end.
type link uint8

const (
	noLink     link = iota
	sameDevice      // several PEs on one NPU
	peerLink        // within a server, between devices that both processes can name
	hiddenLink      // within a server, but ASCEND_RT_VISIBLE_DEVICES or a container hides one device from the other
	fabricLink      // between the servers of a super pod
)

// devicesPerMesh is how many A2 devices are wired to each other. A larger server has several such meshes.
const devicesPerMesh = 8

func linkBetween(a, b identity) link {
	x, y := a.Device, b.Device
	switch {
	case a.Boot != b.Boot || x.Server != y.Server:
		if x.isA3() && y.isA3() && x.Pod != Unknown && x.Pod == y.Pod {
			return fabricLink
		}
		return noLink
	case x.Physical == Unknown || y.Physical == Unknown:
		return hiddenLink
	case x.Physical == y.Physical:
		return sameDevice
	case x.isA2() && x.Physical/devicesPerMesh != y.Physical/devicesPerMesh:
		return noLink
	case !slices.Contains(a.Visible, y.Physical) || !slices.Contains(b.Visible, x.Physical):
		return hiddenLink
	case slices.Contains(a.Reachable, y.Physical) && slices.Contains(b.Reachable, x.Physical):
		return peerLink
	}
	return noLink
}

// enablePeerAccess opens the link to a device. It stays open, since the application may rely on it too.
func (r *Runtime) enablePeerAccess(index int) error {
	r.peerMutex.Lock()
	defer r.peerMutex.Unlock()
	if r.peerAccess[index] {
		return nil
	}
	err := r.acl.DeviceEnablePeerAccess.Call(uintptr(index), 0)
	r.peerAccess[index] = err == nil
	return err
}
