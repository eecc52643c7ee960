package cu

// The comment on each constant, and the tag on each field, is its name in cuda.h. A test compares them.

// Attributes of a device, of a pair of devices, of a pointer and of a kernel.
const (
	MaxPitch                 = 11  // CU_DEVICE_ATTRIBUTE_MAX_PITCH
	MultiprocessorCount      = 16  // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
	ThreadsPerMultiprocessor = 39  // CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR
	CapabilityMajor          = 75  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
	CapabilityMinor          = 76  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
	PageableAccess           = 88  // CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS
	ManagesVirtualMemory     = 102 // CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
	ExportsDescriptors       = 103 // CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED
	MPSEnabled               = 133 // CU_DEVICE_ATTRIBUTE_MPS_ENABLED since 12030

	NativeAtomics = 3 // CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED

	PointerMemoryType = 2 // CU_POINTER_ATTRIBUTE_MEMORY_TYPE
	PointerIsManaged  = 8 // CU_POINTER_ATTRIBUTE_IS_MANAGED

	KernelMaxThreads = 0 // CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
)

// Flags and kinds.
const (
	HostMemory    = 1 // CU_MEMORYTYPE_HOST
	DeviceMemory  = 2 // CU_MEMORYTYPE_DEVICE
	UnifiedMemory = 4 // CU_MEMORYTYPE_UNIFIED

	HostAllocPortable     = 1 // CU_MEMHOSTALLOC_PORTABLE
	HostAllocDeviceMap    = 2 // CU_MEMHOSTALLOC_DEVICEMAP
	HostRegisterPortable  = 1 // CU_MEMHOSTREGISTER_PORTABLE
	HostRegisterDeviceMap = 2 // CU_MEMHOSTREGISTER_DEVICEMAP

	StreamNonBlocking  = 1 // CU_STREAM_NON_BLOCKING
	EventDisableTiming = 2 // CU_EVENT_DISABLE_TIMING
	NotCapturing       = 0 // CU_STREAM_CAPTURE_STATUS_NONE

	AllocationPinned       = 1 // CU_MEM_ALLOCATION_TYPE_PINNED
	HandleDescriptor       = 1 // CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
	OnDevice               = 1 // CU_MEM_LOCATION_TYPE_DEVICE
	ReadWrite              = 3 // CU_MEM_ACCESS_FLAGS_PROT_READWRITE
	GranularityRecommended = 1 // CU_MEM_ALLOC_GRANULARITY_RECOMMENDED

	IPCLazyEnablePeerAccess = 1 // CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS
)

// UUID is CUuuid.
type UUID [16]byte

// IPCHandle is CUipcMemHandle.
type IPCHandle [8]uint64

// Location is CUmemLocation.
type Location struct {
	Type int32 `c:"type"`
	ID   int32 `c:"id"`
}

// AllocationProperties is CUmemAllocationProp.
type AllocationProperties struct {
	Type        int32    `c:"type"`
	HandleTypes int32    `c:"requestedHandleTypes"`
	Location    Location `c:"location"`
	_           uintptr  `c:"win32HandleMetaData"`
	_           [8]byte  `c:"allocFlags"`
}

// Access is CUmemAccessDesc.
type Access struct {
	Location Location `c:"location"`
	Flags    int32    `c:"flags"`
}

// Copy2D is CUDA_MEMCPY2D.
type Copy2D struct {
	_         uint64  `c:"srcXInBytes"`
	_         uint64  `c:"srcY"`
	FromType  int32   `c:"srcMemoryType"`
	_         uintptr `c:"srcHost"`
	From      uintptr `c:"srcDevice"`
	_         uintptr `c:"srcArray"`
	FromPitch uint64  `c:"srcPitch"`
	_         uint64  `c:"dstXInBytes"`
	_         uint64  `c:"dstY"`
	ToType    int32   `c:"dstMemoryType"`
	_         uintptr `c:"dstHost"`
	To        uintptr `c:"dstDevice"`
	_         uintptr `c:"dstArray"`
	ToPitch   uint64  `c:"dstPitch"`
	RowBytes  uint64  `c:"WidthInBytes"`
	Rows      uint64  `c:"Height"`
}
