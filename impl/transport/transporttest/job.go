// Package transporttest runs several PEs' engines in one process, and holds the tests that every engine must pass.
package transporttest

import (
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/pages"
	"goshmem/impl/transport"
)

// SegmentBytes is the size of each of a test PE's segments.
const SegmentBytes = 40 << 20

// Patience is how long a test waits for what should happen at once.
const Patience = 60 * time.Second

// Open starts an engine.
type Open func(transport.Config) (transport.Transport, error)

// Memory is a transport.Target whose Device segment stands for memory that the CPU cannot address.
type Memory struct {
	Segments [memory.Segments][]byte
}

// NewMemory maps segments of a size until the test ends.
func NewMemory(t testing.TB, size int) *Memory {
	m := new(Memory)
	for i := range m.Segments {
		m.Segments[i] = Buffer(t, size)
	}
	return m
}

// Buffer maps zeroed memory outside Go's heap, as a C program's is, until the test ends.
func Buffer(t testing.TB, size int) []byte {
	p, err := unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	require.NoError(t, err)
	b := memory.Bytes(p, uint64(size))
	t.Cleanup(func() { pages.Unmap(b) })
	return b
}

func (m *Memory) bytes(at memory.Address, n uint64) ([]byte, error) {
	if size := m.InUse(at.Segment); at.Offset > size || n > size-at.Offset {
		return nil, fmt.Errorf("%d bytes at offset %d lie outside segment %d", n, at.Offset, at.Segment)
	}
	return m.Segments[at.Segment][at.Offset:][:n], nil
}

// View implements transport.Target.
func (m *Memory) View(at memory.Address, n uint64) ([]byte, error) {
	b, err := m.bytes(at, n)
	if at.Segment == memory.Device {
		return nil, err
	}
	return b, err
}

// Read implements transport.Target.
func (m *Memory) Read(from memory.Address, shape memory.Shape, into []byte) error {
	span, _ := shape.Span(shape.RemotePitch)
	b, err := m.bytes(from, span)
	if err == nil {
		memory.CopyRows(memory.Pointer(into), shape.RowBytes, memory.Pointer(b), shape.RemotePitch, shape.Rows, shape.RowBytes)
	}
	return err
}

// Write implements transport.Target.
func (m *Memory) Write(to memory.Address, shape memory.Shape, from []byte) error {
	span, _ := shape.Span(shape.RemotePitch)
	b, err := m.bytes(to, span)
	if err == nil {
		memory.CopyRows(memory.Pointer(b), shape.RemotePitch, memory.Pointer(from), shape.RowBytes, shape.Rows, shape.RowBytes)
	}
	return err
}

// Atomic implements transport.Target.
func (m *Memory) Atomic(at memory.Address, op memory.Atomic) (uint64, error) {
	b, err := m.bytes(at, uint64(op.Width))
	if err != nil {
		return 0, err
	}
	return op.Apply(memory.Pointer(b)), nil
}

// InUse implements transport.Target.
func (m *Memory) InUse(segment memory.Segment) uint64 { return uint64(len(m.Segments[segment])) }

// Word reads 8 aligned bytes.
func (m *Memory) Word(at memory.Address) uint64 {
	return atomic.LoadUint64((*uint64)(unsafe.Pointer(&m.Segments[at.Segment][at.Offset])))
}

// PE is an engine with its memory and one channel.
type PE struct {
	transport.Transport
	*Memory
	Channel transport.Channel
	Config  transport.Config
	Faults  chan error // a test must take those that it expects
	Local   []byte     // private memory of SegmentBytes
	// Cancelled makes the engine's own waits fail.
	Cancelled atomic.Bool

	t             testing.TB
	mayFail       bool
	peerAddresses [][]byte
	wanted        sync.Map // the ranks of those that the engine has asked for
}

// ErrCancelled is what the engine's waits return while PE.Cancelled is set.
var ErrCancelled = diag.Cancelled.Sentinel("the wait was cancelled")

// MayFail keeps the faults that the test leaves untaken, and an error of the final Close, from failing it.
func (pe *PE) MayFail() { pe.mayFail = true }

// Introduce gives the engine PE 0's address, and each of the others when it asks.
func (pe *PE) Introduce(addresses [][]byte) {
	pe.peerAddresses = addresses
	pe.check(pe.SetPeers(0, addresses[:1]))
}

func (pe *PE) wantAddress(rank int) {
	if _, asked := pe.wanted.LoadOrStore(rank, true); !asked {
		go func() { pe.check(pe.SetPeers(rank, pe.peerAddresses[rank:][:1])) }()
	}
}

func (pe *PE) engineWait(done func() bool, _ func() string) error {
	pe.Wait(func() bool { return done() || pe.Cancelled.Load() })
	if pe.Cancelled.Load() && !done() {
		return ErrCancelled
	}
	return nil
}

func (pe *PE) check(err error) {
	if err != nil {
		pe.t.Errorf("PE %d: %v", pe.Config.Rank, err)
	}
}

// Post starts an atomic through the PE's channel, and does not fetch.
func (pe *PE) Post(on int, at memory.Address, op memory.Atomic) {
	pe.check(pe.Channel.Atomic(on, at, op, nil, nil))
}

// Job is some PEs, by rank.
type Job []*PE

// NewJob starts PEs that can ask for each other's addresses.
func NewJob(t testing.TB, open Open, size int) Job {
	job := StartJob(t, open, size)
	for _, pe := range job {
		pe.Introduce(job.Addresses())
	}
	return job
}

// StartJob starts PEs that have yet to be given their peers. They are closed when the test ends.
func StartJob(t testing.TB, open Open, size int) Job {
	var secret [32]byte
	_, _ = rand.Read(secret[:]) // never fails
	var job Job
	for rank := range size {
		pe := &PE{Memory: NewMemory(t, SegmentBytes), Local: Buffer(t, SegmentBytes), Faults: make(chan error, size), t: t}
		pe.Config = transport.Config{
			Rank: rank, Size: size, Secret: secret, Reach: transport.ReachLoopback, Settings: config.Defaults().Network,
			Target: pe.Memory, Fail: func(err error) { pe.Faults <- err },
			Wait: pe.engineWait, WantAddress: pe.wantAddress,
		}
		var err error
		pe.Transport, err = open(pe.Config)
		require.NoError(t, err)
		pe.Channel = pe.NewChannel()
		job = append(job, pe)
	}
	t.Cleanup(func() {
		job.Close()
		for _, pe := range job {
			if len(pe.Faults) > 0 && !pe.mayFail {
				t.Errorf("PE %d failed: %v", pe.Config.Rank, <-pe.Faults)
			}
		}
	})
	return job
}

// Addresses returns the PEs' addresses.
func (j Job) Addresses() (addresses [][]byte) {
	for _, pe := range j {
		addresses = append(addresses, pe.Address())
	}
	return addresses
}

// Each runs a function for all PEs at once.
func (j Job) Each(run func(rank int, pe *PE)) {
	var group sync.WaitGroup
	for rank, pe := range j {
		group.Go(func() { run(rank, pe) })
	}
	group.Wait()
}

// Close closes together those PEs that are still open.
func (j Job) Close() {
	var barrier sync.WaitGroup
	barrier.Add(len(j))
	j.Each(func(_ int, pe *PE) {
		arrive := sync.OnceFunc(barrier.Done)
		defer arrive()
		if err := pe.Close(func() error { arrive(); barrier.Wait(); return nil }); err != nil && !pe.mayFail {
			pe.t.Error(err)
		}
	})
}

// Wait drives the engine as the core does, until a condition holds.
func (pe *PE) Wait(ready func() bool) {
	start := time.Now()
	for idle := 0; !ready(); idle++ {
		if pe.Progress() {
			idle = 0
		} else if idle > 100 {
			pe.Sleep(5 * time.Millisecond)
		}
		if time.Since(start) > Patience {
			select {
			case err := <-pe.Faults:
				panic(err)
			default:
				panic("a wait does not end")
			}
		}
	}
}

// Quiet waits until a channel's operations are complete.
func (pe *PE) Quiet(channel transport.Channel) {
	var done transport.Pending
	channel.Quiet(nil, &done)
	pe.Wait(done.Done)
}

// Put writes adjacent bytes through the PE's channel.
func (pe *PE) Put(to int, at memory.Address, data []byte) {
	pe.check(pe.Channel.Put(to, at, memory.Pointer(data), memory.Contiguous(uint64(len(data))), nil))
}

// Get reads adjacent bytes through the PE's channel, and waits for them.
func (pe *PE) Get(from int, at memory.Address, into []byte) {
	var done transport.Pending
	pe.check(pe.Channel.Get(from, at, memory.Pointer(into), memory.Contiguous(uint64(len(into))), &done))
	pe.Wait(done.Done)
}

// Fetch applies an atomic through the PE's channel, and waits for the old value.
func (pe *PE) Fetch(on int, at memory.Address, op memory.Atomic) uint64 {
	var done transport.Pending
	var old uint64
	pe.check(pe.Channel.Atomic(on, at, op, unsafe.Pointer(&old), &done))
	pe.Wait(done.Done)
	return old
}

// Fault waits for the engine to report one.
func (pe *PE) Fault() error {
	select {
	case err := <-pe.Faults:
		return err
	case <-time.After(Patience):
		return nil
	}
}

// Heap is an address in the host heap.
func Heap(offset uint64) memory.Address { return memory.Address{Segment: memory.Heap, Offset: offset} }

// Add is an atomic addition to 8 bytes.
func Add(n uint64) memory.Atomic { return memory.Atomic{Op: memory.Add, Width: 8, Operand: n} }

// Set is an atomic store of 8 bytes.
func Set(n uint64) memory.Atomic { return memory.Atomic{Op: memory.Set, Width: 8, Operand: n} }
