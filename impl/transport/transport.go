// Package transport is the contract between a PE and the engines that reach memory it has not mapped.
package transport

import (
	"sync/atomic"
	"time"
	"unsafe"

	"goshmem/impl/config"
	"goshmem/impl/memory"
)

// Target is the memory that a PE serves to its peers. Its methods check every address and length, never wait
// for another PE, and are safe from any goroutine.
type Target interface {
	// View returns n bytes at an address. It returns nil and no error for a valid range that the CPU cannot
	// address, which takes Read and Write instead.
	View(at memory.Address, n uint64) ([]byte, error)
	// Read and Write move rows between such a range, where they lie RemotePitch apart, and a buffer that packs them.
	Read(from memory.Address, shape memory.Shape, into []byte) error
	Write(to memory.Address, shape memory.Shape, from []byte) error
	// Atomic applies the operation on the owner's CPU, the job's one atomicity domain, and returns the old value.
	Atomic(at memory.Address, op memory.Atomic) (uint64, error)
	// InUse is how many bytes of a segment are in use. It grows, in steps of 2 MiB for the heap, and never shrinks.
	InUse(segment memory.Segment) uint64
}

// Config is what an engine needs to start.
type Config struct {
	Rank, Size int
	Secret     [32]byte // random, and the same on every PE of the job
	Reach      Reach
	Settings   config.Network
	Target     Target
	// WantAddress asks for a later SetPeers with a PE's address. It does not wait, and is called only after the first SetPeers.
	WantAddress func(rank int)
	// Fail reports a fault that the engine cannot repair: once for each peer that it gives up, or once for a fault that
	// makes all operations fail. The code is diag.PEFailed for a peer that has ended, is unreachable or broke the
	// protocol, diag.System for a local resource, and diag.Argument for a local buffer that cannot be read or written.
	// It runs on a goroutine of its own and may return. Other peers work on.
	Fail func(error)
	// Wait drives the engine until done returns true, or fails because the wait was cancelled or timed out, or the job
	// has lost a PE. It is called with none of the engine's locks held.
	Wait func(done func() bool, describe func() string) error
}

// PeerError is the fault for which an engine has given up one peer.
type PeerError struct {
	PE  int
	Err error
}

func (e *PeerError) Error() string { return e.Err.Error() }
func (e *PeerError) Unwrap() error { return e.Err }

// Reach says how far away the farthest peer is, so that an engine listens no more widely than it must.
type Reach uint8

// The reaches, nearest first.
const (
	ReachSocket   Reach = iota // one host, and no network was asked for: open no network port
	ReachLoopback              // one machine, whose PEs were told to use the network
	ReachNetwork               // several machines
)

// Pending counts operations that have not finished. An engine adds to it before the call returns and subtracts
// as they finish. The zero value is ready. One whose wait has failed must not be used for further operations.
type Pending struct {
	atomic.Int64
	failure atomic.Pointer[error]
}

// Done reports whether everything counted has finished. An operation whose peer is given up never does.
func (p *Pending) Done() bool { return p.Load() == 0 }

// Err returns why something counted will never finish, or nil.
func (p *Pending) Err() error {
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Fail is how an engine sets Err. The first failure stays.
func (p *Pending) Fail(err error) { p.failure.CompareAndSwap(nil, &err) }

// Transport is one PE's engine. It serves peers and sends what is queued even when nobody calls it.
// All methods are safe for concurrent use.
type Transport interface {
	// Address is what peers need in order to reach this PE.
	Address() []byte
	// SetPeers hands over the addresses of the PEs from first on. The first call has PE 0's. Connections open on first use.
	SetPeers(first int, addresses [][]byte) error
	NewChannel() Channel
	// Progress sends what is queued and handles what has arrived, on the caller's thread and without blocking.
	// It reports whether anything arrived.
	Progress() bool
	// StopPolling says that the caller's run of Progress calls has ended. Without it, arrivals may wait a millisecond.
	StopPolling()
	// Sleep blocks until something arrives or the timeout passes.
	Sleep(timeout time.Duration)
	// Close sends what is queued, calls barrier while still serving peers, then releases every descriptor,
	// mapping and goroutine. It releases them in any case, and returns the first error: of a peer that was given up
	// with operations unfinished, of Config.Wait, after which barrier is not called, or of barrier. A peer that
	// disconnects once Close has begun is no fault.
	Close(barrier func() error) error
}

// Registrar is a Transport whose device holds on to pages of the PE's segments, and would go on using those that left.
type Registrar interface {
	// WhileUnregistered calls release while the device has no hold on n bytes that nothing uses. It waits for the peers
	// that have keys there, and reports false, without calling release, if that fails. One thread at a time calls it.
	WhileUnregistered(at memory.Address, n uint64, release func()) bool
	// RegistrationUnit is a power of two: a peer's use of one byte may commit the whole aligned stretch of that size
	// around it. It is 1 until a peer has asked for a key.
	RegistrationUnit() uint64
}

// Channel is a stream of operations that completes independently of other channels. It is safe for concurrent
// use. Local buffers are host memory, and pe is never the caller's own rank. A call blocks, driving the engine,
// while the peer's queue is full. Small puts and atomics may wait briefly to share a packet.
//
// An operation returns the error of Config.Wait, or the peer's failure if the peer has been given up. It may then have
// happened in part, and the engine never touches its local buffer again. The peer stays usable after a failed wait,
// unless a one-sided transfer was using that buffer and could not be stopped in any other way.
type Channel interface {
	// Put writes to a peer. With a nil done it returns once from may be reused. Otherwise it may keep reading
	// from until done, or a later Quiet, finishes.
	Put(pe int, to memory.Address, from unsafe.Pointer, shape memory.Shape, done *Pending) error
	// Get reads from a peer; the data is there when done, or a later Quiet, finishes.
	Get(pe int, from memory.Address, into unsafe.Pointer, shape memory.Shape, done *Pending) error
	// Atomic operates on a peer's word. Unless fetched is nil, the old value is stored there, in op.Width bytes,
	// by the time that done, or a later Quiet, finishes. With a nil fetched, done is nil too.
	Atomic(pe int, at memory.Address, op memory.Atomic, fetched unsafe.Pointer, done *Pending) error
	// PutSignal is a Put of n bytes, which may be none, and then an atomic that is not seen before that data.
	PutSignal(pe int, to memory.Address, from unsafe.Pointer, n uint64, at memory.Address, op memory.Atomic, done *Pending) error
	// Batch is another way to the same stream of operations.
	Batch() *Batch
	// Abandon is for a caller whose wait for a Get or a fetching Atomic has failed. When it returns, the engine never
	// again writes the local buffers of the operations towards pe that are counted in done.
	Abandon(pe int, done *Pending)
	// Fence orders the puts and atomics so far before later ones to the same peer.
	Fence()
	// Quiet counts in done until every earlier operation towards pes, or towards anyone if pes is nil, is complete
	// at both ends. It does not block.
	Quiet(pes []int, done *Pending)
	// Close releases the channel, which must be quiet.
	Close()
}
