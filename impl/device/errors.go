package device

import (
	"fmt"

	"goshmem/impl/diag"
)

// The kinds of failure, for errors.Is. They keep their kind when one PE's failure is reported on the others. Any
// other error is a failed call of the driver, and names the call, its code and the driver's message.
var (
	ErrNoRuntime    = diag.System.Sentinel("no device runtime")
	ErrNoDevice     = diag.System.Sentinel("no device")
	ErrOutOfMemory  = diag.System.Sentinel("out of device memory")
	ErrNotSupported = diag.System.Sentinel("not supported")
	ErrInvalid      = diag.Argument.Sentinel("invalid argument")
)

// ErrCapturing refuses what happens only once, on a stream that is being captured.
var ErrCapturing = fmt.Errorf("%w: the stream is being captured, and a replayed graph would skip this operation; call it outside the capture",
	ErrNotSupported)
