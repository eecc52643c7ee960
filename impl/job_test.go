package impl

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"goshmem/impl/bootstrap"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/executable"
	"goshmem/impl/memory"
	"goshmem/impl/symheap"
	_ "goshmem/tests/harness/seeded"
)

var testCall = diag.Named("test")

// A waiting PE holds a processor, and here all of a job's PEs share one process.
func init() { runtime.GOMAXPROCS(32) }

// testProcess takes every error back. While cancelling is set, every wait of its PE is cancelled.
type testProcess struct {
	cancelling atomic.Bool
	onStream   chan error
}

func (*testProcess) Print(string)             {}
func (*testProcess) Exit(int)                 {}
func (*testProcess) Calling() diag.Call       { return diag.Call{} }
func (*testProcess) Failed(diag.Call, error)  {}
func (*testProcess) Refused(diag.Call, error) {}
func (*testProcess) TeamAdded(*Team)          {}
func (*testProcess) TeamRemoved(*Team)        {}
func (*testProcess) ContextAdded(*Context)    {}
func (*testProcess) ContextRemoved(*Context)  {}
func (*testProcess) DirectPathChanged()       {}
func (*testProcess) PeerMapped(int)           {}
func (*testProcess) DirectPathClosed()        {}

func (p *testProcess) FailedOnStream(_ diag.Call, err error) { p.onStream <- err }

func (p *testProcess) Cancellations() (before, now uint64) {
	if p.cancelling.Load() {
		return 0, 1
	}
	return 0, 0
}

func processOf(pe *PE) *testProcess { return pe.options.Process.(*testProcess) }

// runJob runs body on PEs in this process, one for each entry of hosts. PEs with different entries talk over TCP.
func runJob(t require.TestingT, hosts []int, adjust func(*config.Settings), body func(*PE) error) {
	runJobFrom(t, Start, hosts, adjust, body)
}

func runJobFrom(t require.TestingT, start func(Options) (*PE, error), hosts []int, adjust func(*config.Settings), body func(*PE) error) {
	faults := make([]error, len(hosts))
	var running sync.WaitGroup
	for rank, session := range bootstrap.Local(len(hosts)) {
		settings := config.Defaults()
		settings.HostID, settings.SymmetricSize, settings.Timeout = fmt.Sprint(hosts[rank]), 64<<20, time.Minute
		if adjust != nil {
			adjust(&settings)
		}
		running.Go(func() {
			defer session.Close()
			process := &testProcess{onStream: make(chan error, 16)}
			pe, err := start(Options{Process: process, Listener: process, Session: session, Settings: settings, Program: executable.Program{File: -1}})
			if err == nil && pe.Size() != len(hosts) {
				err = fmt.Errorf("the job has %d PEs", pe.Size())
			}
			if err == nil {
				err = errors.Join(body(pe), pe.Finalize(testCall), pe.Close(testCall))
			}
			faults[rank] = err
		})
	}
	running.Wait()
	require.NoError(t, errors.Join(faults...))
}

func symmetricBytes(pe *PE, n uint64) []byte {
	p, _ := pe.Allocate(testCall, symheap.Request{Segment: memory.Heap, Size: n})
	return memory.Bytes(p, n)
}
