package main

/*
#include <stdio.h>
#include <stdlib.h>
#include "entry/cann.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/ascend"
	"goshmem/capi/cann"
	"goshmem/impl"
	"goshmem/impl/bootstrap"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// instance is one of CANN's jobs. Number 0 counts as one initialisation of the standard interface, whose PE it shares.
type instance struct {
	*cann.Instance
	session bootstrap.Session
}

// cannState is the state of CANN's interface. The current instance is the one that has the current PE.
var cannState struct {
	byPE sync.Map // *impl.PE to instance; read without the process's lock
	log  cann.Log

	// The process's lock guards the rest.
	device      cann.Device
	credentials bootstrap.Credentials
	useTLS      bool
}

func init() {
	s := &cannState
	s.log.Stdout, s.log.Stderr = programOutput{}, os.Stderr
	s.log.Settings = func() config.Device {
		settings, _ := config.Load(environment()) // initialising reports a bad value
		return settings.Device
	}
	adoptEarlyLog()
	s.device.Log = &s.log
	s.device.Fail = func(err error) { fail(diag.Named("aclshmemx_*_on_stream"), err) }
	s.device.Forget = func(pe *impl.PE, team *impl.Team) {
		if pe == process.current.Load() {
			withdrawTeam(team)
		}
	}
}

// programOutput is C's stdout, through which text keeps its place among the program's own.
type programOutput struct{}

func (programOutput) Write(text []byte) (int, error) {
	// cgo refuses bytes that lie in a structure with pointers.
	return int(C.fwrite(memory.Pointer(slices.Clone(text)), 1, C.size_t(len(text)), C.stdout)), nil
}

// tell shows a line from a PE. Those about CANN's routines belong in its log.
func tell(text string) {
	if strings.HasPrefix(text, "aclshmem") {
		cannState.log.Print(cann.Error, text)
	} else {
		say(text)
	}
}

func instanceOf(pe *impl.PE) instance {
	found, _ := cannState.byPE.Load(pe)
	in, _ := found.(instance)
	return in
}

func instanceNumbered(id uint64) instance {
	for _, found := range cannState.byPE.Range {
		if in := found.(instance); in.ID == id {
			return in
		}
	}
	return instance{}
}

// currentInstance is for the routines that can report that there is none.
func currentInstance() (*cann.Instance, error) {
	if in := instanceOf(process.current.Load()).Instance; in != nil {
		return in, nil
	}
	return nil, cann.NotInited.Errorf("%w", errNoInstance)
}

var errNoInstance = errors.New("called before aclshmemx_init_attr or after aclshmem_finalize. Move the call between them")

// requiredInstance ends the job if there is none.
func requiredInstance(site *C.struct_gs_site) *cann.Instance {
	in, err := currentInstance()
	check(site, err)
	return in
}

func currentID() uint64 {
	if in, err := currentInstance(); err == nil {
		return in.ID
	}
	return 0
}

// code logs a failure that the program is told of, and returns what it is told.
func code(site *C.struct_gs_site, err error) C.int {
	rank := diag.NoPE
	if pe := process.current.Load(); pe != nil {
		rank = pe.Rank()
	}
	return codeOn(rank, site, err)
}

func codeOn(rank int, site *C.struct_gs_site, err error) C.int {
	if err != nil && !cann.Logged(err) {
		cannState.log.Print(cann.Error, callOf(site).Explain(rank, err))
	}
	return C.int(cann.CodeOf(err))
}

func nullArgument(name string) error {
	return cann.InvalidParam.Errorf("%s is NULL. Pass the address of a variable", name)
}

// switchTo makes a PE, or none, the current one.
func switchTo(pe *impl.PE, session bootstrap.Session) {
	if setCurrent(pe); session != nil {
		process.job.Store(&session)
	}
}

//export go_aclshmemx_init_attr
func go_aclshmemx_init_attr(site *C.struct_gs_site, ways C.aclshmemx_bootstrap_t, attributes unsafe.Pointer) C.int {
	defer contain(site)
	if attributes == nil {
		return code(site, nullArgument("attributes"))
	}
	given := (*C.aclshmemx_init_attr_t)(attributes)
	address, options := memory.Bytes(unsafe.Pointer(&given.ip_port), C.ACLSHMEM_MAX_IP_PORT_LEN), given.option_attr
	a := &cann.Attributes{
		InstanceOptions: ascend.InstanceOptions{ID: uint64(given.instance_id), Size: uint64(given.local_mem_size), Engines: ascend.Engine(options.data_op_engine_type)},
		Ways:            cann.Way(ways), Rank: int(given.my_pe), PEs: int(given.n_pes),
		Address: unix.ByteSliceToString(address), Arguments: given.comm_args, Socket: int(options.sockFd),
		InitTimeout: time.Duration(options.shm_init_timeout) * time.Second, ControlTimeout: time.Duration(options.control_operation_timeout) * time.Second,
	}
	err := startInstance(callOf(site), a)
	if err == nil && a.Address != unix.ByteSliceToString(address) {
		clear(address[copy(address[:len(address)-1], a.Address):])
	}
	return codeOn(a.Rank, site, err)
}

func startInstance(call diag.Call, a *cann.Attributes) error {
	process.Lock()
	defer process.Unlock()
	if instanceNumbered(a.ID).Instance != nil {
		return fmt.Errorf("instance %d is initialised already. Finalize it first, or use another instance_id", a.ID)
	}
	env := environment()
	settings, err := config.Load(env)
	if err != nil {
		return cann.InvalidValue.Errorf("%w", err)
	}
	if err := cmp.Or(a.Check(), a.ChoosePort(settings.InstancePorts)); err != nil {
		return err
	}
	standard, previousJob := &process.standard, process.job.Load()
	pe, session, shared := standard.pe, standard.session, a.ID == 0 && standard.depth > 0
	if !shared {
		meeting := cann.Meeting{Settings: settings, IDs: &process.ids, Launched: func() (bootstrap.Session, error) { return launchedSession(env, settings) }}
		if cannState.useTLS {
			meeting.TLS = &cannState.credentials
		}
		pe = nil
		if session, err = a.Meet(meeting); err == nil {
			session = process.launcher.Watch(session, env, settings.Launch)
			if pe, err = startPE(session, env, settings, false); err != nil {
				err = cann.BootstrapError.Errorf("%w", err)
			}
		}
	}
	in := instance{session: session}
	if err == nil {
		in.Instance, err = cannState.device.Open(call, pe, settings.Device, a)
	}
	if err != nil {
		if !shared {
			_ = endJob(call, pe, session) // the first failure is the one to report
			process.job.Store(previousJob)
		}
		return err
	}
	if a.ID == 0 {
		standard.pe, standard.session = pe, session
		standard.depth++
	}
	cannState.byPE.Store(pe, in)
	switchTo(pe, session)
	return nil
}

// closeInstance takes a PE's instance, if it has one, away from it. The caller holds the process's lock.
func closeInstance(call diag.Call, pe *impl.PE) error {
	in := instanceOf(pe)
	if in.Instance == nil {
		return nil
	}
	defer cannState.byPE.Delete(pe)
	return in.Close(call)
}

//export go_aclshmem_finalize
func go_aclshmem_finalize(site *C.struct_gs_site) C.int {
	return go_aclshmemx_finalize(site, C.uint64_t(currentID()))
}

//export go_aclshmemx_finalize
func go_aclshmemx_finalize(site *C.struct_gs_site, id C.uint64_t) C.int {
	defer contain(site)
	process.Lock()
	defer process.Unlock()
	call, in, standard := callOf(site), instanceNumbered(uint64(id)), &process.standard
	if in.Instance == nil {
		return code(site, unknownInstance(id))
	}
	err := closeInstance(call, in.PE)
	isCurrent := in.PE == process.current.Load()
	switch {
	case id != 0:
		if isCurrent {
			switchTo(standard.pe, standard.session)
		}
		err = cmp.Or(err, endJob(call, in.PE, in.session))
	case standard.depth == 1:
		endStandard(call)
	default:
		if standard.depth--; isCurrent {
			publishShortcuts(in.PE)
		}
	}
	return codeOn(in.PE.Rank(), site, err)
}

// unknownInstance is no error for instance 0, which exists even when it is not initialised.
func unknownInstance(id C.uint64_t) error {
	if id == 0 {
		return nil
	}
	return fmt.Errorf("this process has no instance %d. Initialise it first, and finalize it once", id)
}

//export go_aclshmemx_init_status
func go_aclshmemx_init_status(*C.struct_gs_site) C.int {
	if _, err := currentInstance(); err != nil {
		return C.ACLSHMEM_STATUS_NOT_INITIALIZED
	}
	return C.ACLSHMEM_STATUS_IS_INITIALIZED
}

//export go_aclshmemx_instance_ctx_set
func go_aclshmemx_instance_ctx_set(site *C.struct_gs_site, id C.uint64_t) C.int {
	defer contain(site)
	process.Lock()
	defer process.Unlock()
	switch in := instanceNumbered(uint64(id)); {
	case in.Instance != nil:
		switchTo(in.PE, in.session)
	case id == 0:
		switchTo(process.standard.pe, process.standard.session)
	default:
		return code(site, unknownInstance(id))
	}
	return 0
}

// instanceRecords holds, by id, what aclshmemx_instance_ctx_get has handed out. Programs keep those pointers.
var instanceRecords sync.Map

//export go_aclshmemx_instance_ctx_get
func go_aclshmemx_instance_ctx_get(*C.struct_gs_site) unsafe.Pointer {
	id := currentID()
	record := &allocate[C.aclshmem_instance_ctx](1)[0]
	*record = C.aclshmem_instance_ctx{id: C.uint64_t(id)}
	kept, known := instanceRecords.LoadOrStore(id, unsafe.Pointer(record))
	if known {
		C.free(unsafe.Pointer(record))
	}
	return kept.(unsafe.Pointer)
}
