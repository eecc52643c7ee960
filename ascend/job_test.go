package ascend

import (
	"bytes"
	"cmp"
	"os"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/agree"
	"goshmem/impl/config"
	"goshmem/impl/device"
	"goshmem/impl/device/devicetest"
	"goshmem/impl/device/engine"
	"goshmem/impl/memory"
	"goshmem/tests/harness"
)

var releases = map[string]Release{"8.5": acl.CANN85, "9.0": acl.CANN90, "9.1": acl.CANN91}

// job describes the PEs of a test.
type job struct {
	pes   int
	env   []string
	envOf func(rank int) []string
}

// pe is one process of a job. It implements device.Peers.
type pe struct {
	*testing.T
	device.Peers
	rank, size int
	mayMap     func(pe int) bool
	settings   config.Device
	acl        *acl.Library // as the application uses it
	emulator   uintptr
	release    Release // as ACLEMU_RELEASE asks
	warnings   []string
	notes      []string
}

func (p *pe) MayMap(pe int) bool { return p.mayMap == nil || p.mayMap(pe) }

func (p *pe) barrier() {
	p.Helper()
	require.NoError(p, agree.Outcome(p, nil))
}

func (p *pe) next() int     { return (p.rank + 1) % p.size }
func (p *pe) previous() int { return (p.rank + p.size - 1) % p.size }

// run runs body on every PE, and then checks that it left nothing in the runtime.
func (j job) run(t *testing.T, body func(p *pe)) {
	envOf := func(rank int) []string {
		// A test binary's Go heap may lie in the device window, which the library's build rules out.
		env := harness.Environment("ASCEND_HOME_PATH="+harness.Built(t, "emulator"), "ACLEMU_ALLOW=shared-window,fixed-address")
		env = append(env, j.env...)
		if j.envOf != nil {
			env = append(env, j.envOf(rank)...)
		}
		return env
	}
	devicetest.RunProcesses(t, j.pes, envOf, func(peers device.Peers) {
		runtime.LockOSThread() // as a C caller is
		settings, err := config.Load(config.NewEnvironment(os.Environ()))
		require.NoError(t, err)
		p := &pe{T: t, Peers: peers, rank: peers.Rank(), size: j.pes, settings: settings.Device}
		p.release = releases[cmp.Or(os.Getenv("ACLEMU_RELEASE"), "9.1")]
		p.acl, err = acl.Load(settings.RuntimeHome)
		require.NoError(t, err)
		p.emulator, err = purego.Dlopen(p.acl.Path, purego.RTLD_NOW)
		require.NoError(t, err)
		body(p)
		p.requireNoLeak()
	})
}

// call calls any function of the emulator and returns its result.
//
//go:uintptrescapes
func (p *pe) call(name string, arguments ...uintptr) uintptr {
	function, err := purego.Dlsym(p.emulator, name)
	require.NoError(p, err)
	result, _, _ := purego.SyscallN(function, arguments...)
	return result
}

//go:uintptrescapes
func (p *pe) succeed(name string, arguments ...uintptr) {
	p.Helper()
	require.Zero(p, int32(p.call(name, arguments...)), "%s: %s", name, p.acl.RecentMessage.Text())
}

func cString(text string) unsafe.Pointer { return memory.Pointer(append([]byte(text), 0)) }

func (p *pe) count(name string) int { return int(p.call("aclemuCount", uintptr(cString(name)))) }

func (p *pe) failBy(rule string) {
	p.succeed("aclemuSet", uintptr(cString("ACLEMU_FAIL")), uintptr(cString(rule)))
}

// requireCounts checks by how much work raises some counters.
func (p *pe) requireCounts(want map[string]int, work func()) {
	p.Helper()
	got := map[string]int{}
	for name := range want {
		got[name] = -p.count(name)
	}
	work()
	for name := range want {
		got[name] += p.count(name)
	}
	require.Equal(p, want, got)
}

func (p *pe) requireNoLeak(context ...any) {
	p.Helper()
	for _, kind := range strings.Fields("init context stream event memory physical reservation key") {
		require.Zero(p, p.count("live."+kind), "live.%s %v", kind, context)
	}
}

func (p *pe) options() Options {
	return Options{
		LocalRank: p.rank,
		Warn:      func(message string) { p.warnings = append(p.warnings, message) },
		Note:      func(message string) { p.notes = append(p.notes, message) },
	}
}

// stack is everything that the core holds of a device heap.
type stack struct {
	*Runtime
	*Instance
	heap    device.Heap
	queue   device.Queue
	start   uint64 // the first offset that is free for data
	release engine.Cleanup
}

// tryOpen goes the way that the C layer does, in which a PE that fails alone tells the others.
func (p *pe) tryOpen(options Options, instance InstanceOptions) (*stack, error) {
	s := &stack{}
	var err error
	if s.Runtime, err = Open(p.settings, options); err == nil {
		s.release.Add(s.Close)
		s.Instance, err = s.NewInstance(instance)
	}
	opener := device.Refuse(err)
	if err == nil {
		opener = s.OpenDeviceHeap
	}
	if err := s.use(opener, p); err != nil {
		return nil, cmp.Or(err, s.close())
	}
	return s, nil
}

// use opens a heap and makes it the one that the stack's methods work on.
func (s *stack) use(opener device.Opener, peers device.Peers) error {
	heap, err := opener(peers)
	if err != nil {
		return err
	}
	s.release.Add(heap.Close)
	s.heap = heap
	s.start = heap.Layout().Reserved
	if s.queue, err = heap.NewQueue(); err == nil {
		s.release.Add(s.queue.Close)
	}
	return err
}

func (s *stack) close() error { return s.release.Run() }

// withHeap runs work on a heap of that size, which must open and close cleanly and break none of the runtime's rules.
func (p *pe) withHeap(size uint64, work func(s *stack)) {
	p.Helper()
	s, err := p.tryOpen(p.options(), InstanceOptions{Size: size, Engines: MTE})
	require.NoError(p, err)
	p.requireCounts(map[string]int{"refused": 0, "stalls": 0}, func() { work(s) })
	require.NoError(p, s.close())
}

// at returns the address of a byte of this PE's data.
func (s *stack) at(offset uint64) unsafe.Pointer {
	base := s.heap.Layout().Base
	return memory.At(base + uintptr(s.start+offset))
}

func (p *pe) store(to unsafe.Pointer, data []byte) {
	p.Helper()
	require.NoError(p, p.acl.Copy(to, memory.Pointer(data), uint64(len(data))))
}

func (p *pe) load(from unsafe.Pointer, n uint64) []byte {
	p.Helper()
	data := make([]byte, n)
	require.NoError(p, p.acl.Copy(memory.Pointer(data), from, n))
	return data
}

func (p *pe) requireSame(want, got []byte, context ...any) {
	p.Helper()
	require.True(p, bytes.Equal(want, got), "the bytes differ %v", context)
}

// ring checks that each PE can put to the next and get back from it. One allocation may end 512 bytes into the range.
func (p *pe) ring(s *stack) {
	p.Helper()
	const n = 1024
	back := make([]byte, n)
	require.NoError(p, s.queue.Put(p.next(), s.start, memory.Pointer(devicetest.Pattern(p.rank, n)), memory.Contiguous(n)))
	require.NoError(p, s.queue.Get(p.next(), s.start, memory.Pointer(back), memory.Contiguous(n)))
	require.NoError(p, s.queue.Drain(nil))
	p.barrier()
	p.requireSame(devicetest.Pattern(p.rank, n), back)
	p.requireSame(devicetest.Pattern(p.previous(), n), append(p.load(s.at(0), n/2), p.load(s.at(n/2), n/2)...))
}
