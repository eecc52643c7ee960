package ascend

import (
	"unsafe"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/memory"
)

// sharing is one of the runtime's ways to allocate memory and map it in other processes.
type sharing interface {
	String() string
	// spans reports whether memory can be mapped over that kind of link.
	spans(link) bool
	allocate(size uint64, held *cleanup) (uintptr, error)
	// export lets the processes attach what allocate returned, with the resulting token.
	export(base uintptr, size uint64, pids []int32, held *cleanup) (token []byte, err error)
	attach(token []byte, size uint64, held *cleanup) (uintptr, error)
}

// keySharing is plain device memory, shared by IPC keys. Unless enabled, it is not shared at all.
type keySharing struct {
	acl     *acl.Library
	enabled bool
}

func (s keySharing) String() string {
	if s.enabled {
		return "ipc"
	}
	return "none"
}

func (s keySharing) spans(l link) bool { return s.enabled && l != noLink && l != fabricLink }

func (s keySharing) allocate(size uint64, held *cleanup) (uintptr, error) {
	return held.create(&s.acl.Malloc, &s.acl.Free, uintptr(size), acl.MallocHugeFirst)
}

func (s keySharing) export(base uintptr, size uint64, pids []int32, held *cleanup) ([]byte, error) {
	if err := acl.Require(&s.acl.IpcMemImportByKey, &s.acl.IpcMemClose); err != nil {
		return nil, err
	}
	key := make([]byte, acl.IPCKeySize)
	if err := s.acl.IpcMemGetExportKey.Call(base, uintptr(size), uintptr(memory.Pointer(key)), acl.IPCKeySize, 0); err != nil {
		return nil, err
	}
	s.closeLater(key, held)
	return key, s.acl.IpcMemSetImportPid.Call(uintptr(memory.Pointer(key)), uintptr(unsafe.Pointer(&pids[0])), uintptr(len(pids)))
}

func (s keySharing) attach(key []byte, _ uint64, held *cleanup) (uintptr, error) {
	base, err := s.acl.IpcMemImportByKey.Create(uintptr(memory.Pointer(key)), acl.ImportWithAccess)
	if err == nil {
		s.closeLater(key, held)
	}
	return base, err
}

func (s keySharing) closeLater(key []byte, held *cleanup) {
	held.add(func() error { return s.acl.IpcMemClose.Call(uintptr(memory.Pointer(key))) })
}

// handleSharing is physical memory, shared by handles and mapped with the virtual memory calls.
type handleSharing struct {
	runtime  *Runtime
	hostSide bool
	fabric   bool
	physical uintptr
}

func (s *handleSharing) String() string {
	if s.fabric {
		return "vmm with fabric handles"
	}
	return "vmm"
}

func (s *handleSharing) spans(l link) bool {
	return l == sameDevice || l == peerLink || l == fabricLink && s.fabric
}

func (s *handleSharing) handleType() uintptr {
	if s.fabric {
		return acl.HandleFabric
	}
	return acl.HandleWithinServer
}

func (s *handleSharing) allocate(size uint64, held *cleanup) (base uintptr, err error) {
	r := s.runtime
	if s.physical, err = r.allocatePhysical(size, s.hostSide, held); err != nil {
		return 0, err
	}
	if base, err = r.reserve(0, size, held); err != nil {
		return 0, err
	}
	if err := r.mapPhysical(base, size, s.physical, held); err != nil || !s.hostSide {
		return base, err
	}
	access := acl.Access{Flags: acl.ReadWrite, Location: acl.Location{ID: uint32(r.device.Index), Type: acl.OnDevice}}
	return base, r.acl.MemSetAccess.Call(base, uintptr(size), uintptr(unsafe.Pointer(&access)), 1)
}

func (s *handleSharing) export(_ uintptr, _ uint64, pids []int32, _ *cleanup) ([]byte, error) {
	library := s.runtime.acl
	var flags uintptr
	if s.fabric {
		flags = acl.ExportToAnyProcess // a list of process numbers means nothing across servers
	}
	token := make([]byte, 128)
	err := library.MemExportToShareableHandleV2.Call(s.physical, flags, s.handleType(), uintptr(memory.Pointer(token)))
	if err != nil || s.fabric {
		return token, err
	}
	return token, library.MemSetPidToShareableHandleV2.Call(uintptr(memory.Pointer(token)), s.handleType(),
		uintptr(unsafe.Pointer(&pids[0])), uintptr(len(pids)))
}

// attach gives each peer a reservation of its own, since one may not mix the memory of several devices.
func (s *handleSharing) attach(token []byte, size uint64, held *cleanup) (uintptr, error) {
	r := s.runtime
	var physical uintptr
	err := r.acl.MemImportFromShareableHandleV2.Call(uintptr(memory.Pointer(token)), s.handleType(), 0, uintptr(unsafe.Pointer(&physical)))
	if err != nil {
		return 0, err
	}
	held.call(&r.acl.FreePhysical, physical)
	base, err := r.reserve(0, size, held)
	if err != nil {
		return 0, err
	}
	return base, r.mapPhysical(base, size, physical, held)
}

func (r *Runtime) allocatePhysical(size uint64, hostSide bool, held *cleanup) (uintptr, error) {
	properties := acl.PhysicalProperties{Kind: acl.HugeHBM, Location: acl.Location{ID: uint32(r.device.Index), Type: acl.OnDevice}}
	if hostSide {
		const anyNode = ^uint32(0)
		properties = acl.PhysicalProperties{Kind: acl.HugeSharedDDR, Location: acl.Location{ID: anyNode, Type: acl.OnHostNUMA}}
	}
	physical, err := r.acl.MallocPhysical.Create(uintptr(size), uintptr(unsafe.Pointer(&properties)), 0)
	if err == nil {
		held.call(&r.acl.FreePhysical, physical)
	}
	return physical, err
}

// reserve takes addresses at want, or anywhere if that is 0.
func (r *Runtime) reserve(want uintptr, size uint64, held *cleanup) (uintptr, error) {
	return held.create(&r.acl.ReserveMemAddress, &r.acl.ReleaseMemAddress, uintptr(size), 0, want, 0)
}

func (r *Runtime) mapPhysical(address uintptr, size uint64, physical uintptr, held *cleanup) error {
	err := r.acl.MapMem.Call(address, uintptr(size), 0, physical, 0)
	if err == nil {
		held.call(&r.acl.UnmapMem, address)
	}
	return err
}
