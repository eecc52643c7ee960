package ascend

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/config"
	"goshmem/impl/device"
	"goshmem/tests/harness"
)

func TestMissingRuntimeIsExplained(t *testing.T) {
	settings := config.Defaults().Device
	settings.RuntimeHome = t.TempDir()
	_, err := Open(settings, Options{})
	require.ErrorIs(t, err, device.ErrNoRuntime)
	for _, text := range []string{settings.RuntimeHome + "/lib64/libacl_rt.so", "libascendcl.so", "ASCEND_HOME_PATH", "--emulate-npu"} {
		assert.ErrorContains(t, err, text)
	}

	library := filepath.Join(settings.RuntimeHome, "lib64", "libascendcl.so")
	require.NoError(t, os.Mkdir(filepath.Dir(library), 0o755))
	harness.Command{Args: []string{"cc", "-shared", "-xc", "-", "-o", library}, Stdin: "int aclInit(void) { return 0; }"}.Run(t).RequireSuccess(t)
	_, err = Open(settings, Options{})
	require.ErrorIs(t, err, device.ErrNoRuntime)
	assert.ErrorContains(t, err, library+" lacks aclFinalize, ")
	assert.NotContains(t, err.Error(), "aclrtMapMem", "optional functions are not asked for")
}

func TestMissingDeviceIsExplained(t *testing.T) {
	job{pes: 2, envOf: func(rank int) []string { return [][]string{nil, {"ACLEMU_DEVICES=0"}}[rank] }}.run(t, func(p *pe) {
		_, err := p.tryOpen(p.options(), InstanceOptions{Size: 1, Engines: MTE})
		require.ErrorIs(p, err, device.ErrNoDevice)
		assert.Regexp(p, "on PE 1: no Ascend NPU: .*libacl_rt.so sees none.*--emulate-npu", err.Error())
	})
}

// oldRuntime builds the emulator with only the required functions and IPC, and returns its home.
func oldRuntime(t *testing.T) string {
	home := t.TempDir()
	script := "{ global: aclemu*; aclrtIpcMem*;"
	for field := range reflect.TypeFor[acl.Required]().Fields() {
		script += " " + acl.Symbol(field) + ";"
	}
	exports := filepath.Join(home, "exports")
	require.NoError(t, os.WriteFile(exports, []byte(script+" local: *; };"), 0o644))
	require.NoError(t, os.Mkdir(filepath.Join(home, "lib64"), 0o755))
	sources, err := filepath.Glob("emulator/src/*.c")
	require.NoError(t, err)
	harness.Command{Args: append([]string{
		"cc", "-D_GNU_SOURCE", "-Iemulator/include", "-fPIC", "-shared", "-pthread", "-Wl,--version-script=" + exports,
		"-o", filepath.Join(home, "lib64", "libascendcl.so"),
	}, sources...)}.Run(t).RequireSuccess(t)
	return home
}

func TestOptionalFunctionsMayBeAbsent(t *testing.T) {
	home := sync.OnceValue(func() string { return oldRuntime(t) })
	job{pes: 2, envOf: func(int) []string { return []string{"ASCEND_HOME_PATH=" + home(), "ACLEMU_RELEASE=9.1"} }}.run(t, func(p *pe) {
		s, err := p.tryOpen(p.options(), InstanceOptions{Size: 1, Engines: MTE})
		require.NoError(p, err)
		assert.Equal(p, "ipc", s.Sharing())
		assert.False(p, s.Published())
		p.ring(s)
		assert.ErrorIs(p, s.heap.OnStream(0, nil), device.ErrNotSupported)
		_, err = s.OpenHostHeap(p)
		assert.ErrorIs(p, err, device.ErrNotSupported)
		assert.ErrorContains(p, err, "lacks aclrtMallocPhysical")
		require.NoError(p, s.close())
	})
}

func TestDeviceFollowsTheLocalRank(t *testing.T) {
	job{pes: 3, env: []string{"ASCEND_RT_VISIBLE_DEVICES=2,5"}}.run(t, func(p *pe) {
		inventory, err := Survey(p.settings)
		require.NoError(p, err)
		assert.Equal(p, p.release, inventory.Release)
		require.Len(p, inventory.Devices, 2)
		p.withHeap(1, func(s *stack) {
			index := p.rank % 2
			assert.Equal(p, Device{Index: index, Physical: 2 + 3*index, SoC: "Ascend910B3", Memory: 64 << 30, Pod: Unknown, Release: p.release}, s.Device())
			assert.Equal(p, inventory.Devices[index], s.Device())
			address, err := s.SyncAddress()
			assert.NoError(p, err)
			assert.NotZero(p, address)
			p.ring(s)
		})
	})
}

func (p *pe) context() uintptr {
	context, err := p.acl.CurrentContext()
	require.NoError(p, err)
	return context
}

func (p *pe) newContext(device int) (context uintptr) {
	p.succeed("aclrtCreateContext", uintptr(unsafe.Pointer(&context)), uintptr(device))
	return context
}

func TestApplicationKeepsItsOwnACL(t *testing.T) {
	job{pes: 2}.run(t, func(p *pe) {
		p.succeed("aclInit", 0)
		own := p.newContext(7 - p.rank)
		var other uintptr
		p.withHeap(1, func(s *stack) {
			assert.Equal(p, 7-p.rank, s.Device().Index)
			assert.Equal(p, own, p.context())
			p.ring(s)

			other = p.newContext(3)
			require.NoError(p, s.heap.Zero(s.start, 8))
			assert.Equal(p, other, p.context(), "a thread on another device stays there")
		})
		assert.Equal(p, other, p.context())
		assert.Equal(p, 1, p.count("live.init"))
		p.succeed("aclrtDestroyContext", other)
		p.succeed("aclrtDestroyContext", own)
		p.succeed("aclFinalize")
	})
}

func TestApplicationMayShutDownFirst(t *testing.T) {
	job{pes: 2}.run(t, func(p *pe) {
		p.succeed("aclInit", 0)
		p.succeed("aclrtSetDevice", uintptr(p.rank))
		p.withHeap(1, func(s *stack) {
			p.ring(s)
			p.succeed("aclrtResetDevice", uintptr(p.rank))
			p.succeed("aclFinalize")
		})
	})
}

func TestCyclesLeaveNothingInTheProcess(t *testing.T) {
	job{pes: 2}.run(t, func(p *pe) {
		entries := func(folder string) int {
			list, err := os.ReadDir(folder)
			require.NoError(p, err)
			return len(list)
		}
		p.withHeap(1, p.ring) // Go opens its poller on first use
		descriptors, goroutines := entries("/proc/self/fd"), runtime.NumGoroutine()
		for cycle := range 20 {
			p.settings.DeviceSharing = []string{"vmm", "ipc"}[cycle%2]
			p.withHeap(1, p.ring)
		}
		assert.Equal(p, descriptors, entries("/proc/self/fd"))
		maps, err := os.ReadFile("/proc/self/maps")
		require.NoError(p, err)
		assert.NotContains(p, string(maps), "npu-emulator")
		for deadline := time.Now().Add(time.Minute); runtime.NumGoroutine() > goroutines; time.Sleep(time.Millisecond) {
			require.True(p, time.Now().Before(deadline), "goroutines are left")
		}
	})
}
