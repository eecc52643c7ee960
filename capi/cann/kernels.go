package cann

import (
	"fmt"
	"io"
	"text/tabwriter"
	"unsafe"

	"goshmem/ascend"
)

// Profile is an aclshmem_prof_pe_t.
type Profile struct {
	PE     int32
	Blocks [64]struct{ Counts, Cycles [1024]int64 }
}

// SetEngine tells kernels which part of a core's buffer an engine may use.
func (in *Instance) SetEngine(engine ascend.Engine, config ascend.EngineConfig) error {
	const leastStaging = 128
	if (engine == ascend.RoCE || engine == ascend.UDMA) && config.Size < leastStaging {
		return InvalidValue.Errorf("ub_size is %d. This engine needs at least %d bytes", config.Size, leastStaging)
	}
	return in.heaps.SetEngineConfig(engine, config)
}

// SyncAddress is the address by which a kernel's cube and vector cores synchronise, or 0.
func (in *Instance) SyncAddress() (uintptr, error) { return in.device.runtime.SyncAddress() }

// ReadProfile fetches what the kernels have counted, and shows it on table unless that is nil. It reports false unless
// SHMEM_CYCLE_PROF_PE names this PE.
func (in *Instance) ReadProfile(into *Profile, table io.Writer) (bool, error) {
	collected, err := in.heaps.ReadProfile(unsafe.Pointer(into))
	if !collected || err != nil || table == nil {
		return collected && err == nil, err
	}
	rate := float64(in.device.runtime.Device().CyclesPerMicrosecond())
	columns := tabwriter.NewWriter(table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "block\tframe\tcycles\tcount\tmean (us)")
	for block := range into.Blocks {
		for frame, count := range &into.Blocks[block].Counts {
			if cycles := into.Blocks[block].Cycles[frame]; count != 0 {
				fmt.Fprintf(columns, "%d\t%d\t%d\t%d\t%.3f\n", block, frame, cycles, count, float64(cycles)/float64(count)/rate)
			}
		}
	}
	return true, columns.Flush()
}
