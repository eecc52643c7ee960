package impl

import (
	"math"
	"sync/atomic"
	"time"

	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/message"
)

// Request is an operation that goes on after its call has returned. It is safe for concurrent use.
type Request interface {
	// Await reports whether the operation has ended, and waits for that up to a limit, which may be 0 or NoLimit. Its
	// error is the wait's own, which leaves the operation running.
	Await(call diag.Call, limit time.Duration) (ended bool, err error)
	// Result returns the outcome of an operation that has ended. An error's message names the call that started it.
	Result() (Status, error)
	// Cancel asks the operation to end soon. One that does so unfinished has an error with the code diag.Cancelled.
	Cancel()
}

// NoLimit is the limit of a wait that has none.
const NoLimit time.Duration = math.MaxInt64

// NoStream is the stream of an operation that waits for none.
const NoStream = ^device.Stream(0)

// Status describes a message that was received.
type Status = message.Status

// listedRequest is a request that the program has a handle of.
type listedRequest struct {
	Request
	taken atomic.Bool
}

// AddRequest gives a handle to the request that start makes. That does not run if there are no handles left.
func (pe *PE) AddRequest(start func() (Request, error)) (Handle, error) {
	var handle Handle
	listed := pe.requests.add(func(issued Handle) *listedRequest {
		handle = issued
		return new(listedRequest)
	})
	if listed == nil {
		return 0, diag.System.Errorf("this PE has %d requests, which is the limit. Pass each to shmemx_request_wait", 1<<indexBits-1)
	}
	request, err := start()
	if err != nil {
		pe.requests.remove(handle)
		return 0, err
	}
	listed.Request = request
	return handle, nil
}

func (pe *PE) request(handle Handle) (*listedRequest, error) {
	if listed := pe.requests.find(handle); listed != nil && listed.Request != nil {
		return listed, nil
	}
	return nil, notRequest(handle)
}

func notRequest(handle Handle) error {
	return diag.Argument.Errorf("%#x is not a request: shmemx_request_wait has freed it, or no routine returned it. Check the handle",
		uintptr(handle))
}

func (core) AwaitRequest(call diag.Call, request Request, limit time.Duration) (bool, error) {
	return request.Await(call, limit)
}

// TestRequest reports whether a request has ended, and waits for that up to a limit.
func (pe *PE) TestRequest(call diag.Call, handle Handle, limit time.Duration) (bool, error) {
	listed, err := pe.request(handle)
	if err != nil {
		return false, err
	}
	return pe.AwaitRequest(call, listed.Request, limit)
}

// FinishRequest waits for a request to end, frees its handle and returns its result. If the wait itself fails, the
// request stays.
func (pe *PE) FinishRequest(call diag.Call, handle Handle) (status Status, freed bool, err error) {
	listed, err := pe.request(handle)
	if err != nil {
		return status, false, err
	}
	if _, err := pe.AwaitRequest(call, listed.Request, NoLimit); err != nil {
		return status, false, err
	}
	if listed.taken.Swap(true) {
		return status, false, notRequest(handle)
	}
	pe.requests.remove(handle)
	status, err = listed.Result()
	if diag.CodeOf(err) == diag.Cancelled { // the program has asked for that, perhaps through another request
		err = &diag.Refusal{Cause: err, Reporter: diag.NoPE}
	}
	return status, true, err
}

// CancelRequest is Request.Cancel.
func (pe *PE) CancelRequest(handle Handle) error {
	listed, err := pe.request(handle)
	if err == nil {
		listed.Cancel()
	}
	return err
}
