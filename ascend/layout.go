package ascend

// What kernels built with the device headers of CANN SHMEM (revision 643bfb73, or release 1.5) expect to find. They
// check no version, so every size and offset here is fixed by those headers.

// The page at a fixed address, which has a record and a state for each entity.
const (
	pageReservation     = 0x17FF80000000
	pageReservationSize = 1 << 30
	pageAddress         = 0x17FFBE000000
	pageSize            = 32 << 20
	recordSize          = 128
	stateSlotSize       = 64 << 10
	maxInstances        = 255
)

// MaxTeams is the number of team indices.
const MaxTeams = 2048

const maxPEs = 16384

// The start of the device heap, which kernels' signals and barriers use.
const (
	syncPoolOffset    = 512
	syncPoolPerTeam   = 2560
	syncCounterOffset = syncPoolOffset + MaxTeams*syncPoolPerTeam
	syncCounterSize   = 64
	reservedSize      = syncCounterOffset + MaxTeams*syncCounterSize
	extraSize         = 6 << 20 // what a heap gets beyond the size asked for
	coreSyncPoolSize  = 18432
)

const transportMTE = 1

// ProfileSize is the size of aclshmem_prof_pe_t.
const ProfileSize = 8 + 64*2*1024*8

// EngineConfig is the part of a core's unified buffer that an engine works in, and the event it synchronises with.
type EngineConfig struct {
	Offset       int64
	Size, SyncID uint32
}

type entityRecord struct {
	id, rank, ranks, stateSize uint32
	heapSize                   uint64
	_                          uint64 // queue pairs
}

// deviceState is aclshmem_device_host_state_t.
type deviceState struct {
	version, myPE, pes            int32
	heapBase                      [2]uintptr    // by side
	peerBases                     [2][3]uintptr // by side, then for MTE, RDMA and SDMA
	topology                      [maxPEs]uint8
	heapSize                      uint64
	teams                         [MaxTeams]uintptr
	syncPool, syncCounter         uintptr
	coreSyncPool, coreSyncCounter uintptr
	initialised, created          bool
	engines                       [4]EngineConfig // MTE, SDMA, RoCE, UDMA
	// Release 1.5 has no UDMA configuration, so its last fields come 16 bytes earlier. Its profile lies on the later
	// qp_info, which no kernel reads, and its signal word, which only RoCE uses, on the SDMA workspace.
	profileOfRelease15 uintptr
	_                  uintptr // the SDMA workspace
	profile, signal    uintptr
}

// teamState is aclshmemx_team_t.
type teamState struct {
	myPE, start, stride, size, index int32
	_                                [8]uint64 // configuration
	toWorld, fromWorld               [maxPEs]int32
}

func recordAddress(entity uint64) uintptr { return uintptr(pageAddress + recordSize*(1+entity)) }
func stateAddress(entity uint64) uintptr  { return uintptr(pageAddress + stateSlotSize*(1+entity)) }
