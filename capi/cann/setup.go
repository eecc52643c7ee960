package cann

/*
#cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter
#include <stdio.h>
#include <stdlib.h>
#include "../entry/cann.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/ascend"
	"goshmem/capi/instance"
	"goshmem/impl/bootstrap"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

var log = Log{Stdout: programOutput{}, Stderr: os.Stderr, Settings: func() config.Device {
	settings, _ := instance.Settings() // initialising reports a bad value
	return settings.Device
}}

var errNoInstance = NotInited.Errorf("called before aclshmemx_init_attr or after aclshmem_finalize. Move the call between them")

func init() {
	adoptEarlyLog()
	instance.Register(instance.FrontEnd{
		Prefix:     "aclshmem",
		NoInstance: func() error { return errNoInstance },
		Show:       func(message string) { log.Print(Error, message) },
		Ending:     log.RecordLast,
	})
}

// programOutput is C's stdout, through which text keeps its place among the program's own.
type programOutput struct{}

func (programOutput) Write(text []byte) (int, error) {
	// cgo refuses bytes that lie in a structure with pointers.
	return int(C.fwrite(memory.Pointer(slices.Clone(text)), 1, C.size_t(len(text)), C.stdout)), nil
}

func callOf(site *C.struct_gs_site) diag.Call { return instance.CallAt(unsafe.Pointer(site)) }

// current returns CANN's part of the current instance.
func current() (*state, error) {
	if s := instance.Extension[state](instance.Current()); s != nil {
		return s, nil
	}
	return nil, errNoInstance
}

func currentID() uint64 {
	if s, err := current(); err == nil {
		return s.instance.ID
	}
	return instance.Default
}

// run runs a routine that has no way to report a failure.
func run(site *C.struct_gs_site, routine func(diag.Call, *state) error) {
	call := callOf(site)
	defer instance.Contain(call)
	s, err := current()
	if err == nil {
		err = routine(call, s)
	}
	instance.Check(call, err)
}

// try runs a routine that has a way to report a failure, and returns its code.
func try(site *C.struct_gs_site, routine func(diag.Call, *state) error) C.int {
	call := callOf(site)
	defer instance.Contain(call)
	s, err := current()
	if err == nil {
		err = routine(call, s)
	}
	return report(call, err)
}

// report logs a failure that the program is told of, and returns what it is told.
func report(call diag.Call, err error) C.int {
	rank := diag.NoPE
	if in := instance.Current(); in != nil {
		rank = in.PE.Rank()
	}
	return reportAs(rank, call, err)
}

func reportAs(rank int, call diag.Call, err error) C.int {
	instance.Report(call, rank, err)
	// One PE shows a refusal. The others' own handlers and files would lack it.
	if refusal, ok := errors.AsType[*diag.Refusal](err); ok && refusal.Reporter != rank && !instance.ErrorsReturn() {
		log.Record(Error, call.Explain(rank, err))
	}
	return C.int(CodeOf(err))
}

func nullArgument(name string) error { return InvalidParam.Errorf("%w", instance.NullArgument(name)) }

//export go_aclshmemx_init_attr
func go_aclshmemx_init_attr(site *C.struct_gs_site, ways C.aclshmemx_bootstrap_t, attributes unsafe.Pointer) C.int {
	call := callOf(site)
	defer instance.Contain(call)
	if attributes == nil {
		return report(call, nullArgument("attributes"))
	}
	given := (*C.aclshmemx_init_attr_t)(attributes)
	address, options := memory.Bytes(unsafe.Pointer(&given.ip_port), C.ACLSHMEM_MAX_IP_PORT_LEN), given.option_attr
	a := &Attributes{
		InstanceOptions: ascend.InstanceOptions{
			ID: uint64(given.instance_id), Size: uint64(given.local_mem_size), Engines: ascend.Engine(options.data_op_engine_type),
		},
		Modes:          BootstrapMode(ways),
		Rank:           int(given.my_pe),
		PEs:            int(given.n_pes),
		Address:        unix.ByteSliceToString(address),
		Arguments:      given.comm_args,
		Socket:         int(options.sockFd),
		InitTimeout:    time.Duration(options.shm_init_timeout) * time.Second,
		ControlTimeout: time.Duration(options.control_operation_timeout) * time.Second,
	}
	err := initialise(call, a)
	if err == nil && a.Address != unix.ByteSliceToString(address) {
		length := copy(address[:len(address)-1], a.Address)
		clear(address[length:])
	}
	return reportAs(a.Rank, call, err)
}

// initialise adds CANN's part to an instance. Number 0 is the one that OpenSHMEM's routines initialise too.
func initialise(call diag.Call, a *Attributes) error {
	if instance.Extension[state](instance.Find(a.ID)) != nil {
		return diag.Argument.Errorf("instance %d is initialised already. Finalize it first, or use another instance_id", a.ID)
	}
	settings, err := instance.Settings()
	if err != nil {
		return InvalidValue.Errorf("%w", err)
	}
	if err := cmp.Or(a.Check(), a.ChoosePort(settings.InstancePorts)); err != nil {
		return err
	}
	in, err := instance.Acquire(call, instance.Request{
		ID:         a.ID,
		Join:       func(j instance.Joining) (bootstrap.Session, error) { return a.Join(j, tls.credentials()) },
		StartError: func(err error) error { return BootstrapError.Errorf("%w", err) },
		Extend:     func(in *instance.Instance) error { return open(call, in, settings.Device, a) },
	})
	if err == nil {
		instance.Select(in)
	}
	return err
}

//export go_aclshmem_finalize
func go_aclshmem_finalize(site *C.struct_gs_site) C.int {
	return go_aclshmemx_finalize(site, C.uint64_t(currentID()))
}

//export go_aclshmemx_finalize
func go_aclshmemx_finalize(site *C.struct_gs_site, id C.uint64_t) C.int {
	call := callOf(site)
	defer instance.Contain(call)
	in := instance.Find(uint64(id))
	s := instance.Extension[state](in)
	if s == nil {
		return report(call, unknownInstance(id))
	}
	leave := func() (bool, error) {
		err := s.Close(call)
		return instance.Extension[state](in) == nil, err
	}
	return reportAs(in.PE.Rank(), call, in.Release(call, leave))
}

// unknownInstance is no error for instance 0, which exists even when it is not initialised.
func unknownInstance(id C.uint64_t) error {
	if id == instance.Default {
		return nil
	}
	return diag.Argument.Errorf("this process has no instance %d. Initialise it first, and finalize it once", id)
}

//export go_aclshmemx_init_status
func go_aclshmemx_init_status(*C.struct_gs_site) C.int {
	if _, err := current(); err != nil {
		return C.ACLSHMEM_STATUS_NOT_INITIALIZED
	}
	return C.ACLSHMEM_STATUS_IS_INITIALIZED
}

//export go_aclshmemx_instance_ctx_set
func go_aclshmemx_instance_ctx_set(site *C.struct_gs_site, id C.uint64_t) C.int {
	call := callOf(site)
	defer instance.Contain(call)
	in := instance.Find(uint64(id))
	if in == nil && id != instance.Default {
		return report(call, unknownInstance(id))
	}
	instance.Select(in)
	return 0
}

// instanceRecords holds, by id, what aclshmemx_instance_ctx_get has handed out. Programs keep those pointers.
var instanceRecords sync.Map

//export go_aclshmemx_instance_ctx_get
func go_aclshmemx_instance_ctx_get(*C.struct_gs_site) unsafe.Pointer {
	id := currentID()
	record := &instance.Allocate[C.aclshmem_instance_ctx](1)[0]
	*record = C.aclshmem_instance_ctx{id: C.uint64_t(id)}
	kept, known := instanceRecords.LoadOrStore(id, unsafe.Pointer(record))
	if known {
		C.free(unsafe.Pointer(record))
	}
	return kept.(unsafe.Pointer)
}
