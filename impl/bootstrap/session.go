// Package bootstrap tells a process its place in a job and lets it talk to the others before any transport is up.
package bootstrap

import (
	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/elastic"
)

// Session is a process's membership of a job. One session serves any number of init and finalize cycles.
type Session interface {
	Rank() int
	Size() int
	// Exchange is one round, in which all PEs call it together. With empty contributions it is a barrier.
	// It fails, naming the PE, with diag.PEFailed when one has left, and with ErrTimeout when one misses the session's limit.
	Exchange(mine control.Contribution) (control.Result, error)
	// Fetch returns a page of what the PEs have published. It is not collective, and is safe beside any other call.
	Fetch(page control.Page) ([][]byte, error)
	// Release tells that this PE will fetch no more from a directory.
	Release(directory int)
	// Traffic counts this process's part in the session.
	Traffic() *control.Traffic
	// SetHandlers sets who answers the job's requests while the PE is initialised. Nil means that it no longer is.
	SetHandlers(handlers *Handlers)
	// Abort ends the whole job with a status, which may be 0, and shows the message, if any, to the user. It returns
	// once the job has been told, within a second, and the caller then exits. It is safe beside any other call.
	Abort(status int, message string)
	// ExitBarrier returns what a PE of an ending job calls after its exit handlers, to wait for those of the others.
	// Most launchers kill them as soon as one PE has exited. It is nil where nothing does so.
	ExitBarrier() func()
	// Departures is nil unless the job reports failures.
	Departures() Departures
	// Elastic is nil unless the job outlives its PEs. Its worlds then take the place of Rank, Size and Exchange.
	Elastic() *elastic.Member
	// Close leaves the job in good order. It is not collective.
	Close() error
}

// Handlers answer the job's requests. They run on a goroutine of the session.
type Handlers struct {
	// Exit is called when another PE or the launcher ends the job. It flushes the program's output and exits.
	Exit func(status int)
	// Report describes what every PE of the job is doing, within two seconds.
	Report func() string
}
