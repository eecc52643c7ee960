// Package impl is one processing element (PE) of a job: a composition of the packages below it, with the teams and
// contexts that a program names by handles.
//
// Nothing here or below prints an error or ends the process. Every error has a diag.Code, which says what it leaves usable.
package impl

import (
	"fmt"
	"sync/atomic"
	"time"

	"goshmem/impl/bootstrap"
	"goshmem/impl/collective"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/executable"
	"goshmem/impl/lock"
	"goshmem/impl/membership"
	"goshmem/impl/message"
	"goshmem/impl/route"
	"goshmem/impl/startup"
	"goshmem/impl/symaddr"
	"goshmem/impl/symheap"
)

// Options is what a PE starts from.
type Options struct {
	Process  Process
	Listener Listener
	Session  bootstrap.Session
	Settings config.Settings
	Program  executable.Program
	Threaded bool // threads may call at the same time
	Earlier  int  // how many PEs the process has started before
}

// Process is what a PE needs from the process that holds it.
type Process interface {
	// Print shows the user something that a setting has asked for.
	Print(text string)
	// Exit is called when another PE or the launcher ends the job.
	Exit(status int)
	// Calling returns the program's call that the calling thread is in, if any.
	Calling() diag.Call
	// Cancellations counts the program's requests to cancel its waits: those from before the calling thread's call
	// began, and all so far.
	Cancellations() (before, now uint64)
	// Failed hears of an error that involves other PEs as soon as it is found, perhaps on a goroutine, and before anything
	// is done to recover. The calls that it affects return it too. A process that will not go on need not return.
	Failed(call diag.Call, err error)
	// FailedOnStream hears of an error in work that a call has left on a stream, which no call returns.
	FailedOnStream(call diag.Call, err error)
	// Refused is called on the PE that is to explain a diag.Refusal, before any PE returns it.
	Refused(call diag.Call, err error)
}

// Listener hears of changes to what DirectPath, Group.RoundState and the handles give, on the thread that makes them.
type Listener interface {
	TeamAdded(*Team)
	TeamRemoved(*Team)
	ContextAdded(*Context)
	ContextRemoved(*Context)
	DirectPathChanged()
	// PeerMapped is called on any thread, when a neighbour that was mapped at its first use has got its DirectPath.Base.
	PeerMapped(rank int)
	// DirectPathClosed is called on a goroutine, while the program's threads may be on that path.
	DirectPathClosed()
}

// PE is one member of a job. It is safe for concurrent use, within the specification's rules.
type PE struct {
	Operations
	Addresses   *symaddr.Resolver
	Heap        *symheap.Heap
	Accelerator *Accelerator

	departuresSought atomic.Pointer[time.Time] // when findDepartures last looked

	options       Options
	members       *membership.World
	job           *startup.Job
	threads       threads
	destroys      destroys
	monitor       *diag.Monitor
	router        *route.Router
	service       route.Context // for locks and diagnosis
	workspace     *collective.Workspace
	locks         *lock.Service
	messages      *message.Service
	creations     atomic.Uint64 // calls of Create
	strategy      strategy
	profileFolder string // on PE 0 of a profiled job
	steps         steps
	setsBySync    atomic.Bool // active sets of the same PEs differ by their pSync

	teams          handles[Team]
	contexts       handles[Context]
	requests       *handles[listedRequest] // they outlive a regroup
	queued         queuedCalls
	world          *Team
	defaultContext *Context
}

// Rank is the PE's number in the job.
func (pe *PE) Rank() int { return pe.members.Rank() }

// Size is the number of PEs in the job.
func (pe *PE) Size() int { return pe.members.Size() }

// World is the team of all PEs.
func (pe *PE) World() *Team { return pe.world }

// DefaultContext is the context of the routines that take none.
func (pe *PE) DefaultContext() *Context { return pe.defaultContext }

// AllowThreads notes that threads may call at the same time from now on. If active sets are in use, all PEs must
// do so at the same point.
func (pe *PE) AllowThreads() {
	pe.threads.multiple.Store(true)
	if !pe.setsBySync.Swap(true) {
		pe.monitor.ThreadLevelRaised()
		pe.options.Listener.DirectPathChanged()
	}
}

// Explain returns the message for an error that a call has met on this PE.
func (pe *PE) Explain(call diag.Call, err error) string {
	return pe.Addresses.NameVariables(call.Explain(pe.Rank(), err))
}

// ClaimReport is diag.Monitor.ClaimReport, for a process that is about to end the job.
func (pe *PE) ClaimReport() bool { return pe.monitor.ClaimReport() }

func (pe *PE) debug(format string, arguments ...any) {
	if pe.options.Settings.Debug {
		pe.options.Process.Print(fmt.Sprintf("shmem: PE %d: ", pe.Rank()) + fmt.Sprintf(format, arguments...))
	}
}
