// Package cann is the front end for CANN SHMEM's host interface: its ways of starting, its device heaps, numbered teams,
// error codes and log. Transfers and waits need nothing from here.
package cann

import (
	"errors"
	"fmt"

	"goshmem/impl/bootstrap"
	"goshmem/impl/device"
	"goshmem/impl/diag"
)

// Code is an aclshmem_error_code_t.
type Code int32

// The codes that this library gives.
const (
	Success        Code = 0
	InvalidParam   Code = -1
	InvalidValue   Code = -2
	InnerError     Code = -4
	NotInited      Code = -5
	BootstrapError Code = -6
	TimeoutError   Code = -7
	MallocFailed   Code = -8
	DLFuncFailed   Code = -9
	NotSupported   Code = -100
)

type codedError struct {
	error
	code Code
}

func (e codedError) Unwrap() error { return e.error }

// Errorf makes an error that has this code, unless it wraps one of a kind that has its own.
func (c Code) Errorf(format string, arguments ...any) error {
	if c == InvalidParam || c == InvalidValue || c == NotInited {
		return codedError{diag.Argument.Errorf(format, arguments...), c}
	}
	return codedError{fmt.Errorf(format, arguments...), c}
}

// CodeOf returns what a routine reports for an error.
func CodeOf(err error) Code {
	if err == nil {
		return Success
	}
	for _, kind := range []codedError{
		{device.ErrNoRuntime, DLFuncFailed}, {device.ErrNoDevice, InnerError}, {device.ErrOutOfMemory, MallocFailed},
		{device.ErrNotSupported, NotSupported}, {device.ErrInvalid, InvalidValue},
		{bootstrap.ErrTimeout, TimeoutError}, {bootstrap.ErrInvalid, InvalidParam},
	} {
		if errors.Is(err, kind.error) {
			return kind.code
		}
	}
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	if diag.CodeOf(err) == diag.Timeout {
		return TimeoutError
	}
	return InnerError
}
