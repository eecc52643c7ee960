package ascend

import (
	"encoding/binary"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/device/devicetest"
	"goshmem/impl/memory"
)

// kernel models code on the device. Like a compiled kernel it knows one address and the offsets of CANN SHMEM's
// device headers, which are spelt out here so that they check the package's structures.
type kernel struct {
	*pe
	state uintptr
}

func (p *pe) kernel(instance uintptr) kernel { return kernel{p, 0x17FFBE010000 + 2*instance*65536} }

func (k kernel) bytes(address uintptr, n int) []byte {
	k.Helper()
	data := make([]byte, n)
	k.succeed("aclemuKernelLoad", uintptr(memory.Pointer(data)), address, uintptr(n))
	return data
}

func (k kernel) int(address uintptr) int {
	return int(int32(binary.LittleEndian.Uint32(k.bytes(address, 4))))
}

func (k kernel) word(address uintptr) uintptr {
	return uintptr(binary.LittleEndian.Uint64(k.bytes(address, 8)))
}

func (k kernel) team(index uintptr) uintptr { return k.word(k.state + 16472 + 8*index) }

// remote goes by the table of the device heaps, whichever heap the address is in.
func (k kernel) remote(symmetric unsafe.Pointer, pe int) uintptr {
	return k.word(k.word(k.state+32)+8*uintptr(pe)) + uintptr(symmetric) - k.word(k.state+16)
}

// put also checks the address against the heap's own table, as a debugging build of a kernel does.
func (k kernel) put(side side, symmetric unsafe.Pointer, data []byte, pe int) {
	require.Equal(k, []byte{1}, k.bytes(k.state+80+uintptr(pe), 1), "PE %d is reached by MTE", pe)
	base, table := k.word(k.state+16+8*uintptr(side)), k.word(k.state+32+24*uintptr(side))
	remote := k.remote(symmetric, pe)
	require.Equal(k, k.word(table+8*uintptr(pe))+uintptr(symmetric)-base, remote)
	k.succeed("aclemuKernelStore", remote, uintptr(memory.Pointer(data)), uintptr(len(data)))
}

// putInTeam stores to the next member, which it finds both by the team's table and by its start and stride.
func (k kernel) putInTeam(side side, index uintptr, symmetric unsafe.Pointer, data []byte) {
	team := k.team(index)
	require.Equal(k, int(index), k.int(team+16))
	require.Equal(k, k.int(team), k.int(team+88+4*uintptr(16384+k.int(k.state+4))))
	next := (k.int(team) + 1) % k.int(team+12)
	pe := k.int(team + 88 + 4*uintptr(next))
	require.Equal(k, k.int(team+4)+next*k.int(team+8), pe)
	k.put(side, symmetric, data, pe)
}

func TestKernelReachesPeersFromThePublishedState(t *testing.T) {
	forEachSharing(t, job{pes: 4}, func(p *pe) {
		p.withHeap(2<<20, func(s *stack) {
			require.True(p, s.Published())
			assert.Equal(p, 32<<20, p.count("bytes.normal_pages"), "the page, and no heap")
			k := p.kernel(0)
			assert.Equal(p, []int{0x10000 + 32992, p.rank, 4}, []int{k.int(k.state), k.int(k.state + 4), k.int(k.state + 8)})
			assert.Equal(p, uintptr(8<<20), k.word(k.state+16464))
			assert.Equal(p, []byte{1, 1}, k.bytes(k.state+32888, 2))
			const record = 0x17FFBE000000 + 128
			assert.Equal(p, []int{0, p.rank, 4, 32992}, []int{k.int(record), k.int(record + 4), k.int(record + 8), k.int(record + 12)})
			for offset, size := range map[uintptr]int{32856: 5 << 20, 32864: 128 << 10, 32872: 18432, 32880: 64, 32984: 512} {
				p.requireSame(make([]byte, size), k.bytes(k.word(k.state+offset), size), "behind offset", offset)
			}
			assert.LessOrEqual(p, k.word(k.state+32864)+128<<10, uintptr(s.at(0)))

			const index = 2047
			slot := k.word(k.state+32856) + index*2560
			p.store(memory.At(slot), devicetest.Pattern(1, 2560))
			require.NoError(p, s.PublishTeam(index, []int{p.rank % 2, p.rank%2 + 2}))
			p.requireSame(make([]byte, 2560), k.bytes(slot, 2560), "in a new team's barrier words")
			k.putInTeam(deviceSide, 0, s.at(0), devicetest.Pattern(p.rank, 64))
			k.putInTeam(deviceSide, index, s.at(64), devicetest.Pattern(p.rank, 64))
			p.barrier()
			assert.Equal(p, devicetest.Pattern(p.previous(), 64), p.load(s.at(0), 64))
			assert.Equal(p, devicetest.Pattern(p.rank^2, 64), p.load(s.at(64), 64))
			require.NoError(p, s.RetireTeam(index))
			assert.Zero(p, k.team(index))

			assert.Equal(p, 16384, k.int(k.state+32896+8))
			require.NoError(p, s.SetEngineConfig(RoCE, EngineConfig{4096, 256, 3}))
			assert.Equal(p, []int{4096, 256, 3}, []int{k.int(k.state + 32928), k.int(k.state + 32936), k.int(k.state + 32940)})

			if p.settings.DeviceSharing == "vmm" {
				require.NoError(p, s.use(s.OpenHostHeap, p))
				k.putInTeam(hostSide, 0, s.at(0), devicetest.Pattern(p.rank, 64))
				p.barrier()
				assert.Equal(p, devicetest.Pattern(p.previous(), 64), p.load(s.at(0), 64))
			}
		})
	})
}

func TestInstancesHaveStatesOfTheirOwn(t *testing.T) {
	job{pes: 2, env: []string{"SHMEM_CYCLE_PROF_PE=1"}}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			instance, err := s.NewInstance(InstanceOptions{ID: 254, Size: 1, Engines: RoCE})
			require.NoError(p, err)
			heap, err := instance.OpenDeviceHeap(p)
			require.NoError(p, err)
			k, second := p.kernel(0), p.kernel(254)
			assert.Equal(p, heap.PeerBase(p.rank), second.word(second.state+16))
			require.NoError(p, heap.Close())
			assert.Equal(p, []byte{0}, second.bytes(second.state+32888, 1))
			assert.Equal(p, s.heap.PeerBase(p.rank), k.word(k.state+16))

			profile := make([]byte, 1048584)
			if p.rank == 1 {
				p.store(memory.At(k.word(k.state+32976)+uintptr(len(profile))-1), []byte{9})
			}
			collected, err := s.ReadProfile(memory.Pointer(profile))
			require.NoError(p, err)
			assert.Equal(p, p.rank == 1, collected)
			assert.Equal(p, []byte{byte(p.rank), byte(9 * p.rank)}, []byte{profile[0], profile[len(profile)-1]})
		})
	})
}

func TestUnpublishedStateIsOnlyAWarning(t *testing.T) {
	for name, setting := range map[string]string{"Ascend 950": "ACLEMU_SOC=Ascend950PR", "the emulator's default": "ACLEMU_ALLOW=shared-window"} {
		t.Run(name, func(t *testing.T) {
			job{pes: 2, env: []string{setting}}.run(t, func(p *pe) {
				p.withHeap(1, func(s *stack) {
					assert.False(p, s.Published())
					told, untold := p.warnings, p.notes
					if name != "Ascend 950" {
						told, untold = untold, told
					}
					assert.Empty(p, untold)
					assert.Regexp(p, []string{"^kernels cannot use the heaps.*0x17ffbe000000.*aclrtReserveMemAddress.*$", "^$"}[p.rank], strings.Join(told, "\n"))
					assert.NoError(p, s.PublishTeam(1, []int{0, 1}))
					p.ring(s)
				})
			})
		})
	}
}

func TestHostHeapsLieWhereKernelsLook(t *testing.T) {
	for name, size := range map[string]uint64{"small": 1, "past the alignment of large reservations": 3 << 30} {
		t.Run(name, func(t *testing.T) {
			job{pes: 3}.run(t, func(p *pe) {
				p.withHeap(size, func(s *stack) {
					p.failBy("aclrtReserveMemAddress:2") // as if the first choice were taken in part
					require.NoError(p, s.use(s.OpenHostHeap, p))
					for pe := range p.size {
						assert.Equal(p, s.heap.PeerBase(pe), p.kernel(0).remote(s.at(0), pe))
					}
					assert.Empty(p, p.warnings)
				})
			})
		})
	}
}

func TestMisplacedHostHeapsAreAWarning(t *testing.T) {
	job{pes: 3}.run(t, func(p *pe) {
		s, err := p.tryOpen(p.options(), InstanceOptions{Size: 1, Engines: MTE})
		require.NoError(p, err)
		if p.rank > 0 {
			p.succeed("aclemuSet", uintptr(cString("ACLEMU_ALLOW")), uintptr(cString("shared-window")))
		}
		require.NoError(p, s.use(s.OpenHostHeap, p))
		p.ring(s)
		const warning = "^kernels on PEs 1-2 must not use .* PE 1 has not mapped that of PEs? 0.* because aclrtReserveMemAddress.*$"
		assert.Regexp(p, []string{"^$", warning, "^$"}[p.rank], strings.Join(p.warnings, "\n"))
		require.NoError(p, s.close())
	})
}
