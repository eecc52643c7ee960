package acl

import (
	"errors"
	"fmt"
	"slices"

	"goshmem/impl/device"
)

// The engine's kinds of failure, in this vendor's words.
var (
	ErrNoRuntime error = reworded{"no Ascend runtime", device.ErrNoRuntime}
	ErrNoDevice  error = reworded{"no Ascend NPU", device.ErrNoDevice}
)

type reworded struct {
	text string
	kind error
}

func (e reworded) Error() string { return e.text }
func (e reworded) Unwrap() error { return e.kind }

// Code is a status of the runtime.
type Code int32

// The statuses that have a meaning here.
const (
	BadParameter        Code = 100000
	RepeatedInit        Code = 100002
	RepeatedFinalize    Code = 100037
	LinkStub            Code = 100039
	BadRuntimeParameter Code = 107000
	BadDevice           Code = 107001
	NoContext           Code = 107002
	ForeignStream       Code = 107003
	UnsupportedFeature  Code = 200006
	Unsupported         Code = 207000
	OutOfMemory         Code = 207001
	NoDevice            Code = 207004
	StreamTimeout       Code = 507046
	DriverFailure       Code = 507899
)

func (c Code) meaning() string {
	switch c {
	case BadParameter, BadRuntimeParameter:
		return " (bad parameter)"
	case LinkStub:
		return " (the library is a link stub)"
	case BadDevice, NoDevice:
		return " (no such device)"
	case NoContext:
		return " (no context)"
	case ForeignStream:
		return " (the stream belongs to another context)"
	case UnsupportedFeature, Unsupported:
		return " (not supported)"
	case OutOfMemory:
		return " (out of memory)"
	case StreamTimeout:
		return " (timeout)"
	case DriverFailure:
		return " (driver error)"
	}
	return ""
}

// Error is a failed call.
type Error struct {
	Call    string
	Code    Code
	Message string
}

func (e *Error) Error() string {
	text := fmt.Sprintf("%s failed with code %d%s", e.Call, e.Code, e.Code.meaning())
	if e.Message != "" {
		text += ": " + e.Message
	}
	return text
}

// Unwrap returns the kind of failure, if it has one.
func (e *Error) Unwrap() error {
	switch e.Code {
	case LinkStub:
		return ErrNoRuntime
	case NoDevice:
		return ErrNoDevice
	case OutOfMemory:
		return device.ErrOutOfMemory
	case Unsupported, UnsupportedFeature:
		return device.ErrNotSupported
	}
	return nil
}

// HasCode reports whether err is a call that failed with one of the codes.
func HasCode(err error, codes ...Code) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(codes, failure.Code)
}
