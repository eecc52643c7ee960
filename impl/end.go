package impl

import (
	"fmt"

	"goshmem/impl/collective"
	"goshmem/impl/diag"
	"goshmem/impl/profile"
)

// Close completes all operations and releases everything, on all PEs together. The session stays open.
func (pe *PE) Close(call diag.Call) error {
	if err := pe.meetLast(call); err != nil {
		return err
	}
	if routine := pe.monitor.Waiting(); routine != "" { // that thread would crash when its memory goes
		pe.Fail(call, fmt.Errorf("another thread is still in %s. Let the other threads leave the library first", routine))
	}
	pe.offerProfile()
	pe.writeProfile()
	pe.debug("ends")
	err := pe.DetachHeaps(call)
	if closing := pe.disconnect(); err == nil {
		err = closing
	}
	pe.options.Session.Attend(nil)
	pe.release()
	return err
}

func (pe *PE) meetLast(call diag.Call) error {
	if pe.recorder != nil {
		defer pe.recorder.Begin(call).End(profile.Barrier)
	}
	pe.quietAll()
	return pe.world.group.Run(&collective.Call{Call: call, Kind: collective.Finalize})
}

// Linger is for a process that exits without Close. It returns when all PEs have come to do the same, and ends the
// job if one waits for this PE instead.
func (pe *PE) Linger() {
	pe.quietAll()
	pe.fabric.Release()
	pe.offerProfile()
	pe.monitor.Linger(func() { _ = pe.barrier() }) // a PE that has gone is the launcher's to report
	pe.writeProfile()
	_ = pe.disconnect()
	pe.options.Session.Attend(nil)
}

func (pe *PE) quietAll() {
	for context := range pe.contexts.all {
		context.lane.Quiet(nil)
	}
}

// releaseLanes makes every lane give up its channel and queues.
func (pe *PE) releaseLanes() {
	for context := range pe.contexts.all {
		context.lane.Release()
	}
	pe.fabric.Release()
	pe.service.Release()
}

func (pe *PE) disconnect() error {
	pe.monitor.Close()
	pe.releaseLanes()
	engine := pe.router.Engine()
	if engine == nil {
		return nil
	}
	defer pe.waiter.Drive(nil)
	return engine.Close(pe.barrier)
}

func (pe *PE) release() {
	pe.mappings.Close()
	pe.file.Close()
}

// barrier meets the other PEs through the session, which needs neither memory nor network.
func (pe *PE) barrier() error {
	_, err := pe.options.Session.Allgather(nil)
	return err
}
