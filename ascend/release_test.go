package ascend

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/device"
	"goshmem/impl/memory"
)

func forEachRelease(t *testing.T, j job, body func(p *pe)) {
	for name := range releases {
		t.Run(name, func(t *testing.T) {
			job{pes: j.pes, env: slices.Concat(j.env, []string{"ACLEMU_RELEASE=" + name}), envOf: j.envOf}.run(t, body)
		})
	}
}

func onPE1(setting string) func(int) []string {
	return func(rank int) []string { return [][]string{nil, {setting}}[rank] }
}

// With these devices, a logical number passed for a user's one names another device, or none.
func TestEachReleaseIsKnownAndMapsItsPeers(t *testing.T) {
	forEachRelease(t, job{pes: 3, env: []string{"ASCEND_RT_VISIBLE_DEVICES=1,2,5", "SHMEM_DEVICE_SHARING=vmm"}}, func(p *pe) {
		inventory, err := Survey(p.settings)
		require.NoError(p, err)
		assert.Equal(p, p.release, inventory.Release)
		assert.Equal(p, map[Release]string{acl.CANN85: "1.16.0", acl.CANN90: "1.17.0", acl.CANN91: "1.17.0"}[p.release], inventory.Version)
		assert.Equal(p, p.release == acl.CANN91, acl.Require(&p.acl.GetPhyDevIdByUserDevId) == nil)
		p.withHeap(1, func(s *stack) {
			assert.Equal(p, []int{1, 2, 5}[p.rank], s.Device().Physical)
			p.ring(s)
			require.NoError(p, s.use(s.OpenHostHeap, p))
			p.ring(s)
		})
		assert.Empty(p, p.warnings)
	})
}

func TestAnUnalignedPutIsOneCopyOnlyWhereThatIsAllowed(t *testing.T) {
	forEachRelease(t, job{pes: 2}, func(p *pe) {
		p.withHeap(1<<20, func(s *stack) {
			put := func() error {
				return s.queue.Put(p.next(), s.start+1<<19+3, s.at(5), memory.Contiguous(100_000))
			}
			if p.release != acl.CANN91 {
				p.requireCounts(map[string]int{"tasks": 0}, func() { assert.ErrorIs(p, put(), device.ErrInvalid) })
				return
			}
			p.requireCounts(map[string]int{"aclrtMemcpyAsync": 1, "tasks": 1, "aclrtMemcpy": 0}, func() { require.NoError(p, put()) })
		})
	})
}

func TestAQueryWithoutAnAnswerIsNeverSilent(t *testing.T) {
	for call, env := range map[string][]string{
		"aclrtGetPhyDevIdByLogicDevId": {"ACLEMU_RELEASE=9.0", "SHMEM_DEVICE_SHARING=vmm"},
		"aclrtGetPhyDevIdByUserDevId":  {"ACLEMU_RELEASE=9.1"},
		"aclrtDeviceCanAccessPeer":     nil,
		"aclrtGetDeviceInfo":           {"ACLEMU_SOC=Ascend910_9382"},
	} {
		t.Run(call, func(t *testing.T) {
			job{pes: 2, env: env, envOf: onPE1("ACLEMU_FAIL=" + call + "=207000")}.run(t, func(p *pe) {
				p.withHeap(1, func(*stack) {})
				if p.rank == 0 {
					assert.Regexp(p, "does not say how the NPUs are connected.*on PE 1: "+call+" failed", strings.Join(p.warnings, "\n"))
				}
			})
		})
	}
}

func TestAnyFailureOfAWayOfSharingLeadsToTheNext(t *testing.T) {
	job{pes: 2}.run(t, func(p *pe) {
		open := func(rule string) (*stack, error) {
			p.warnings = nil
			if p.rank == 1 {
				p.failBy(rule)
			}
			defer p.failBy("")
			return p.tryOpen(p.options(), InstanceOptions{Size: 1, Engines: MTE})
		}
		for _, call := range strings.Fields(`aclrtReserveMemAddress:1 aclrtReserveMemAddress:2 aclrtMallocPhysical:1 aclrtMapMem:1 aclrtMapMem:2
			aclrtMemExportToShareableHandleV2:1 aclrtMemSetPidToShareableHandleV2:1 aclrtDeviceEnablePeerAccess:1 aclrtMemImportFromShareableHandleV2:1`) {
			name, _, _ := strings.Cut(call, ":")
			for _, c := range []struct{ rest, taken, warning string }{
				{"=507899", "ipc", `=ipc, because on PE 1: .*` + name + ` failed with code 507899.*\(with vmm\)`},
				{"=207001", "ipc", `=ipc, because on PE 1: .*` + name + ` failed with code 207001`},
				{",aclrtIpcMemImportByKey", "none", `=none, because .*` + name + `.*; and on PE 1: .*aclrtIpcMemImportByKey.*\(with ipc\)`},
			} {
				s, err := open(call + c.rest)
				require.NoError(p, err, call)
				require.Equal(p, c.taken, s.Sharing(), call)
				if p.rank == 0 {
					assert.Regexp(p, c.warning, strings.Join(p.warnings, "\n"))
				}
				if c.taken == "ipc" {
					p.ring(s)
				}
				require.NoError(p, s.close())
				p.requireNoLeak(call)
			}
		}

		_, err := open("aclrtMallocPhysical=207001,aclrtMalloc=207001")
		assert.ErrorIs(p, err, device.ErrOutOfMemory)
		assert.Empty(p, p.warnings)
		p.settings.DeviceSharing = "vmm"
		_, err = open("aclrtMapMem:2")
		assert.Regexp(p, "^on PE 1: mapping the heap of PE 0.*aclrtMapMem failed", err)
	})
}

func TestAHostHeapThatCannotBeSharedStaysUnmapped(t *testing.T) {
	job{pes: 2, env: []string{"ACLEMU_FAIL=aclrtMemImportFromShareableHandleV2"}}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			require.NoError(p, s.use(s.OpenHostHeap, p))
			assert.NotZero(p, s.heap.PeerBase(p.rank))
			assert.Zero(p, s.heap.PeerBase(p.next()))
		})
		if p.rank == 0 {
			assert.Regexp(p, `=ipc, because .*\n.*=none, because .*\nkernels on PEs 0-1 must not use other PEs' HOST_SIDE`, strings.Join(p.warnings, "\n"))
		}
	})
}
