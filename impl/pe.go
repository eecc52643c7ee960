// Package impl is one processing element (PE) of a job: its life cycle, memory, teams, contexts and locks.
//
// A method returns an error for a mistake in its own arguments, and has then done nothing. Trouble that involves other
// PEs or a transfer in flight ends the job through Fail.
package impl

import (
	"fmt"
	"sync"
	"sync/atomic"

	"goshmem/impl/bootstrap"
	"goshmem/impl/check"
	"goshmem/impl/collective"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/heap"
	"goshmem/impl/memory"
	"goshmem/impl/profile"
	"goshmem/impl/route"
	"goshmem/impl/transport/shm"
	"goshmem/impl/wait"
)

// Options is what a PE needs from its process.
type Options struct {
	Session  bootstrap.Session
	Settings config.Settings
	Program  Program
	Threaded bool             // threads may call at the same time
	Earlier  int              // how many PEs the process has started before
	Print    func(string)     // shows the user a line
	Exit     func(status int) // flushes the program's output and ends the process
	Ending   func(string)     // if set, hears the message with which this PE is about to end the job
	Calling  func() diag.Call // if set, returns the program's call that the calling thread is in
}

// PE is one member of a job. Its methods are safe for concurrent use, within the specification's rules.
type PE struct {
	options    Options
	rank, size int
	threaded   atomic.Bool
	setsBySync atomic.Bool // active sets of the same PEs differ by their pSync
	job        jobFacts

	file     *heap.File
	mappings shm.Mappings
	router   *route.Router
	waiter   *wait.Waiter
	monitor  *diag.Monitor
	fabric   *collective.Fabric
	service  route.Lane // for locks and diagnosis
	network  string     // the engine's name, once there is one

	delegated atomic.Int64 // pieces of Delegate's work that have not ended
	delegates sync.Map     // by thread id, the diag.Call whose work the thread is doing

	courier   *check.Courier        // nil outside the checking mode
	variables func() diag.Variables // reads the symbols once

	recorder      *profile.Recorder // nil unless the job is profiled
	profileFolder string

	arenasMu sync.Mutex // only one thread at a time allocates, so that one reads without it
	arenas   [memory.Segments]*arena
	budget   budget

	teams          handles[Team]
	contexts       handles[Context]
	world          *Team
	defaultContext *Context
}

// The control area starts with the word by which PEs agree who reports a failure, and with the monitor's ticket and board.
const (
	claimAt, ticketAt, boardAt = 0, 64, 4096
	fabricAt                   = boardAt + diag.BoardSize
)

// Rank is the PE's number in the job.
func (pe *PE) Rank() int { return pe.rank }

// Size is the number of PEs in the job.
func (pe *PE) Size() int { return pe.size }

// World is the team of all PEs.
func (pe *PE) World() *Team { return pe.world }

// DefaultContext is the context of the routines that take none.
func (pe *PE) DefaultContext() *Context { return pe.defaultContext }

// AllowThreads notes that threads may call at the same time from now on. If active sets are in use, all PEs must
// do so at the same point.
func (pe *PE) AllowThreads() {
	pe.threaded.Store(true)
	if !pe.setsBySync.Swap(true) {
		pe.monitor.ThreadLevelRaised()
	}
}

// Report describes what every PE of the job is doing.
func (pe *PE) Report() string { return pe.spell(pe.monitor.Report()) }

// Fail ends the job with one message that explains a mistake in a call. It does not return.
func (pe *PE) Fail(call diag.Call, mistake error) {
	pe.monitor.Fail(func() string { return call.Explain(pe.rank, mistake) })
}

func (pe *PE) debug(format string, arguments ...any) {
	if pe.options.Settings.Debug {
		pe.options.Print(fmt.Sprintf("shmem: PE %d: ", pe.rank) + fmt.Sprintf(format, arguments...))
	}
}

// monitored is the PE as its monitor sees it.
type monitored struct{ *PE }

func (m monitored) ReadBoard(pe int, into []byte) {
	m.service.Get(pe, memory.Address{Offset: boardAt}, memory.Pointer(into), memory.Contiguous(uint64(len(into))), route.Blocking)
}

func (m monitored) RequestSample(pe int, ticket uint64) {
	m.service.Fetch(pe, memory.Address{Offset: ticketAt}, memory.Atomic{Op: memory.Set, Width: 8, Operand: ticket})
}

func (pe *PE) ticket() *atomic.Uint64 {
	return (*atomic.Uint64)(memory.Pointer(pe.file.Control[ticketAt:]))
}

func (m monitored) Claim() bool {
	return m.service.Fetch(0, memory.Address{Offset: claimAt}, memory.Atomic{Op: memory.Set, Width: 8, Operand: 1}) == 0
}

func (m monitored) Entered() map[uint64]uint64 { return m.fabric.Entered() }
func (m monitored) Threaded() bool             { return m.threaded.Load() || m.delegated.Load() > 0 }

func (m monitored) End(message string) {
	if message = m.spell(message); message != "" && m.options.Ending != nil {
		m.options.Ending(message)
	}
	m.options.Session.Abort(1, message)
	m.options.Exit(1)
}
