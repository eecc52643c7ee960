package ascend

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/device"
)

var growing = InstanceOptions{Size: 8 << 20, GrowTo: 1 << 30, Engines: MTE}

func TestOnlyVirtualMemoryGrows(t *testing.T) {
	const a3 = "ACLEMU_SOC=Ascend910_9382"
	ownServer := func(rank int) []string { return []string{fmt.Sprint("ACLEMU_SERVER=", rank)} }
	for name, c := range map[string]struct {
		job
		sharing string
		grows   bool
	}{
		"one server": {job: job{pes: 2}, sharing: "vmm", grows: true},
		"one PE":     {job: job{pes: 1}, sharing: "vmm", grows: true},
		"super pod":  {job: job{pes: 2, env: []string{a3}, envOf: ownServer}, sharing: "vmm with fabric handles", grows: true},
		"no VMM":     {job: job{pes: 2, env: []string{"ACLEMU_FAIL=aclrtMallocPhysical=207000"}}, sharing: "ipc"},
	} {
		t.Run(name, func(t *testing.T) {
			c.run(t, func(p *pe) {
				s, err := p.tryOpen(p.options(), growing)
				require.NoError(p, err)
				assert.Equal(p, c.sharing, s.Sharing())
				capacity, backed := growing.Size+extraSize, growing.Size+extraSize
				if c.grows {
					capacity, backed = growing.GrowTo+extraSize, extraSize
				}
				assert.Equal(p, capacity, s.heap.Layout().Capacity)
				assert.Equal(p, backed, s.heap.Backed())
				require.NoError(p, s.heap.Grow(capacity))
				s.start = extraSize - 512
				p.ring(s)
				require.NoError(p, s.close())
				assert.Zero(p, p.count("refused"))
			})
		})
	}
}

func TestGrowthEndsAtTheSmallestDevice(t *testing.T) {
	memoryOf := func(rank int) []string { return []string{fmt.Sprint("ACLEMU_MEMORY_MIB=", 512>>rank)} }
	job{pes: 2, envOf: memoryOf}.run(t, func(p *pe) {
		s, err := p.tryOpen(p.options(), growing)
		require.NoError(p, err)
		require.NoError(p, s.heap.Grow(200<<20))
		require.NoError(p, s.heap.Grow(202<<20), "there is room for this, though not for a quarter more")
		err = s.heap.Grow(300 << 20)
		assert.ErrorIs(p, err, device.ErrOutOfMemory)
		assert.ErrorContains(p, err, "on PE 1: allocating a heap of 314572800 bytes for device 1: aclrtMallocPhysical")
		assert.EqualValues(p, 202<<20, s.heap.Backed())
		s.start = 200<<20 - 512
		p.ring(s)
		require.NoError(p, s.close())
	})
}

func TestFailedGrowthLeavesTheHeapAsItWas(t *testing.T) {
	job{pes: 3, env: []string{"ACLEMU_DELAY_US=0"}}.run(t, func(p *pe) {
		s, err := p.tryOpen(p.options(), growing)
		require.NoError(p, err)
		require.NoError(p, s.use(s.OpenHostHeap, p))
		p.ring(s)
		backed, live := s.heap.Backed(), p.count("live")
		for _, rule := range []string{
			"aclrtGetCurrentContext:1", "aclrtGetCurrentContext:2", "aclrtMallocPhysical:1", "aclrtMemSetAccess:1",
			"aclrtMemExportToShareableHandleV2:1", "aclrtMemSetPidToShareableHandleV2:1",
			"aclrtMemImportFromShareableHandleV2:1", "aclrtMemImportFromShareableHandleV2:2",
			"aclrtMapMem:1", "aclrtMapMem:2", "aclrtMapMem:3", "aclrtMapMem:3,aclrtUnmapMem:1",
		} {
			if p.rank == 1 {
				p.failBy(rule)
			}
			err := s.heap.Grow(backed + 1)
			p.failBy("")
			call, _, _ := strings.Cut(rule, ":")
			require.Regexp(p, "^on PE 1: .*"+call+" failed", err, rule)
			require.Equal(p, backed, s.heap.Backed(), rule)
			require.Equal(p, live, p.count("live"), rule)
			p.ring(s)
			p.barrier()
		}
		require.NoError(p, s.heap.Grow(backed+1))
		s.start = backed - 512
		p.ring(s)
		require.NoError(p, s.close())
		assert.Zero(p, p.count("refused"))
	})
}
