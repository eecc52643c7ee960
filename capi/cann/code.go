// Package cann is the front end for CANN SHMEM's host interface: its ways of starting, its device heaps, numbered teams,
// error codes and log. Transfers and waits need nothing from here.
package cann

/*
#include "../entry/cann.h"
*/
import "C"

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
	Success        Code = C.ACLSHMEM_SUCCESS
	InvalidParam   Code = C.ACLSHMEM_INVALID_PARAM
	InvalidValue   Code = C.ACLSHMEM_INVALID_VALUE
	InnerError     Code = C.ACLSHMEM_INNER_ERROR
	NotInited      Code = C.ACLSHMEM_NOT_INITED
	BootstrapError Code = C.ACLSHMEM_BOOTSTRAP_ERROR
	TimeoutError   Code = C.ACLSHMEM_TIMEOUT_ERROR
	MallocFailed   Code = C.ACLSHMEM_MALLOC_FAILED
	DLFuncFailed   Code = C.ACLSHMEM_DL_FUNC_FAILED
	NotSupported   Code = C.ACLSHMEM_NOT_SUPPORTED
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
