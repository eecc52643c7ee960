package ascend

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/device"
)

func TestTopologyDecidesWhoIsMapped(t *testing.T) {
	perRank := func(name string, values ...string) func(int) []string {
		return func(rank int) []string { return []string{name + "=" + values[rank]} }
	}
	hidden := perRank("ASCEND_RT_VISIBLE_DEVICES", "1", "4", "6")
	const a3 = "ACLEMU_SOC=Ascend910_9382"
	for name, c := range map[string]struct {
		job
		engines Engine
		mayMap  func(p *pe, other int) bool
		sharing string
		groups  string // PEs with the same letter map each other
		warning string
		cause   string // of the warning that kernels cannot reach every PE
		refused int
	}{
		"one server":     {sharing: "vmm", groups: "aaa"},
		"one device":     {job: job{env: []string{"ACLEMU_DEVICES=1"}}, sharing: "vmm", groups: "aaa"},
		"hidden devices": {job: job{env: []string{"ACLEMU_ALLOW=all"}, envOf: hidden}, sharing: "ipc", groups: "aaa"},
		"hidden devices that IPC cannot reach": {
			job:     job{envOf: hidden},
			sharing: "none", groups: "abc", warning: "SHMEM_DEVICE_SHARING=none, because on PE 0: mapping the heap of PE 1", refused: 1,
			cause: "PE 0 has not mapped PEs 1-2, because the processes cannot see each other's devices",
		},
		"two meshes": {
			job:     job{env: []string{"ACLEMU_DEVICES=16", "ASCEND_RT_VISIBLE_DEVICES=6,7,8"}},
			sharing: "vmm", groups: "aab", cause: "PE 0 has not mapped PE 2, because the devices have no direct link",
		},
		"two servers": {
			job:     job{envOf: perRank("ACLEMU_SERVER", "0", "1", "1")},
			sharing: "vmm", groups: "abb", cause: "PE 0 has not mapped PEs 1-2, because only the servers of one A3 super pod",
		},
		"super pod": {
			job:     job{env: []string{a3}, envOf: perRank("ACLEMU_SERVER", "0", "1", "1")},
			sharing: "vmm with fabric handles", groups: "aaa",
		},
		"two pods": {
			job: job{env: []string{a3}, envOf: func(rank int) []string {
				return []string{fmt.Sprint("ACLEMU_SERVER=", rank/2), fmt.Sprint("ACLEMU_POD=", rank/2)}
			}},
			sharing: "vmm", groups: "aab", cause: "PE 2, because only the servers of one A3 super pod",
		},
		"one PE without VMM": {
			job:     job{envOf: perRank("ACLEMU_FAIL", "", "aclrtMemImportFromShareableHandleV2=207000", "")},
			sharing: "ipc", groups: "aaa", warning: "SHMEM_DEVICE_SHARING=ipc, because on PE 1",
		},
		"neither VMM nor IPC": {
			job:     job{env: []string{"ACLEMU_FAIL=aclrtMemExportToShareableHandleV2=207000,aclrtIpcMemGetExportKey=207000"}},
			sharing: "none", groups: "abc", warning: "SHMEM_DEVICE_SHARING=none", cause: "the way of sharing in use (none)",
		},
		"RoCE":            {engines: RoCE, sharing: "none", groups: "abc", cause: "ACLSHMEM_DATA_OP_ROCE alone"},
		"MTE and RoCE":    {engines: MTE | RoCE, sharing: "vmm", groups: "aaa"},
		"sharing off":     {job: job{env: []string{"SHMEM_DEVICE_SHARING=none"}}, sharing: "none", groups: "abc", cause: "SHMEM_DEVICE_SHARING is none"},
		"simulated hosts": {mayMap: func(p *pe, other int) bool { return p.rank/2 == other/2 }, sharing: "vmm", groups: "aab", cause: "simulates"},
	} {
		t.Run(name, func(t *testing.T) {
			c.pes = 3
			c.run(t, func(p *pe) {
				p.mayMap = func(other int) bool { return c.mayMap == nil || c.mayMap(p, other) }
				s, err := p.tryOpen(p.options(), InstanceOptions{Size: 1, Engines: max(c.engines, MTE)})
				require.NoError(p, err)
				assert.Equal(p, c.sharing, s.Sharing())
				for other := range p.size {
					assert.Equal(p, c.groups[other] == c.groups[p.rank], s.heap.PeerBase(other) != 0, "PE %d", other)
				}
				if c.groups == "aaa" {
					p.ring(s)
				}
				if c.cause != "" && p.rank == 0 {
					last := len(p.warnings) - 1
					assert.Regexp(p, "^kernels .*cannot reach .*"+regexp.QuoteMeta(c.cause), p.warnings[last])
					p.warnings = p.warnings[:last]
				}
				if c.warning == "" || p.rank != 0 {
					assert.Empty(p, p.warnings)
				} else {
					assert.Contains(p, strings.Join(p.warnings, "\n"), c.warning)
				}
				require.NoError(p, s.close())
				assert.Equal(p, c.refused, p.count("refused"))
			})
		})
	}
}

func TestOpeningFailsOnAllPEsAlike(t *testing.T) {
	job{pes: 2, env: []string{"ACLEMU_MEMORY_MIB=256"}}.run(t, func(p *pe) {
		for _, c := range []struct {
			onPE1 InstanceOptions
			kind  error
			text  string
		}{
			{InstanceOptions{Size: 8 << 20, Engines: MTE}, device.ErrInvalid, "PE 0 asks for a DEVICE_SIDE heap of 2097152 bytes"},
			{InstanceOptions{Size: 1, Engines: RoCE}, device.ErrInvalid, "engine mask 4"},
			{InstanceOptions{Size: 1, Engines: MTE | SDMA}, device.ErrNotSupported, "on PE 1: not supported: the SDMA and UDMA engines"},
			{InstanceOptions{Size: 1, Engines: UDMA}, device.ErrNotSupported, "ask for MTE or ROCE"},
			{InstanceOptions{Size: 1, Engines: 16}, device.ErrInvalid, "outside 1..15"},
			{InstanceOptions{Engines: MTE}, device.ErrInvalid, "a heap of 0 bytes"},
		} {
			_, err := p.tryOpen(p.options(), []InstanceOptions{{Size: 1, Engines: MTE}, c.onPE1}[p.rank])
			assert.ErrorIs(p, err, c.kind)
			assert.ErrorContains(p, err, c.text)
		}
		_, err := p.tryOpen(p.options(), InstanceOptions{Size: 1 << 30, Engines: MTE})
		assert.ErrorIs(p, err, device.ErrOutOfMemory)
		assert.ErrorContains(p, err, "allocating a heap of 1080033280 bytes for device 0")
	})
}

func TestAllOfTheRequestedSizeIsFree(t *testing.T) {
	job{pes: 2}.run(t, func(p *pe) {
		const asked = 40<<30 - 1
		p.withHeap(asked, func(s *stack) {
			for range 2 {
				size, reserved := s.heap.Layout().Capacity, s.heap.Layout().Reserved
				assert.GreaterOrEqual(p, size-reserved, uint64(asked))
				s.start = size - 1024
				p.ring(s)
				if reserved != 0 {
					require.NoError(p, s.use(s.OpenHostHeap, p))
				}
			}
		})
	})
}
