package instance

/*
#include "../entry/calls.h"
*/
import "C"

import (
	"context"
	"fmt"
	"time"

	"goshmem/impl"
	"goshmem/impl/bootstrap"
	"goshmem/impl/diag"
	"goshmem/impl/wait"
)

func init() { go announceGlobalExit() }

func announceGlobalExit() {
	status := int(C.gs_await_global_exit())
	if job := registry.job.Load(); job != nil {
		(*job).Abort(status, "")
	}
	holdExit()
	C.gs_confirm_global_exit()
}

// holdExit keeps a process whose job is ending alive until all PEs have run their exit handlers. It polls, since
// waiting in C would take another thread.
func holdExit() {
	job := registry.job.Load()
	if job == nil {
		return
	}
	barrier := (*job).ExitBarrier()
	if barrier == nil {
		return
	}
	C.gs_hold_exit(true)
	go func() {
		_ = wait.Poll(context.Background(), func() (bool, error) { return bool(C.gs_handlers_have_run()), nil }) // which cannot fail
		barrier()
		C.gs_hold_exit(false)
	}()
}

// exit runs the program's exit handlers and ends the process.
func exit(status int) {
	holdExit()
	C.gs_exit_now(C.int(status))
}

func endCurrentJob(call diag.Call, err error) {
	if in := Current(); in != nil {
		endJob(in.PE, in.session, call, err)
	}
	var session bootstrap.Session
	if job := registry.job.Load(); job != nil {
		session = *job
	}
	endJob(nil, session, call, err)
}

// endJob ends the job with one message, however many PEs and threads fail together. The PE and the session may be nil.
// It does not return.
func endJob(pe *impl.PE, session bootstrap.Session, call diag.Call, err error) {
	var message string
	switch {
	case pe == nil:
		message = call.Explain(rankWithoutPE(), err)
	case pe.ClaimReport():
		message = pe.Explain(call, err)
	default:
		time.Sleep(diag.ReportLimit) // the reporter reads this PE's status, and then ends it
	}
	for _, frontEnd := range frontEnds {
		if frontEnd.Ending != nil && message != "" {
			frontEnd.Ending(message)
		}
	}
	if session != nil {
		session.Abort(1, message)
	} else {
		bootstrap.Complain(Environment(), 1, message)
	}
	exit(1)
}

// rankWithoutPE is the number that this process had in its last job, or that a launcher has given it, or diag.NoPE.
func rankWithoutPE() int {
	if job := registry.job.Load(); job != nil {
		return (*job).Rank()
	}
	env := Environment()
	for _, name := range []string{"PMI_RANK", "PMIX_RANK", "RANK"} {
		var rank int
		if _, err := fmt.Sscan(env[name], &rank); err == nil {
			return rank
		}
	}
	return diag.NoPE
}

// go_exit ends the job's membership in good order when the program succeeds. After a failure it waits for nobody.
// An error here ends the job in either mode, since no program is left to take it.
//
//export go_exit
func go_exit(status C.int) {
	if !registry.TryLock() {
		return
	}
	defer registry.Unlock()
	in, shared := Current(), Find(Default)
	switch {
	case in == nil:
	case status&0xff != 0:
		return
	case shared != nil && shared.FinalizeAtExit != nil:
		if err := shared.finalize(*shared.FinalizeAtExit); err != nil {
			endCurrentJob(*shared.FinalizeAtExit, err)
		}
	default:
		makeCurrent(nil)
		if err := in.PE.Linger(); err != nil {
			endJob(in.PE, in.session, diag.Call{}, err)
		}
		_ = in.session.Close()
	}
	_ = registry.launcher.Close()
}
