package acl

// Directions of a copy.
const (
	HostToDevice   = 1
	DeviceToHost   = 2
	DeviceToDevice = 3
	ByAddress      = 4
)

// Limits of one two-dimensional copy.
const (
	MaxRowBytes = 5_000_000
	MaxRows     = 5 << 20
)

// Device addresses lie in this window of the process's address space.
const (
	WindowStart = 16 << 40
	WindowEnd   = 24 << 40
)

// PageSize is the size of a huge page, the unit of physical allocations.
const PageSize = 2 << 20

// Flags and enumerators, by the call that takes them.
const (
	MallocHugeFirst = 0

	AttributeMemorySize = 301
	AttributeServer     = 404
	AttributePod        = 405

	HandleWithinServer = 1
	HandleFabric       = 2
	HandleSize         = 128 // of the larger type
	ExportToAnyProcess = 1
	ImportWithAccess   = 1
	IPCKeySize         = 65

	EventTracksProgress = 2
	EventComplete       = 1
	WaitAtLeast         = 0

	ReduceSum = 10
	ReduceMax = 11
	ReduceMin = 12

	TypeFloat32  = 0
	TypeFloat16  = 1
	TypeInt8     = 2
	TypeInt32    = 3
	TypeInt16    = 6
	TypeUint32   = 8
	TypeBFloat16 = 27
)

// Types of Location.
const (
	OnHost     = 0
	OnDevice   = 1
	Managed    = 3
	OnHostNUMA = 4
)

// Location is aclrtMemLocation.
type Location struct{ ID, Type uint32 }

// PointerAttributes is aclrtPtrAttributes.
type PointerAttributes struct {
	Location
	_ [5]uint32
}

// Kinds of physical memory.
const (
	HugeHBM       = 4
	NormalHBM     = 5
	HugeSharedDDR = 6
)

// PhysicalProperties is aclrtPhysicalMemProp.
type PhysicalProperties struct {
	_    [2]uint32
	Kind uint32
	Location
	_ uint64
}

// ReadWrite is the Flags of full access.
const ReadWrite = 3

// Access is aclrtMemAccessDesc.
type Access struct {
	Flags uint32
	Location
	_ [12]byte
}
