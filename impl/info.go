package impl

import (
	"fmt"
	"strings"

	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/version"
)

// announce prints what SHMEM_VERSION, SHMEM_INFO and SHMEM_DEBUG ask for.
func (pe *PE) announce() {
	settings := &pe.options.Settings
	pe.debug("starts, of %d, with a heap of %v at %p", pe.size, config.Size(pe.job.heapSize), memory.Pointer(pe.file.Heap))
	if asked := settings.Version || settings.Info; pe.rank != 0 || !asked {
		return
	}
	lines := []string{fmt.Sprintf("%s %s, OpenSHMEM %s", version.Name, version.Release, settings.ReportVersion)}
	if settings.Info {
		for _, setting := range settings.List() {
			lines = append(lines, fmt.Sprintf("  %s=%s\n      %s", setting.Name, setting.Value(), setting.Help))
		}
		lines = append(lines, pe.Routes())
	}
	pe.options.Print(strings.Join(lines, "\n"))
}

// Routes describes how this PE reaches each of the job's.
func (pe *PE) Routes() string {
	var routes diag.Tally
	for rank := range pe.size {
		way := pe.network
		if pe.router.Mapped(rank, memory.Address{}) != nil {
			if way = "mapped memory"; !pe.job.sharedGlobals && rank != pe.rank && pe.SameProgram(rank) {
				way += "; global variables over " + pe.network
			}
		}
		if !pe.SameProgram(rank) {
			way += "; another executable, so no global variables"
		}
		routes.Add(rank, way)
	}
	return fmt.Sprintf("Routes from PE %d, in a job of %d with heaps of %v:\n  %s",
		pe.rank, pe.size, config.Size(pe.job.heapSize), routes.Join(": ", "\n  "))
}
