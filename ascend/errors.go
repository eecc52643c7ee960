package ascend

import (
	"errors"

	"goshmem/ascend/internal/acl"
)

// The kinds of failure, for errors.Is. They keep their kind when one PE's failure is reported on the others. Any
// other error is a failed runtime call, and names the call, its code and the runtime's message.
var (
	ErrNoRuntime    = acl.ErrNoRuntime
	ErrNoDevice     = acl.ErrNoDevice
	ErrOutOfMemory  = acl.ErrOutOfMemory
	ErrNotSupported = acl.ErrNotSupported
	ErrInvalid      = errors.New("invalid argument")
)
