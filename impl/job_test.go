package impl

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"goshmem/impl/bootstrap"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	_ "goshmem/tests/harness/seeded"
)

var testCall = diag.Named("test")

// A waiting PE holds a processor, and here all of a job's PEs share one process.
func init() { runtime.GOMAXPROCS(32) }

// runJob runs body on PEs in this process, one for each entry of hosts. PEs with different entries talk over TCP.
func runJob(t require.TestingT, hosts []int, adjust func(*config.Settings), body func(*PE) error) {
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
			faults[rank] = errors.New("the job was ended")
			pe, err := Start(Options{
				Session: session, Settings: settings, Program: Program{File: -1}, Print: func(string) {}, Exit: func(int) { runtime.Goexit() },
			})
			if err == nil && pe.Size() != len(hosts) {
				err = fmt.Errorf("the job has %d PEs", pe.Size())
			}
			if err == nil {
				err = body(pe)
				err = errors.Join(err, pe.Close(testCall))
			}
			faults[rank] = err
		})
	}
	running.Wait()
	require.NoError(t, errors.Join(faults...))
}

func symmetricBytes(pe *PE, n uint64) []byte {
	p, _ := pe.Allocate(testCall, Request{Segment: memory.Heap, Size: n})
	return memory.Bytes(p, n)
}
