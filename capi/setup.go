package main

/*
#include "../include/shmemx.h"
#include "entry/forwarded.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"

	"goshmem/capi/guest"
	"goshmem/impl"
	"goshmem/impl/bootstrap"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// standardState counts the standard interface's nested initialisations.
type standardState struct {
	pe       *impl.PE
	session  bootstrap.Session
	depth    int
	level    C.int
	implicit bool // start_pes was called, so the process finalizes when it exits
}

type joiner func(config.Environment, config.Settings) (bootstrap.Session, error)

// beginStandard starts a PE, or counts one more initialisation. Any thread level is granted.
func beginStandard(requested C.int, join joiner) (C.int, error) {
	if requested < C.SHMEM_THREAD_SINGLE || requested > C.SHMEM_THREAD_MULTIPLE {
		return 0, fmt.Errorf("%d is not a thread level. Use SHMEM_THREAD_SINGLE, FUNNELED, SERIALIZED or MULTIPLE", requested)
	}
	process.Lock()
	defer process.Unlock()
	s, threaded := &process.standard, requested == C.SHMEM_THREAD_MULTIPLE
	if s.depth == 0 {
		env := environment()
		settings, err := config.Load(env)
		if err != nil {
			return 0, err
		}
		if s.session, err = join(env, settings); err != nil {
			return 0, err
		}
		s.session = process.launcher.Watch(s.session, env, settings.Launch)
		if s.pe, err = startPE(s.session, env, settings, threaded); err != nil {
			return 0, err
		}
		setCurrent(s.pe)
		guest.ShedStartupPages()
	} else if threaded {
		s.pe.AllowThreads()
	}
	s.depth++
	s.level = max(s.level, requested, C.SHMEM_THREAD_SERIALIZED)
	return s.level, nil
}

// endStandard is the outermost finalize. The caller holds the process's lock.
func endStandard(call diag.Call) {
	s := process.standard
	if process.current.Load() == s.pe {
		setCurrent(nil)
	}
	if err := cmp.Or(closeInstance(call, s.pe), endJob(call, s.pe, s.session)); err != nil {
		fail(call, err)
	}
	process.standard = standardState{}
}

// endJob closes what there is of a PE that is not the current one, and of its session.
func endJob(call diag.Call, pe *impl.PE, session bootstrap.Session) error {
	if pe != nil {
		if err := pe.Close(call); err != nil {
			return err
		}
	}
	if session != nil {
		_ = session.Close() // the job has ended well, whatever becomes of its connections
	}
	return nil
}

//export go_shmem_init
func go_shmem_init(site *C.struct_gs_site) {
	defer contain(site)
	_, err := beginStandard(C.SHMEM_THREAD_SINGLE, launchedSession)
	check(site, err)
}

// go_shmem_init_thread ends the job on failure as shmem_init does: programs seldom look at its result.
//
//export go_shmem_init_thread
func go_shmem_init_thread(site *C.struct_gs_site, requested C.int, provided unsafe.Pointer) C.int {
	defer contain(site)
	level, err := beginStandard(requested, launchedSession)
	if check(site, err); provided != nil {
		*(*C.int)(provided) = level
	}
	return 0
}

//export go_start_pes
func go_start_pes(site *C.struct_gs_site, _ C.int) {
	if process.current.Load() == nil {
		go_shmem_init(site)
		process.standard.implicit = true
	}
}

//export go_shmem_finalize
func go_shmem_finalize(site *C.struct_gs_site) {
	defer contain(site)
	process.Lock()
	defer process.Unlock()
	switch s := &process.standard; s.depth {
	case 0: // harmless after an earlier one, as from an exit handler
		if C.gs_table.identity.size == 0 {
			current(site)
		}
	case 1:
		endStandard(callOf(site))
	default:
		s.depth--
		check(site, s.pe.World().Barrier(syncCall(site)))
	}
}

//export go_shmemx_get_uniqueid
func go_shmemx_get_uniqueid(site *C.struct_gs_site, id unsafe.Pointer) C.int {
	defer contain(site)
	into := result[[C.sizeof_shmemx_uniqueid_t]byte](site, "id", id)
	settings, err := config.Load(environment())
	var bytes []byte
	if err == nil {
		bytes, err = process.ids.NewUniqueID(settings.Launch)
	}
	clear(into[copy(into[:], bytes):])
	return status(site, diag.NoPE, err)
}

//export go_shmemx_init_uniqueid
func go_shmemx_init_uniqueid(site *C.struct_gs_site, id unsafe.Pointer, rank, size, requested C.int, provided unsafe.Pointer) C.int {
	defer contain(site)
	if id == nil {
		return status(site, int(rank), errors.New("id is NULL. Pass what shmemx_get_uniqueid made"))
	}
	var session bootstrap.Session
	level, err := beginStandard(requested, func(_ config.Environment, settings config.Settings) (_ bootstrap.Session, err error) {
		session, err = process.ids.JoinByID(memory.Bytes(id, bootstrap.IDSize), bootstrap.Options{Rank: int(rank), Size: int(size), Settings: settings})
		return session, err
	})
	if err != nil && session != nil {
		_ = session.Close()
	}
	if err == nil && provided != nil {
		*(*C.int)(provided) = level
	}
	return status(site, int(rank), err)
}

// status explains a failure that the program is told of and may survive.
func status(site *C.struct_gs_site, rank int, err error) C.int {
	if err == nil {
		return 0
	}
	say(callOf(site).Explain(rank, err))
	return 1
}

//export go_shmem_query_thread
func go_shmem_query_thread(site *C.struct_gs_site, provided unsafe.Pointer) {
	current(site)
	*result[C.int](site, "provided", provided) = max(process.standard.level, C.SHMEM_THREAD_SERIALIZED)
}

//export go_shmem_info_get_version
func go_shmem_info_get_version(site *C.struct_gs_site, major, minor unsafe.Pointer) {
	defer contain(site)
	settings, err := config.Load(environment())
	check(site, err)
	_, err = fmt.Sscanf(settings.ReportVersion, "%d.%d", result[int32](site, "major", major), result[int32](site, "minor", minor))
	check(site, err)
}

// go_shmem_info_get_name gets only the calls that C cannot answer.
//
//export go_shmem_info_get_name
func go_shmem_info_get_name(site *C.struct_gs_site, name unsafe.Pointer) {
	result[byte](site, "name", name)
}
