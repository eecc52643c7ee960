// Package cann is what CANN SHMEM's host interface adds to a PE: its ways of starting, its instances with their device
// heaps, numbered teams, work on streams, error codes and the log. Transfers and waits need nothing from here.
//
// As in impl, a method returns an error for a mistake or a refusal. Trouble on a stream ends the job.
package cann

import (
	"errors"
	"fmt"

	"goshmem/impl/bootstrap"
	"goshmem/impl/device"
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
	return codedError{fmt.Errorf(format, arguments...), c}
}

// loggedError is a failure that the log has had.
type loggedError struct{ error }

func (e loggedError) Unwrap() error { return e.error }

// Logged reports whether err is in the log already.
func Logged(err error) bool { return errors.As(err, new(loggedError)) }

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
	return InnerError
}
